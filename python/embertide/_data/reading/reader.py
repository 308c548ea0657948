"""Gives splits to the engine."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ... import _core
from ..formats.bad_rows import Skipped, split_info
from ..formats.split import Place, Split, Task
from .text_column import TextColumn

MOST_THREADS = 16


@dataclass
class Effort:
    """What reading may use. None of it changes a batch."""

    threads: int
    frugal: bool = False  # whether memory is capped, which pyarrow's threads have no regard for
    cache: _core.Cache | None = None

    @property
    def workers(self) -> int:
        return min(self.threads, 2 if self.frugal else MOST_THREADS)


@dataclass
class Reading:
    """A source in the engine's form, and how its columns are to be read."""

    source: _core.Source
    schema: str
    targets: _core.Targets
    rows: int  # an estimate, or 0

    def reader(self, order: _core.ReadOrder) -> _core.Reader:
        return _core.Reader(self.source, self.schema, order, self.targets)

    def head_start(self, order: _core.ReadOrder) -> _core.HeadStart:
        return _core.HeadStart.on(self.source, self.schema, order, self.targets)

    def feed(self, model: _core.Model, order: _core.ReadOrder) -> _core.Feed:
        return _core.Feed(model, self.source, order, self.schema, self.targets)


def engine_source(
    splits: Sequence[Split],
    columns: Sequence[str],
    effort: Effort,
    skipped: Skipped | None,
    text: TextColumn | None = None,
) -> _core.Source:
    """Without `skipped`, a bad row stops the reading."""

    def start(number: int, place: Place) -> Iterator[Task]:
        threaded = effort.threads > 1 and not effort.frugal
        if text:
            return text.tasks(splits[number], columns, threaded=threaded, start=place)
        return splits[number].tasks(columns, threaded=threaded, start=place)

    infos = [split_info(split, split.serial and not effort.frugal) for split in splits]
    report = (skipped or Skipped()).add
    return _core.Source.of(
        infos, start, report, effort.workers, bool(skipped), effort.cache, effort.frugal
    )
