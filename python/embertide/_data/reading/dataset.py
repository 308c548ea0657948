"""Files or tables as a stream of batches."""

import copy
import functools
import math
from collections.abc import Sequence
from typing import Annotated, Any

import pyarrow as pa

from ... import _core
from ..._base.arguments import LARGEST_SEED, thread_count, whole
from ..._base.face import Face, inner
from ..._base.options import Option, Real, Switch, Text, Whole, checked
from ..._base.settled import Settled
from ..._base.sizes import Size, size_in_bytes
from ..._dist.slices import SlicedGenerator
from ...features import Label
from ..formats.bad_rows import Skipped
from ..formats.options import SkipBadRows, TextOptions
from ..formats.source import Source
from ..formats.split import Split
from ..history.settings import DEFAULT_LENGTH, MOST_LENGTH, Timeline
from ..joins import Joined, joins_of, joins_to, read_side_tables
from ..schema.choices import Choices, Feature, Labels, expected_of
from ..schema.inference import infer_schema
from ..schema.schema import Schema
from ..schema.selection import Columns
from .batch import Batch, Batches
from .data import Data
from .display import data_html, data_text

DEFAULT_BATCH_SIZE = 256
MAX_ROWS = 2**30


def _columns(help: str) -> Option:
    return Option(help, "COLS", section="columns", many=True)


