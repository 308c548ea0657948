"""Files or tables as a stream of batches."""

import copy
import functools
import hashlib
import math
from collections.abc import Generator, Sequence
from typing import Any

import pyarrow as pa

from ... import _core
from ..._base.arguments import real, seed_value, thread_count, whole
from ..._base.messages import printable
from ..._base.settled import Settled
from ..._base.sizes import Size, size_in_bytes
from ..._dist.group import Group, current, gathered
from ..._dist.slices import SlicedGenerator
from ...features import Label
from ..formats.in_memory import READ_ONCE
from ..formats.options import TextOptions
from ..formats.source import Source
from ..formats.split import Split
from ..schema.choices import Choices, Feature, Labels
from ..schema.inference import infer_schema
from ..schema.schema import Schema
from ..schema.selection import Columns
from .background import POLL_SECONDS, running
from .batch import Batch, Batches, Layout
from .reader import Effort, Reading, Skipped, engine_source

DEFAULT_BATCH_SIZE = 256
MAX_ROWS = 2**30
MAX_STREAMS = 4096
WINDOW_CELLS = 3_000_000


class Dataset(Settled):
    """Streams batches from files, from a table in memory, or from a stream of batches.

    `source` is a file, folder, glob or URI, or a list of those; a dict of columns, a data frame or
    anything that offers Arrow; or an iterator of such batches, or a function that returns one.
    `label`, `dense`, `sparse` and `ignore` take names, globs and ranges such as "c1..c13".
    `features` takes those of `embertide.features`. The other columns' roles are inferred.

    `batch_size` is over all ranks, which without a `world_size` are the job's. Each of the
    `streams` has files of its own, and fills a slice of every batch. `shuffle_window` is in rows.
    `cache` is True or a size.
    `separator`, `header`, `decimal`, `encoding` and `quotes` are for text that does not show them.
    """

    def __init__(
        self,
        source: object,
        label: Labels = None,
        batch_size: int = DEFAULT_BATCH_SIZE,
        *,
        dense: Columns = None,
        sparse: Columns = None,
        ignore: Columns = None,
        features: Sequence[Feature | Label] = (),
        weight: str | None = None,
        negative_rate: float = 1.0,
        shuffle: bool = True,
        shuffle_window: int | None = None,
        seed: int = 0,
        drop_remainder: bool = False,
        rank: int = 0,
        world_size: int | None = None,
        streams: int = 1,
        cache: bool | Size = False,
        skip_bad_rows: bool = False,
        threads: int | None = None,
        separator: str | None = None,
        header: bool | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
        quotes: bool | None = None,
        filesystem: object = None,
    ) -> None:
        self._batch_size = whole("batch_size", batch_size, 1, MAX_ROWS)
        self._shuffle = bool(shuffle)
        self._window = shuffle_window
        if shuffle_window is not None:
            self._window = whole("shuffle_window", shuffle_window, 1, MAX_ROWS)
        self._seed = seed_value(seed)
        self._drop_remainder = bool(drop_remainder)
        ranks = 1 if world_size is None else whole("world_size", world_size, 1, 2**20)
        whole("rank", rank, 0, ranks - 1)
        self._given_share = {} if world_size is None else {"rank": int(rank), "ranks": ranks}
        self._streams = whole("streams", streams, 1, min(self._batch_size, MAX_STREAMS))
        self._cache_bytes = 0
        if cache is not False:
            self._cache_bytes = (
                _core.usable_memory() // 4 if cache is True else size_in_bytes(cache)
            )
        self._cached: tuple[tuple[object, ...], _core.Cache] | None = None
        self._threads = thread_count(threads)
        self._frugal = False
        self._division: dict[str, Any] | None = None
        self._skipped = Skipped() if skip_bad_rows else None
        text = TextOptions(separator, header, decimal, encoding, quotes)
        source = source.whole if isinstance(source, SlicedGenerator) else source
        self._source = Source(source, text, filesystem, bool(skip_bad_rows))
        roles = {"dense": dense, "sparse": sparse, "ignored": ignore}
        self._choices = Choices(self._source, label, roles, features, weight, negative_rate)

    @property
    def batch_size(self) -> int:
        return self._batch_size

    @property
    def _group(self) -> Group | None:
        """The job whose processes take slices of its batches."""
        return None if self._given_share else current()

    @property
    def _share(self) -> dict[str, Any]:
        group = self._group
        return {"rank": group.rank, "ranks": group.size} if group else self._given_share

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cached": None}

    @functools.cached_property
    def schema(self) -> Schema:
        """Inferred from a sample, on first use. A model reads any dataset by its own schema."""
        return infer_schema(self._source, self._choices)

    @property
    def skipped(self) -> dict[str, int]:
        """The `skipped_rows` and `damaged_files` met so far, each counted once."""
        return (self._skipped or Skipped()).counts()

    def split(
        self, fraction: float | None = None, *, column: str | None = None, at: object = None
    ) -> tuple["Dataset", "Dataset"]:
        """Divides the rows in two: those to train on, and those held out.

        The second has a `fraction` of the rows, drawn by `seed`, or those whose time in `column` is
        `at` or later. Both have this dataset's schema, and each reads all of the files.
        """
        if (
            self._division
            or (fraction is None) == (column is None)
            or (column is None) != (at is None)
        ):
            raise ValueError("a whole dataset is split by a fraction, or by a column and a time")
        if self._choices.first.once:
            raise ValueError("a stream that can be read only once cannot be split")
        if column is None:
            division: dict[str, Any] = {
                "fraction": real("the fraction", fraction, 1e-9, 1),
                "seed": self._seed,
            }
        else:
            division = {"column": self._choices.select.one(column), "from": _seconds(at)}
        parts = copy.copy(self), copy.copy(self)
        for held, part in enumerate(parts):
            part._division, part._cached = division | {"held": bool(held)}, None
        parts[1]._cache_bytes = 0
        return parts

    def __iter__(self) -> Batches:
        return self.batches()

    def batches(self, epoch: int = 0, start: int = 0, *, schema: Schema | None = None) -> Batches:
        """One pass, from batch `start`. Its order depends only on the rows, settings and `epoch`.

        To give held-out data the features of the training data, pass that data's `schema`.
        """
        self._source.tell_changes()
        if schema is None and self._is_empty():
            return Batches((batch for batch in list[Batch]()), epoch, start)
        schema = schema or self.schema
        order = self._read_order(schema, whole("epoch", epoch, 0), whole("start", start, 0, 2**33))
        return Batches(self._read(schema, order, self._group), epoch, start)

    def _refresh(self) -> None:
        if self._source.refresh() and self._skipped:
            self._skipped.clear()

    def _is_empty(self) -> bool:
        """Such data has nothing to infer a schema from, and needs none to be read."""

        def empty(split: Split) -> bool:
            return split.rows_exact and split.rows == 0

        first, expected = self._choices.first, self._choices.expected
        return empty(first) and all(map(empty, self._source.splits(expected)))

    def _read(
        self, schema: Schema, order: _core.ReadOrder, group: Group | None
    ) -> Generator[Batch, None, None]:
        layout, reading = Layout(schema), self._open(schema, _core.Targets.weighted_labels)
        # Streams end at different times, and a process whose own have gets empty batches.
        in_step = group if self._streams > 1 else None
        with running(reading.reader(order)) as reader:
            while True:
                batch = None
                while not reader.finished and not batch:
                    batch = reader.next(POLL_SECONDS)
                if not any(gathered(in_step, batch is not None)):
                    break
                yield Batch(batch or _core.Batch.empty(reading.schema), layout)
        self._after_pass(in_step)

    def _order(self, schema: Schema) -> dict[str, Any]:
        """All that settles the order of training, but the epoch."""
        window = self._window or max(WINDOW_CELLS // max(schema._row_cells(), 1), 1)
        return self._given_share | {
            "streams": self._streams,
            "batch_size": self._batch_size,
            "window": window if self._shuffle else 0,
            "seed": self._seed,
            "drop_remainder": self._drop_remainder,
        }

    def _read_order(self, schema: Schema, epoch: int, start: int) -> _core.ReadOrder:
        if self._streams > (files := len(self._splits(schema))):
            raise ValueError(
                f"{self._streams} streams need as many files, and the data has {files}"
            )
        order = self._order(schema) | self._share
        return _core.ReadOrder(**order, epoch=epoch, first_batch=start, thin_negatives=True)

    def _splits(self, schema: Schema) -> list[Split]:
        return self._source.splits(schema._expected())

    def _digests(self, schema: Schema) -> list[dict[str, Any]]:
        return [{"name": printable(s.name), "digest": s.digest} for s in self._splits(schema)]

    def _check_shared(self, schema: Schema, hint: bool = False) -> None:
        """Slices of different data would lose rows."""
        if (group := self._group) is None:
            return
        digests = [each.digest for each in self._splits(schema)]
        summary = hashlib.sha256(repr([digests, self._order(schema)]).encode()).hexdigest()
        group.check_same(summary, "data or batches; if that is meant, give Dataset world_size=1")
        if hint and self._streams == 1 and len(digests) >= group.size:
            self._source.note(
                f"each process decodes all rows; with {group.size} streams, each reads its own"
            )

    def _open(
        self, schema: Schema, targets: _core.Targets, threads: int = 0, group: str | None = None
    ) -> Reading:
        labelled = targets != _core.Targets.none
        if labelled:
            schema._check_choices(self._choices.record())
        settings = schema._json(self._division, group)
        columns = _core.schema_columns(settings, targets)
        splits = self._source.splits(schema._expected(), columns)
        reads = (settings, targets, self._source.revision)
        if self._cache_bytes and (self._cached is None or self._cached[0] != reads):
            self._cached = reads, _core.Cache(self._cache_bytes)
        threads = self._threads or threads or _core.usable_cores()
        effort = Effort(threads, self._frugal, self._cached[1] if self._cached else None)
        # Scores are matched to rows by their place, so prediction leaves none out.
        source = engine_source(splits, columns, effort, self._skipped if labelled else None)
        rows = sum(split.rows for split in splits)
        if self._division and "fraction" in self._division:
            rows = round(rows * abs(self._division["fraction"] - (not self._division["held"])))
        return Reading(source, settings, targets, rows)

    def _count_batches(self, schema: Schema) -> int:
        """Of the first epoch. It reads the data, unless the files say how many rows they have."""
        splits = self._splits(schema)
        all_kept = not (self._division or self._skipped or schema._settings["negative_rate"] < 1)
        if all_kept and self._streams == 1 and all(split.rows_exact for split in splits):
            rows = sum(split.rows for split in splits)
            return (
                rows + (0 if self._drop_remainder else self._batch_size - 1)
            ) // self._batch_size
        self._check_repeatable()
        return sum(1 for _ in self.batches(schema=schema))

    def _check_repeatable(self) -> None:
        if self._choices.first.once and not self._cache_bytes:
            raise ValueError(READ_ONCE)

    def _after_pass(self, group: Group | None) -> None:
        if group and self._skipped:
            self._skipped.share(group)
        if self._cached and self._cached[1].overflowed:
            limit = _core.size_text(self._cache_bytes)
            self._source.note(f"the data outgrows its cache of {limit}; the rest is read each time")
        if any(self.skipped.values()):
            self._source.note(
                "skipped {skipped_rows:,} bad rows and {damaged_files:,} damaged files".format(
                    **self.skipped
                )
            )


def _seconds(time: object) -> float:
    seconds = float(_core.column_times(pa.array([str(time)]), Split.text, True)[0])
    if math.isnan(seconds):
        raise ValueError(f"{time!r} is neither a number nor a time such as 2024-03-01 09:30:00")
    return seconds
