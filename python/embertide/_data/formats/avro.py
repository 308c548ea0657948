"""Avro's container files, through fastavro."""

import contextlib
import functools
import io
import itertools
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from ..._base.extras import optional
from .files import File
from .in_memory import any_array
from .leaves import MAX_DEPTH
from .split import Chunk, DamagedFile, Place, Request, Split, Task, chunk_rows, naming

MOST_FIELDS = 100_000

_TYPES = {
    "null": pa.null(),
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "string": pa.string(),
    "enum": pa.string(),
    "bytes": pa.binary(),
    "fixed": pa.binary(),
    "date": pa.date32(),
    **dict.fromkeys(("time-millis", "time-micros"), pa.time64("us")),
    **{
        f"{local}timestamp-{unit}": pa.timestamp("us")
        for local in ("", "local-")
        for unit in ("millis", "micros")
    },
}


class AvroSplit(Split):
    unit = "record"

    def __init__(self, file: File) -> None:
        super().__init__(file)
        self._file, self.serial = file, True
        with self._opened() as reader:
            self._named: dict[str, Any] = {}
            self._fields = 0
            kind = self._type_of(reader.writer_schema, ())
            if not pa.types.is_struct(kind):
                raise DamagedFile(self.name, "its Avro values are not records")
            self.types = pa.schema(kind)
        with contextlib.suppress(DamagedFile), self._opened() as blocks:
            for block in itertools.islice(blocks, 1):
                self.rows = round(block.num_records * file.size / max(block.size, 1))

    @contextlib.contextmanager
    def _opened(self, offset: int = 0) -> Iterator[Any]:
        """A reader of its blocks, perhaps from that at `offset` on."""
        fastavro = optional("fastavro", "avro", f"{self.name} is an Avro file, which")
        # Damage makes fastavro raise errors of any type.
        with naming(self.name, Exception), self._file.open() as raw:
            blocks = fastavro.block_reader(stream := io.BufferedReader(raw))
            if offset:
                stream.seek(offset)
            yield blocks

    def _type_of(self, schema: Any, within: tuple[str, ...]) -> pa.DataType:
        """`within` has the records around this one. One that holds itself is left out."""
        self._fields += 1
        if self._fields > MOST_FIELDS or len(within) > MAX_DEPTH:
            raise DamagedFile(
                self.name, f"its schema is beyond {MOST_FIELDS:,} fields or {MAX_DEPTH} levels"
            )
        if isinstance(schema, list):
            kinds = {self._type_of(each, within) for each in schema if each != "null"}
            return kinds.pop() if len(kinds) == 1 else pa.large_binary()
        if isinstance(schema, str):
            if schema in _TYPES or schema in within:
                return _TYPES.get(schema, pa.null())
            schema = self._named[schema]
        if "name" in schema:
            self._named[schema["name"]] = schema
        kind, logical = schema["type"], schema.get("logicalType")
        if logical == "decimal":
            return pa.decimal256(schema["precision"], schema.get("scale", 0))
        if kind == "array":
            return pa.list_(self._type_of(schema["items"], within))
        if kind == "map":
            return pa.map_(pa.string(), self._type_of(schema["values"], within))
        if kind == "record":
            within = (*within, schema["name"])
            return pa.struct(
                [(each["name"], self._type_of(each["type"], within)) for each in schema["fields"]]
            )
        return _TYPES[logical] if logical in _TYPES else self._type_of(kind, within)

    def raw_tasks(self, request: Request) -> Iterator[Task]:
        fields = [self.types.field(name) for name in request.roots or self.types.names]
        rows: list[dict[str, Any]] = []
        place, most = request.start, chunk_rows(10 * len(self.types))
        offset, passed = place or (0, 0)  # of a block, and of its records
        try:
            with self._opened(offset) as blocks:
                for block in blocks:
                    for done, row in enumerate(itertools.islice(block, passed, None), passed + 1):
                        rows.append(row)
                        if len(rows) == most:
                            yield functools.partial(_chunk_of, rows, fields, place)
                            rows, place = [], (block.offset, done)
                    passed = 0
        except DamagedFile:
            yield functools.partial(_chunk_of, rows, fields, place)
            raise
        yield functools.partial(_chunk_of, rows, fields, place)


def _chunk_of(rows: list[dict[str, Any]], fields: list[pa.Field], place: Place) -> Chunk:
    arrays = []
    for field in fields:
        values = [row[field.name] for row in rows]
        try:
            arrays.append(pa.array(values, field.type))
        except pa.ArrowException:  # such as a union's values, or UUIDs
            arrays.append(any_array(values))
    return Chunk(pa.RecordBatch.from_arrays(arrays, [field.name for field in fields]), place=place)
