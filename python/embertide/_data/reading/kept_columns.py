"""Raw columns of a data set, in its own order, to go beside its scores."""

import itertools
from collections.abc import Iterator

import pyarrow as pa

from ..._base.face import inner
from ..formats.bad_rows import good_batches
from ..formats.split import Split
from ..schema.column_type import ColumnType
from ..schema.schema import Schema
from ..schema.selection import Columns, Selector
from .data import Data


class KeptColumns:
    """They are read in a pass of their own, and text in one more to find its types."""

    def __init__(self, data: Data, schema: Schema, chosen: Columns) -> None:
        names = Selector(data.source.first(inner(schema).expected()))(chosen)
        self._splits = data.splits(schema, names)
        self._types = {name: ColumnType(name) for name in names}
        for split in self._splits:
            typed = not (split.text.delimited or split.open_ended)
            for batch in itertools.islice(self._batches(split), 1 if typed else None):
                for kind, array in zip(self._types.values(), batch.columns, strict=True):
                    kind.add(array, split)
        self.schema = pa.schema((name, kind.result()) for name, kind in self._types.items())
        self._tables = self._read()
        self._held = self.schema.empty_table()

    def take(self, rows: int) -> pa.Table:
        while len(self._held) < rows:
            if (more := next(self._tables, None)) is None:
                raise ValueError("the data changed while it was being read")
            self._held = pa.concat_tables([self._held, more]) if len(self._held) else more
        taken, self._held = self._held[:rows], self._held[rows:]
        return taken

    def _batches(self, split: Split) -> Iterator[pa.RecordBatch]:
        return good_batches(0, split, split.tasks(list(self._types)), None)

    def _read(self) -> Iterator[pa.Table]:
        for split in self._splits:
            for batch in self._batches(split):
                pairs = zip(self._types.values(), batch.columns, strict=True)
                yield pa.table(
                    [kind.cast(array, split) for kind, array in pairs], schema=self.schema
                )
