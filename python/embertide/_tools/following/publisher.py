"""Keeps a published folder up to date, and bounded."""

import concurrent.futures
import contextlib
import os
import shutil
import threading
from collections.abc import Callable, Iterator
from typing import Self

from ... import _core
from ..._base.arguments import PathLike, absolute
from ..._base.messages import note
from ..._base.output import drafting
from ..._model.checkpoints import is_saved
from ..._model.export import SORT_BYTES, describe
from ..._serve.revisions import Entry, entries, new_entry, pinned

# An export follows once the deltas since the last one are as large as it, within these numbers.
FEWEST_DELTAS, MOST_DELTAS = 8, 1000
CAPPED_SORT_BYTES = 8 << 20
HOUR = 3600


class Publisher:
    """While it is entered, no other job can publish there. `model` is where the model is saved."""

    def __init__(self, folder: PathLike, model: PathLike, capped: bool) -> None:
        self._folder, self._model = absolute(folder), absolute(model)
        self._sort_bytes = CAPPED_SORT_BYTES if capped else SORT_BYTES
        self._deltas: _core.DeltaWriter | None = None
        self._export_bytes = self._delta_bytes = self._delta_count = 0
        self._number = 0  # of the last revision
        self._exporting: concurrent.futures.Future[None] | None = None
        self._called_off = threading.Event()
        inside = os.path.join(os.path.realpath(self._folder), "")
        if "://" in os.fspath(folder):
            raise ValueError(f"cannot publish to {folder}: the folder must be local")
        if inside.startswith(os.path.join(os.path.realpath(self._model), "")) or is_saved(folder):
            raise ValueError(
                f"cannot publish to {folder}: give a folder outside any model or export"
            )

    def __enter__(self) -> Self:
        os.makedirs(self._folder, exist_ok=True)
        self._lock = _core.lock_folder(self._folder)
        self._thread = concurrent.futures.ThreadPoolExecutor(1, "embertide-export")
        return self

    def __exit__(self, *_: object) -> None:
        self.call_off()
        self._thread.shutdown()
        self._deltas = None
        self._lock.close()

    @property
    def reads_model(self) -> bool:
        """Whether the saved model must stay as it is."""
        if self._exporting and self._exporting.done():
            error, self._exporting = self._exporting.exception(), None
            if error and not self._called_off.is_set():
                note("a whole export failed, and deltas go on until the next: %s", error)
        return self._exporting is not None

    def call_off(self) -> None:
        """Ends an export that is under way, and begins no more in the background."""
        self._called_off.set()
        concurrent.futures.wait([self._exporting] if self._exporting else [])

    def publish_saved(self) -> Entry:
        entry = self._next(whole=True)
        self._export(entry, None)
        self._number = entry.number
        return entry

    def publish(self, model: _core.Model, by_deltas: bool, save: Callable[[], bool]) -> bool:
        """`save` tries to save the model. Returns False if that was needed, and not possible."""
        if self._next(whole=False).number != self._number + 1:  # another hand has been there
            self._deltas = None
        if self._deltas is None:
            if not save():
                return False
            entry = self.publish_saved()
            self._deltas = _core.DeltaWriter(model, entry.path) if by_deltas else None
            self._delta_bytes = self._delta_count = 0
            return True
        entry = self._write_delta(self._deltas)
        large = self._delta_count >= FEWEST_DELTAS and self._delta_bytes >= self._export_bytes
        free = not (self.reads_model or self._called_off.is_set())
        if (large or self._delta_count >= MOST_DELTAS) and free and save():
            whole = new_entry(self._folder, entry.number, whole=True)
            self._exporting = self._thread.submit(self._export, whole, self._deltas.revision())
            self._delta_bytes = self._delta_count = 0
        return True

    def _next(self, whole: bool) -> Entry:
        os.makedirs(self._folder, exist_ok=True)
        last = max((each.number for each in entries(self._folder)), default=0)
        return new_entry(self._folder, last + 1, whole)

    def _write_delta(self, deltas: _core.DeltaWriter) -> Entry:
        entry, before = self._next(whole=False), deltas.revision()
        try:
            with _appearing(entry) as draft:
                deltas.write(draft)
        except BaseException:
            if deltas.revision() != before:  # no reader could follow the next
                self._deltas = None
            raise
        self._number = entry.number
        self._delta_count += 1
        self._delta_bytes += describe(entry.path)["bytes"]
        return entry

    def _export(self, entry: Entry, revision: str | None) -> None:
        def poll() -> None:
            if revision and self._called_off.is_set():
                raise InterruptedError

        with _appearing(entry) as draft:
            _core.export_revision(self._model, draft, revision, self._sort_bytes, poll)
        self._export_bytes = describe(entry.path)["bytes"]
        for each in unneeded(self._folder):
            with contextlib.suppress(FileNotFoundError):
                os.remove(each.manifest)  # first, so that no reader takes the rest for damage
            shutil.rmtree(each.path, ignore_errors=True)


@contextlib.contextmanager
def _appearing(entry: Entry) -> Iterator[str]:
    with drafting(entry.path) as folder:
        yield (draft := os.path.join(folder, "draft"))
        os.rename(draft, entry.path)


def unneeded(folder: str) -> list[Entry]:
    """All stays from the last export but one. For rolling back, so do the first exports of the last
    two hours that had any, and what the pinned revision needs."""
    found = entries(folder)
    exports = [each for each in found if each.whole and is_saved(each.path)]
    by_hour = {os.stat(each.manifest).st_mtime // HOUR: each for each in reversed(exports)}
    kept = {by_hour[hour] for hour in sorted(by_hour)[-2:]}
    with contextlib.suppress(OSError, ValueError):
        if (pin := pinned(folder)) is not None:
            start = max(each for each in exports if each.number <= pin)
            kept |= {each for each in found if start <= each and each.number <= pin}
    return [each for each in found if each < exports[-2:][0] and each not in kept]
