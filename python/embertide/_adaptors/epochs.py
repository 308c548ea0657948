"""A dataset's epochs one after another, for a framework's loop, with the tables told what comes."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from .. import _core
from .._base.face import inner
from .._base.messages import listed
from .._data.reading.batch import Batch, Layout
from .._data.reading.dataset import Dataset
from .._data.schema.schema import Schema
from .._tables.link import Link
from .._tables.table import Table


class Epochs:
    """`readers` has the tables that look up each feature's ids. It may grow at any time."""

    def __init__(
        self, data: Dataset, schema: Schema | None, readers: Mapping[str, Sequence[Table]]
    ) -> None:
        if not isinstance(data, Dataset):
            raise TypeError(f"data must be an embertide.Dataset, not {type(data).__name__}")
        self._data, self._schema = data, schema
        self.readers: dict[str, set[Table]] = defaultdict(set)
        for name, tables in readers.items():
            if name not in (known := (schema or data.schema).sparse):
                raise ValueError(f"there is no sparse feature {name!r}; there are {listed(known)}")
            self.readers[name] |= set(tables)
        self.coming: Batch | None = None  # the one after that which was last given
        self.seek(0, 0)

    @functools.cached_property
    def layout(self) -> Layout:
        return Layout(self._schema or self._data.schema)

    def seek(self, epoch: int, start: int) -> None:
        """Says where the next pass begins."""
        self.epoch, self.start, self._begun = epoch, start, False

    def __iter__(self) -> Iterator[Batch]:
        if self._begun:
            self.seek(self.epoch + 1, 0)
        self._begun = True
        with self._data.batches(self.epoch, self.start, schema=self._schema) as batches:
            coming = next(batches, None)
            while coming is not None:
                batch, failure = coming, None
                # A fault in the next batch must not cost this one.
                try:
                    coming = next(batches, None)
                except (ValueError, OSError) as error:
                    coming, failure = None, error
                if coming is not None:
                    self._hint(coming)
                self.start += 1
                self.coming = coming
                yield batch
                if failure:
                    raise failure
        self.seek(self.epoch + 1, 0)

    def _hint(self, batch: Batch) -> None:
        coming: dict[Link, list[_core.Ids]] = defaultdict(list)
        for name, tables in self.readers.items():
            for table in sorted(map(inner, tables), key=lambda each: each.name):
                coming[table.link].append(_core.Ids(table.number, batch.keys(name)))
        for link, ids in coming.items():
            link.core.prefetch(ids)
