"""JSON objects: one on each line, or in an array.

pyarrow parses a block if it fits the types that have been met so far. Any other block goes through
Python's parser, which is slower, but takes mixed types and finds the bad lines.
"""

import contextlib
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.json

from .in_memory import any_array
from .leaves import MAX_DEPTH, Leaf
from .named_rows import Block, Blocks, LineSplit
from .options import Expected
from .split import Chunk, DamagedFile, Place, Request
from .text_file import MAX_ROW_BYTES, Text, TextFile, further

MAX_COLUMNS = 10_000
MAX_BLOCK_CELLS = 20_000_000

_DECODER = json.JSONDecoder()
_NOT_BETWEEN = re.compile(r"[^\s,]")


class JsonLinesSplit(LineSplit):
    _met = pa.schema([])

    def _absent(self, column: str) -> Leaf:
        return Leaf(tuple(column.split(".")))

    def _types_in(self, block: Block) -> pa.Schema:
        batch = self._noting(self._parse(block, None)[0]).batch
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
                table = pyarrow.json.read_json(_arrow_copy(block), read, parse)
                return None if _rounds_integers(table) else Chunk(_one_batch(table))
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


class JsonArraySplit(JsonLinesSplit):
    """Also arrays or objects that follow one another over many lines, as jq prints them."""

    def __init__(self, text: TextFile) -> None:
        super().__init__(text)
        self.serial = True

    def _head(self) -> bytes:
        lines, _ = next(self._lines_of([(self._text.head, ())], (), whole=False), (b"", ()))
        self.rows = round(lines.count(b"\n") * self._text.size / len(self._text.head))
        return lines

    def _blocks(self, request: Request) -> Blocks:
        """A place is whether it is within an array, and then that of the text."""
        with contextlib.closing(self._text.pieces(request.start[1:])) as pieces:
            yield from self._lines_of(pieces, request.start, whole=True)

    def _lines_of(self, pieces: Iterable[Text], place: Place, whole: bool) -> Iterator[Text]:
        """Puts each element on a line. One that does not parse waits for the next piece."""
        pending, inside, cause = "", bool(place and place[0]), ""
        for piece, origin in pieces:
            pending += piece.decode()
            lines, at = [], 0
            while (at := _past(pending, at)) < len(pending):
                if pending[at] == "[]"[inside]:
                    at, inside = at + 1, not inside
                    continue
                try:
                    end = _DECODER.raw_decode(pending, at)[1]
                except (ValueError, RecursionError) as error:
                    cause = getattr(error, "msg", f"it is nested beyond {MAX_DEPTH} levels")
                    break
                lines.append(pending[at:end].replace("\n", " ").replace("\r", " ") + "\n")
                at = end
            pending = pending[at:]
            if lines:
                yield "".join(lines).encode(), place
                used = len(piece) - len(pending.encode())
                place = (int(inside), *further(origin, used)) if origin and used >= 0 else ()
            if len(pending) > MAX_ROW_BYTES:
                break
        if whole and pending:
            cause = f"it is not JSON ({cause}), or is beyond the limit of 16 MiB: {pending[:60]!r}"
            raise DamagedFile(self.name, cause)
        if whole and inside:
            raise DamagedFile(self.name, "the file is cut off")


def _past(text: str, at: int) -> int:
    """Where the next element or bracket is."""
    found = _NOT_BETWEEN.search(text, at)
    return found.start() if found else len(text)


def check_not_columns(text: TextFile, expected: Expected) -> None:
    """A whole table in one object, as pandas writes by default, would pass for one row."""
    if expected.complete or not re.match(rb'\s*\{\s*"[^"]*"\s*:\s*[{[]', text.head):
        return
    try:
        values = json.loads(text.head).values()
    except (ValueError, RecursionError):
        return
    if all(isinstance(each, dict | list) for each in values) and max(map(len, values)) > 1:
        raise DamagedFile(
            text.file.name,
            "it is one JSON object that holds a table; save the rows as an array of objects, or "
            "one on each line (orient='records' in pandas)",
        )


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


def _one_batch(table: pa.Table) -> pa.RecordBatch:
    batches = table.combine_chunks().to_batches()
    return batches[0] if batches else pa.RecordBatch.from_pylist([], table.schema)


def _arrow_copy(block: bytes) -> pa.Buffer:
    """Arrow's threads may be the last to hold the input, and must not need the GIL to free it."""
    buffer = pa.allocate_buffer(len(block))
    memoryview(buffer).cast("B")[:] = block
    return buffer
