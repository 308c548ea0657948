"""Files or tables as a stream of batches."""

import functools
import json
from collections.abc import Iterator
from typing import Any

from .. import _core
from .._arguments import seed_value, whole
from .._messages import printable
from .background import POLL_SECONDS, running
from .batch import Batch
from .inference import Choices, infer_schema
from .schema import Schema
from .selection import Columns
from .source import Source, engine_source
from .split import Split

DEFAULT_BATCH_SIZE = 256
MAX_ROWS = 2**30
WINDOW_CELLS = 3_000_000


class Dataset:
    """Streams batches from Parquet or delimited text, or from a table in memory.

    `source` is a file, folder or glob, a list of those, a dict of columns, or anything that
    `pyarrow.table` takes. `label`, `dense`, `sparse` and `ignore` take names, globs and ranges such
    as "c1..c13"; the other columns' roles are inferred. `shuffle_window` is in rows.
    """

    def __init__(
        self,
        source: object,
        label: Columns = None,
        batch_size: int = DEFAULT_BATCH_SIZE,
        *,
        dense: Columns = None,
        sparse: Columns = None,
        ignore: Columns = None,
        shuffle: bool = True,
        shuffle_window: int | None = None,
        seed: int = 0,
        drop_remainder: bool = False,
    ) -> None:
        self._batch_size = whole("batch_size", batch_size, 1, MAX_ROWS)
        self._shuffle = bool(shuffle)
        self._window = shuffle_window
        if shuffle_window is not None:
            self._window = whole("shuffle_window", shuffle_window, 1, MAX_ROWS)
        self._seed = seed_value(seed)
        self._drop_remainder = bool(drop_remainder)
        self._source = Source(source)
        self._choices = Choices(self._source, label, dense, sparse, ignore)

    @property
    def batch_size(self) -> int:
        return self._batch_size

    @functools.cached_property
    def schema(self) -> Schema:
        """Inferred from a sample, on first use. A model reads any dataset by its own schema."""
        return infer_schema(self._source, self._choices)

    def __iter__(self) -> Iterator[Batch]:
        return self.batches()

    def batches(self, epoch: int = 0) -> Iterator[Batch]:
        """One pass over the rows. Its order depends only on the files, the settings and `epoch`."""
        schema = self.schema
        order = _core.ReadOrder(**self._order(schema), epoch=whole("epoch", epoch, 0))
        source, _ = self._open(schema, labelled=True)
        sparse = schema.sparse
        with running(_core.Reader(source, json.dumps(schema._settings), order)) as reader:
            while not reader.finished:
                if arrays := reader.next(POLL_SECONDS):
                    labels, dense, bags = arrays
                    yield Batch(labels, dense, dict(zip(sparse, bags, strict=True)))

    def _order(self, schema: Schema) -> dict[str, Any]:
        """All that settles the order of training, but the epoch."""
        window = self._window or max(WINDOW_CELLS // max(len(schema._read_columns(True)), 1), 1)
        return {
            "batch_size": self._batch_size,
            "window": window if self._shuffle else 0,
            "seed": self._seed,
            "drop_remainder": self._drop_remainder,
        }

    def _splits(self, schema: Schema) -> list[Split]:
        expected = schema._expected()
        return [self._source.split(number, expected) for number in range(len(self._source))]

    def _digests(self, schema: Schema) -> list[dict[str, Any]]:
        return [{"name": printable(s.name), "digest": s.digest()} for s in self._splits(schema)]

    def _open(self, schema: Schema, labelled: bool) -> tuple[_core.Source, int]:
        """The engine's view of the schema's columns, and about how many rows there are."""
        if labelled and self._choices.labels not in ((), schema.labels):
            raise ValueError(
                f"the data's label is {', '.join(self._choices.labels)}, "
                f"but the model's is {', '.join(schema.labels)}"
            )
        columns = schema._read_columns(labelled)
        splits = self._source.checked_splits(columns, schema._expected())
        return engine_source(splits, columns), sum(split.rows for split in splits)