class Dataset(Face[Data], Settled):
    """Streams batches from files, from a table in memory, or from a stream of batches.

    - `source` is a file, folder, glob or URI, or a list of those. It may also be a dict of columns,
      a data frame or any Arrow table, or an iterator of those, or a function that returns one.
    - `label`, `dense`, `sparse` and `ignore` give columns their roles. They take names, globs and
      ranges such as "c1..c13". The other columns' roles are inferred.
    - `features` takes declarations from `embertide.features`.
    - `bins` also gives `Buckets` to each number whose role is inferred.
    - `join` is a side table, or a list of them: any source, joined on its first column.
    - `user`, `item` and `time` give each row up to `history_length` of its user's earlier items.
    - `batch_size` counts the rows of all processes. `rank` and `world_size` choose this one's slice
      of each batch, and by default are those of the running job.
    - `streams` deals the files to that many streams, each of which fills a part of every batch.
    - `shuffle_window` is the number of rows that are shuffled together.
    - `cache` keeps decoded files in memory. It is True or a size.
    - `separator`, `header`, `decimal`, `encoding` and `quotes` describe delimited text, where the
      guess is wrong.
    """

    @checked()
    def __init__(
        self,
        source: object,
        label: Annotated[Labels, _columns("the column to predict, or several")] = None,
        batch_size: Annotated[
            int, Whole("rows in a batch", most=MAX_ROWS, section="training")
        ] = DEFAULT_BATCH_SIZE,
        *,
        dense: Annotated[Columns, _columns("columns to read as numbers")] = None,
        sparse: Annotated[Columns, _columns("columns to read as ids")] = None,
        ignore: Annotated[Columns, _columns("columns to leave out")] = None,
        features: Annotated[Sequence[Feature | Label], Option(flag=False)] = (),
        bins: Annotated[
            bool | None, Switch("read inferred numbers as ids too (default: with --epochs auto)")
        ] = None,
        weight: Annotated[str | None, Text("a column that weighs each row's loss", "COL")] = None,
        join: Joined = None,
        user: Annotated[str | None, Text("the column of user ids", "COL")] = None,
        item: Annotated[
            str | None, Text("the column of items to recommend, or to list in a history", "COL")
        ] = None,
        time: Annotated[str | None, Text("the column that orders the events", "COL")] = None,
        history_length: Annotated[
            int | None,
            Whole(f"the most items in a history (default: {DEFAULT_LENGTH})", most=MOST_LENGTH),
        ] = None,
        negative_rate: Annotated[
            float,
            Real("the share of negative rows to keep", "P", 1e-9, 1 + 1e-12, section="training"),
        ] = 1.0,
        shuffle: Annotated[
            bool, Switch("shuffle the rows, or else train in the files' order")
        ] = True,
        shuffle_window: Annotated[
            int | None, Whole("rows shuffled together", "ROWS", most=MAX_ROWS)
        ] = None,
        seed: Annotated[int, Whole("the seed of random choices", least=0, most=LARGEST_SEED)] = 0,
        drop_remainder: Annotated[bool, Switch("leave out a last, short batch")] = False,
        rank: int = 0,
        world_size: int | None = None,
        streams: Annotated[int, Whole("files read side by side", most=4096)] = 1,
        cache: Annotated[bool | Size, Switch("keep decoded data in memory")] = False,
        skip_bad_rows: SkipBadRows = False,
        threads: int | None = None,
        separator: str | None = None,
        header: bool | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
        quotes: bool | None = None,
        filesystem: object = None,
    ) -> None:
        if isinstance(source, Dataset):
            raise TypeError("give the files or the table themselves here, not a Dataset of them")
        ranks = 1 if world_size is None else whole("world_size", world_size, 1, 2**20)
        whole("rank", rank, 0, ranks - 1)
        cache_bytes = 0
        if cache is True:
            cache_bytes = _core.usable_memory() // 4
        elif cache is not False:
            cache_bytes = size_in_bytes(cache, "cache")
        text = TextOptions(separator, header, decimal, encoding, quotes)
        source = source.whole if isinstance(source, SlicedGenerator) else source
        roles = {"dense": dense, "sparse": sparse, "ignored": ignore}
        opened = Source(source, text, filesystem, bool(skip_bad_rows))
        tables = read_side_tables(join, text, filesystem)
        keys = [table.name for table in tables]
        expected = expected_of(label, features, weight, *roles.values(), keys, user, item, time)
        if tables:
            opened = opened.extended(*joins_to(opened.first(expected), tables, opened.note))
        choices = Choices(opened, label, roles, features, weight, negative_rate, expected)
        self._inner = Data(
            batch_size=batch_size,
            shuffle=bool(shuffle),
            window=shuffle_window,
            seed=seed,
            drop_remainder=bool(drop_remainder),
            given_share={} if world_size is None else {"rank": int(rank), "ranks": ranks},
            streams=whole("streams", streams, 1, batch_size),
            cache_bytes=cache_bytes,
            threads=thread_count(threads),
            skipped=Skipped() if skip_bad_rows else None,
            source=opened,
            choices=choices,
            bins=bool(bins),
            timeline=Timeline.of(choices, user, item, time, history_length),
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Earlier releases pickled the fields of `Data` as the dataset's own."""
        if "_inner" not in state:
            names = [name for name in state if name[1:] in Data.__annotations__]
            state["_inner"] = Data(**{name[1:]: state.pop(name) for name in names})
        vars(self).update(state)

    @property
    def batch_size(self) -> int:
        """The rows in a batch, over all processes."""
        return self._inner.batch_size

    @functools.cached_property
    def schema(self) -> Schema:
        """Inferred from a sample, on first use. A model reads any dataset by its own schema."""
        data = self._inner
        threads = data.threads or _core.usable_cores()
        schema = infer_schema(data.source, data.choices, threads, data.bins)
        for join in joins_of(data.source):
            join.tell_sample(data.source.note)
        if data.timeline:
            return data.timeline.added_to(schema, data.source, data.choices)
        return schema

    @property
    def skipped(self) -> dict[str, int]:
        """The `skipped_rows` and `damaged_files` met so far, each counted once."""
        return (self._inner.skipped or Skipped()).counts()

    @checked()
    def split(
        self,
        fraction: Annotated[
            float | None,
            Real(
                "evaluate on this share of the rows",
                "P",
                1e-9,
                1,
                section="evaluation",
                name="holdout",
            ),
        ] = None,
        *,
        column: str | None = None,
        at: object = None,
    ) -> tuple["Dataset", "Dataset"]:
        """Divides the rows in two: those to train on, and those held out.

        The second has a `fraction` of the rows, drawn by `seed`, or those whose time in `column` is
        `at` or later. Both have this dataset's schema, and each reads all of the files.
        """
        if (
            self._inner.division
            or (fraction is None) == (column is None)
            or (column is None) != (at is None)
        ):
            raise ValueError("a whole dataset is split by a fraction, or by a column and a time")
        if self._inner.choices.first.once:
            raise ValueError("a stream that can be read only once cannot be split")
        if column is None:
            division: dict[str, Any] = {"fraction": fraction, "seed": self._inner.seed}
        else:
            division = {"column": self._inner.choices.select.one(column), "from": _seconds(at)}
        parts = copy.copy(self), copy.copy(self)
        for part, half in zip(parts, self._inner.halves(division), strict=True):
            Face.__init__(part, half)
        return parts

    def __repr__(self) -> str:
        return f"<Dataset: {data_text(self._inner)}>"

    def _repr_html_(self) -> str:
        return data_html(self._inner, vars(self).get("schema"))

    def __iter__(self) -> Batches:
        return self.batches()

    def batches(self, epoch: int = 0, start: int = 0, *, schema: Schema | None = None) -> Batches:
        """One pass, from batch `start`. Its order depends only on the rows, settings and `epoch`.

        To give held-out data the features of the training data, pass that data's `schema`.
        """
        data = self._inner
        data.source.tell_changes()
        if schema is None and data.is_empty():
            return Batches((batch for batch in list[Batch]()), epoch, start)
        schema = schema or self.schema
        order = data.read_order(schema, whole("epoch", epoch, 0), whole("start", start, 0, 2**33))
        return Batches(data.read(schema, order, data.group), epoch, start)


def for_one_call(dataset: Dataset) -> Dataset:
    """One that a call makes for itself has just listed its files, which may have taken long."""
    inner(dataset).source.keep_files()
    return dataset


def _seconds(time: object) -> float:
    seconds = float(_core.column_times(pa.array([str(time)]), Split.text, True)[0])
    if math.isnan(seconds):
        raise ValueError(f"{time!r} is neither a number nor a time such as 2024-03-01 09:30:00")
    return seconds
