"""A JSON object on each line.

pyarrow parses a block if it fits the types that have been met so far. Any other block goes through
Python's parser, which is slower, but takes mixed types and finds the bad lines.
"""

import contextlib
import json
import re
from typing import Any

import pyarrow as pa
import pyarrow.json

from ..leaves import MAX_DEPTH, Leaf
from ..split import Chunk, DamagedFile
from .delimited import arrow_copy, one_batch
from .in_memory import any_array
from .named_rows import Block, LineSplit

MAX_COLUMNS = 10_000
MAX_BLOCK_CELLS = 20_000_000


class JsonLinesSplit(LineSplit):
    _met = pa.schema([])

    def _absent(self, column: str) -> Leaf:
        return Leaf(tuple(column.split(".")))

    def _types_in(self, block: Block) -> pa.Schema:
        batch = self._parse(block, None)[0].batch
        assert batch is not None
        return _merged(self.types, batch.schema)

    def _parse(self, block: Block, columns: list[str] | None) -> tuple[Chunk, list[str]]:
        chunk = self._parse_quickly(bytes(block)) or self._parse_slowly(bytes(block))
        assert chunk.batch is not None
        return chunk, chunk.batch.schema.names

    def _parse_quickly(self, block: bytes) -> Chunk | None:
        if not (types := self._met):
            return None
        read = pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1)
        parse = pyarrow.json.ParseOptions(types, unexpected_field_behavior="error")
        # pyarrow takes a line `null` for a row, and has crashed on one that comes first.
        if block.lstrip().startswith(b"{") and not re.search(rb"\nnull", block):
            with contextlib.suppress(pa.ArrowException):
                table = pyarrow.json.read_json(arrow_copy(block), read, parse)
                return None if _rounds_integers(table) else Chunk(one_batch(table))
        return None

    def _parse_slowly(self, block: bytes) -> Chunk:
        rows: list[dict[str, Any]] = []
        bad_rows = []
        for place, line in enumerate(filter(bytes.strip, block.splitlines())):
            try:
                rows.append(_object_of(line))
            except ValueError as error:
                bad_rows.append((place, f"{error}: {line[:60].decode(errors='replace')!r}"))
        names = list({name: 0 for row in rows for name in row})
        if len(names) > MAX_COLUMNS or len(names) * len(rows) > MAX_BLOCK_CELLS:
            raise DamagedFile(self.name, f"{len(rows)} rows name too many columns, {len(names)}")
        try:
            arrays = [any_array([row.get(name) for row in rows]) for name in names]
            batch = pa.RecordBatch.from_arrays(arrays or [pa.nulls(len(rows))], names or [""])
        except UnicodeError:
            raise DamagedFile(self.name, "a string holds half of a surrogate pair") from None
        batch = batch.select(range(len(names)))
        self._met = _merged(self._met, batch.schema)
        return Chunk(batch, bad_rows)


def _object_of(line: bytes) -> dict[str, Any]:
    too_deep = ValueError(f"it is nested beyond the limit of {MAX_DEPTH} levels")
    try:
        row = json.loads(line.decode())
    except RecursionError:
        raise too_deep from None
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not JSON ({error.msg})") from None
    if not isinstance(row, dict):
        raise ValueError("it is not a JSON object")
    level: list[Any] = [row] if line.count(b"{") + line.count(b"[") > MAX_DEPTH else []
    for _ in range(MAX_DEPTH):
        inner = (v for each in level for v in (each.values() if isinstance(each, dict) else each))
        level = [value for value in inner if isinstance(value, dict | list)]
        if not level:
            return row
    raise too_deep


def _merged(old: pa.Schema, new: pa.Schema) -> pa.Schema:
    """A type that holds the values of both where there is one, and otherwise the new type."""
    fields = {field.name: field for field in old}
    for field in new:
        both = [pa.schema([fields.get(field.name, field)]), pa.schema([field])]
        try:
            fields[field.name] = pa.unify_schemas(both, promote_options="permissive").field(0)
        except pa.ArrowException:
            fields[field.name] = field
    return pa.schema(fields.values())


def _rounds_integers(table: pa.Table) -> bool:
    """Whether a column of floats may have been given integers that floats cannot hold."""
    import pyarrow.compute as pc

    columns = (column for column in table.columns if pa.types.is_floating(column.type))
    return any((pc.max(pc.abs(column)).as_py() or 0) >= 2**53 for column in columns)
