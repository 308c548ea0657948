"""Any source as Arrow batches of one schema, whose types hold each column's values in all files."""

from collections.abc import Callable, Iterator

import pyarrow as pa

from ..formats.bad_rows import Skipped, good_batches
from ..formats.options import Expected
from ..formats.source import Source
from ..formats.split import Request, Split, folded, natural_order
from .column_type import ColumnType


class TypedRows:
    """It reads the source twice. One that can be read only once keeps its first batch's types."""

    def __init__(
        self, source: Source, skipped: Skipped | None = None, threaded: bool = True
    ) -> None:
        """pyarrow's threads hold several times as many rows."""
        self._threaded = threaded
        self._first = source.first(Expected())
        self.splits = source.splits(Expected(tuple(self._first.types.names)))
        self._skipped = skipped
        self._types: dict[str, ColumnType] = {}

    def find_types(self, on_rows: Callable[[int], object] = lambda rows: None) -> pa.Schema:
        """The first pass, which tells `on_rows` how far it is."""
        first, types, rows = self._first, self._types, 0
        for split, batch in self._raw(peek=first.once):
            for name, array in self._columns(split, batch).items():
                types.setdefault(name, ColumnType(name)).add(array, split)
            on_rows(rows := rows + len(batch))
            if first.once:
                break
        for field in first.types:
            types.setdefault(field.name, ColumnType(field.name)).add(pa.nulls(0, field.type), first)
        names = sorted(types, key=natural_order) if first.unordered else list(types)
        self.rows = rows
        self.schema = pa.schema((name, types[name].result()) for name in names)
        return self.schema

    def batches(self) -> Iterator[pa.RecordBatch]:
        for split, batch in self._raw():
            arrays = self._columns(split, batch)
            if extra := set(arrays) - set(self._types):
                raise ValueError(f"{split.name}: only later batches have column {min(extra)!r}")
            columns = [
                self._types[name].cast(arrays.get(name, pa.nulls(len(batch))), split)
                for name in self.schema.names
            ]
            yield pa.RecordBatch.from_arrays(columns, schema=self.schema)

    def _raw(self, peek: bool = False) -> Iterator[tuple[Split, pa.RecordBatch]]:
        for number, split in enumerate(self.splits):
            if len(set(split.types.names)) < len(split.types):
                split.locate(split.columns)  # which names the column that is there twice
            tasks = split.guarded_tasks(Request(None, threaded=self._threaded, peek=peek))
            for batch in good_batches(number, split, tasks, self._skipped):
                yield split, batch

    def _columns(self, split: Split, batch: pa.RecordBatch) -> dict[str, pa.Array]:
        """With those of its partitions, and under the names that earlier files gave them."""
        arrays = dict(zip(batch.schema.names, batch.columns, strict=True))
        for name, value in split.partitions.items():
            arrays[name] = pa.repeat(pa.scalar(value, pa.string()), len(batch))
        spelling = {folded(name): name for name in self._types if name not in arrays}
        for name in [n for n in arrays if n not in self._types and folded(n) in spelling]:
            arrays[spelling[folded(name)]] = arrays.pop(name)
        return arrays


def grouped(batches: Iterator[pa.RecordBatch], size: int) -> Iterator[list[pa.RecordBatch]]:
    """Each group but the last has at least `size` bytes."""
    held: list[pa.RecordBatch] = []
    filled = 0
    for batch in batches:
        held.append(batch)
        if (filled := filled + batch.nbytes) >= size:
            yield held
            held, filled = [], 0
    if held:
        yield held
