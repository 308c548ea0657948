"""What is behind a `Dataset`: its settings, and each way in which the engine reads it."""

import hashlib
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from ... import _core
from ..._base.face import inner
from ..._base.messages import printable
from ..._dist.group import Group, current, gathered
from ..carried import Carried, attach
from ..formats.bad_rows import Skipped
from ..formats.extended import Addition, Renamed
from ..formats.in_memory import READ_ONCE, StreamSplit
from ..formats.source import Source
from ..formats.split import Split, folded
from ..history.column import History, OwnEvents
from ..history.event_log import EventLog
from ..history.settings import Timeline
from ..joins import joins_of, unmatched_shares
from ..schema.choices import Choices
from ..schema.schema import Schema
from .background import POLL_SECONDS, running
from .batch import Batch, Layout
from .reader import Effort, Reading, engine_source
from .text_column import TextColumn

WINDOW_CELLS = 3_000_000
# The most that small data has.
SMALL_ROWS = 900_000
SMALL_CELLS = 8_000_000


@dataclass(eq=False)
class Data:
    source: Source
    choices: Choices
    batch_size: int
    shuffle: bool
    window: int | None
    seed: int
    drop_remainder: bool
    given_share: dict[str, Any]  # the `rank` and `ranks`, if the user gave them
    streams: int
    cache_bytes: int
    threads: int
    skipped: Skipped | None  # None if a bad row stops the reading
    bins: bool = False  # whether its schema has them
    frugal: bool = False  # whether memory is capped
    division: dict[str, Any] | None = None  # which of the rows it has, after `split`
    cached: tuple[tuple[object, ...], _core.Cache] | None = None
    timeline: Timeline | None = None  # if the user asked for a history
    events: OwnEvents = field(default_factory=OwnEvents)  # which its halves and copies share
    sort_bytes: int | None = None  # for sorting those
    lent: tuple[object, "Data"] | None = None  # the last result of `for_model`
    # In such a result, the model's log, and whether the rows' own events count too.
    past: EventLog | None = None
    learned: bool = False

    @property
    def group(self) -> Group | None:
        """The job whose processes take slices of its batches."""
        return None if self.given_share else current()

    @property
    def batch_rows(self) -> int:
        """About how many of what a run counts as rows are in a batch."""
        return self.batch_size

    @property
    def share(self) -> dict[str, Any]:
        group = self.group
        return {"rank": group.rank, "ranks": group.size} if group else self.given_share

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"cached": None, "lent": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Earlier releases had no events."""
        vars(self).update({"events": OwnEvents()} | state)

    def for_model(self, carried: Carried, schema: Schema, learned: bool = False) -> "Data":
        """With the columns that a model carries, where the data and its own joins lack them."""
        if self.timeline and (learned or inner(schema).history):
            self.timeline.check_against(inner(schema))
        own = {name for join in joins_of(self.source) for name in join.names}
        joins = [join for join in carried.joins if not own.issuperset(join.names)]
        if not joins and not inner(schema).history:
            return self
        key = carried.checksums, learned, self.source.revision, self.frugal, self.cache_bytes
        if self.lent is None or self.lent[0] != key:
            lent = replace(self, source=self.source.extended(*joins), cached=None, lent=None)
            lent.past, lent.learned = carried.log, learned
            self.lent = key, lent
        return self.lent[1]

    def beside(self, carried: Carried, schema: Schema) -> tuple["Data", dict[str, str]]:
        """With a second model's carried columns too, under new names, which it gives by the old."""
        additions: list[Addition] = [*carried.joins]
        if inner(schema).history:
            source = self.source.extended(*additions)
            alone = replace(self, source=source, past=carried.log, events=OwnEvents())
            additions.append(alone.history(schema))
        names = [n for each in additions for n in each.names if not self.choices.first.has(n)]
        if not (apart := {folded(name): f"{name} (of the baseline)" for name in names}):
            return self, apart
        source = self.source.extended(*(Renamed(each, apart) for each in additions))
        return replace(self, source=source, cached=None, lent=None), apart

    def history(self, schema: Schema) -> History:
        logs = self.own_logs(schema)
        settings = inner(schema).settings["history"]
        return History(settings, logs[0] if logs else self.past, bool(self.skipped))

    def leave_with(self, model: _core.Model, schema: Schema) -> None:
        """Attaches what the model needs in order to score bare ids."""
        logs = self.own_logs(schema)
        attach(model, inner(schema), joins_of(self.source), logs[1] if logs else None)

    def own_logs(self, schema: Schema) -> tuple[EventLog, EventLog] | None:
        """The events that its rows see, and those for a model to keep, if its own rows count."""
        history = inner(schema).history
        counted = self.timeline or self.learned or self.division
        if not history or not counted or self.choices.first.has(history["column"]):
            return None
        threads = self.threads or _core.usable_cores()
        return self.events.logs(
            self.source, inner(schema), self.past, self.skipped, self.sort_bytes, threads
        )

    def halves(self, division: dict[str, Any]) -> tuple[Self, Self]:
        """The rows to train on, which keep the cache, and those held out."""
        kept = replace(self, division=division | {"held": False}, cached=None, lent=None)
        return kept, replace(kept, division=division | {"held": True}, cache_bytes=0)

    def trial_halves(self, fraction: float) -> tuple["Data", "Data"]:
        """The same by a fraction of its rows, which may be one side of a split already."""

        def side(held: bool) -> "Data":
            # The same seed would draw the rows that a split has taken.
            drawn = {"fraction": fraction, "seed": self.seed ^ 1, "held": held}
            division = self.division | {"then": drawn} if self.division else drawn
            return replace(self, division=division, cached=None, lent=None, cache_bytes=0)

        return side(False), side(True)

    def is_repeatable(self) -> bool:
        return not self.choices.first.once or bool(self.cache_bytes)

    def rows_if_small(self) -> int | None:
        """By the files' own counts or estimates, so no rows are read. A stream gives 0."""
        first = self.choices.first
        if first.once or isinstance(first.bare, StreamSplit):
            return 0
        most = min(SMALL_ROWS, SMALL_CELLS // max(len(self.choices.select.names), 1))
        if first.rows > most:
            return None
        rows = sum(split.rows for split in self.source.splits(self.choices.expected))
        return rows if rows <= most else None

    def skipped_counts(self) -> dict[str, int]:
        """For a result, which has them only if bad rows may be skipped."""
        return self.skipped.counts() if self.skipped else {}

    def unmatched(self) -> dict[str, dict[str, float]]:
        """For a result, which has it only if something was joined."""
        return unmatched_shares(self.source)

    def waits_for_stream(self) -> bool:
        """Whether a window that the user did not choose must fill before the first batch."""
        streamed = isinstance(self.choices.first.bare, StreamSplit)
        return self.shuffle and not self.window and streamed

    def refresh(self) -> None:
        if self.source.refresh() and self.skipped:
            self.skipped.clear()

    def is_empty(self) -> bool:
        """Such data has nothing to infer a schema from, and needs none to be read."""

        def empty(split: Split) -> bool:
            return split.rows_exact and split.rows == 0

        first, expected = self.choices.first, self.choices.expected
        return empty(first) and all(map(empty, self.source.splits(expected)))

    def read(
        self, schema: Schema, order: _core.ReadOrder, group: Group | None
    ) -> Generator[Batch, None, None]:
        layout, reading = Layout(schema), self.open(schema, _core.Targets.weighted_labels)
        # Streams end at different times, and a process whose own have gets empty batches.
        in_step = group if self.streams > 1 else None
        with running(reading.reader(order)) as reader:
            while True:
                batch = None
                while not reader.finished and not batch:
                    batch = reader.next(POLL_SECONDS)
                if not any(gathered(in_step, batch is not None)):
                    break
                yield Batch(batch or _core.Batch.empty(reading.schema), layout)
        self.after_pass(in_step)

    def order(self, schema: Schema) -> dict[str, Any]:
        """All that settles the order of training, but the epoch."""
        window = self.window or max(WINDOW_CELLS // max(inner(schema).row_cells(), 1), 1)
        return self.given_share | {
            "streams": self.streams,
            "batch_size": self.batch_size,
            "window": window if self.shuffle else 0,
            "seed": self.seed,
            "drop_remainder": self.drop_remainder,
        }

    def read_order(
        self, schema: Schema, epoch: int, start: int, bookmarks: _core.Bookmarks | None = None
    ) -> _core.ReadOrder:
        if self.streams > (files := len(self.splits(schema))):
            raise ValueError(f"{self.streams} streams need as many files, and the data has {files}")
        order = self.order(schema) | self.share
        return _core.ReadOrder(
            **order, epoch=epoch, first_batch=start, thin_negatives=True, bookmarks=bookmarks
        )

    def evaluation_share(self, schema: Schema) -> dict[str, Any]:
        """The order does not matter, so with files enough each of a job's processes has its own."""
        if self.group and self.group.size <= min(len(self.splits(schema)), self.batch_size):
            return self.share | {"streams": self.group.size}
        return self.share

    def splits(self, schema: Schema, columns: Sequence[str] = ()) -> list[Split]:
        source, history = self.source, inner(schema).history
        if history and history["column"] in columns:
            source = source.extended(self.history(schema))
        for each in source.additions:
            each.frugal = self.frugal
        return source.splits(inner(schema).expected(), columns)

    def digests(self, schema: Schema) -> list[dict[str, Any]]:
        """Of the files, and then of the side tables that the user gave."""
        found = [(split.name, split.digest) for split in self.splits(schema)]
        found += [(join.title, join.table.digest) for join in joins_of(self.source)]
        return [{"name": printable(name), "digest": digest} for name, digest in found if digest]

    def check_shared(self, schema: Schema, hint: bool = False) -> None:
        """Slices of different data would lose rows."""
        if (group := self.group) is None:
            return
        digests = [each["digest"] for each in self.digests(schema)]
        summary = hashlib.sha256(repr([digests, self.order(schema)]).encode()).hexdigest()
        group.check_same(summary, "data or batches; if that is meant, give Dataset world_size=1")
        if hint and self.streams == 1 and len(self.splits(schema)) >= group.size:
            self.source.note(
                f"each process decodes all rows; with {group.size} streams, each reads its own"
            )

    def open(
        self,
        schema: Schema,
        targets: _core.Targets,
        threads: int = 0,
        group: str | None = None,
        text: TextColumn | None = None,
    ) -> Reading:
        """With `text`, the schema has its feature."""
        labelled = targets != _core.Targets.none
        if labelled:
            inner(schema).check_choices(self.choices.record())
        settings = inner(schema).engine_json(self.division, group)
        columns = _core.schema_columns(settings, targets)
        splits = self.splits(schema, text.sources(columns) if text else columns)
        reads = (settings, targets, self.source.revision)
        if self.cache_bytes and not text and (self.cached is None or self.cached[0] != reads):
            self.cached = reads, _core.Cache(self.cache_bytes)
        threads = self.threads or threads or _core.usable_cores()
        effort = Effort(threads, self.frugal, self.cached[1] if self.cached and not text else None)
        # Scores are matched to rows by their place, so prediction leaves none out.
        source = engine_source(splits, columns, effort, self.skipped if labelled else None, text)
        rows = sum(split.rows for split in splits)
        if self.division and "fraction" in self.division:
            rows = round(rows * abs(self.division["fraction"] - (not self.division["held"])))
        return Reading(source, settings, targets, rows)

    def count_batches(self, schema: Schema) -> int:
        """Of the first epoch. It reads the data, unless the files say how many rows they have."""
        splits = self.splits(schema)
        all_kept = not (self.division or self.skipped or inner(schema).negative_rate < 1)
        if all_kept and self.streams == 1 and all(split.rows_exact for split in splits):
            rows = sum(split.rows for split in splits)
            return (rows + (0 if self.drop_remainder else self.batch_size - 1)) // self.batch_size
        self.check_repeatable()
        self.source.tell_changes()
        return sum(1 for _ in self.read(schema, self.read_order(schema, 0, 0), self.group))

    def check_repeatable(self) -> None:
        if not self.is_repeatable():
            raise ValueError(READ_ONCE)

    def after_pass(self, group: Group | None) -> None:
        if group and self.skipped:
            self.skipped.share(group)
        self.tell_matches(group)
        if self.cached and self.cached[1].overflowed:
            limit = _core.size_text(self.cache_bytes)
            self.source.note(f"the data outgrows its cache of {limit}; the rest is read each time")
        if self.skipped:
            self.skipped.tell_counts(self.source.note)

    def tell_matches(self, group: Group | None) -> None:
        for join in joins_of(self.source):
            join.after_pass(group, self.source.note)
