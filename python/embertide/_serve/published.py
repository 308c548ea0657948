"""Keeps up with an export, or with a folder in which exports and deltas are published."""

import contextlib
import os
from dataclasses import dataclass

from .._base.arguments import PathLike, absolute
from .._base.face import inner
from .._base.messages import note, printable
from .._model.checkpoints import checkpoints, is_in_use, is_saved
from .predictor import Predictor, twin
from .revisions import Entry, entries, pinned

_PLAIN = -1  # the number of a folder that is an export itself


class NothingPublished(FileNotFoundError):
    """The folder has no export yet."""


@dataclass(frozen=True)
class Revision:
    """`name` is the same in every process, and `time` is when it was published."""

    predictor: Predictor
    name: str
    time: float


@dataclass(frozen=True)
class _State:
    revision: Revision
    number: int
    export: Entry  # that it started from
    stamp: object  # of that export's manifest


class Published:
    """Any thread may read `current`, whose predictor never changes. One may call `refresh`.

    A revision that is kept also keeps the memory of the rows that later deltas replace.
    """

    def __init__(self, folder: PathLike, *, threads: int | None = None) -> None:
        self._folder, self._threads = absolute(folder), threads
        self.refusals = 0
        self._refused: dict[Entry, tuple[object, str]] = {}  # what was seen of each, and the cause
        self._trouble = ""
        self._unreached: object = None
        found = self._entries() if os.path.exists(self._folder) else []
        state = self._newest(None, found, self._pin())
        if state is None and self._refused:
            raise ValueError("; ".join(cause for _, cause in self._refused.values()))
        if state is None and checkpoints(self._folder):
            raise ValueError(f"{folder} holds a run's checkpoints, not an export")
        if state is None:
            raise NothingPublished(f"{folder} holds no export yet")
        self._state = state

    @property
    def current(self) -> Revision:
        return self._state.revision

    def refresh(self) -> bool:
        """Returns whether `current` has changed. What is refused is logged once, and counted."""
        try:
            state = self._newest(self._state, self._entries(), self._pin())
        except (OSError, ValueError) as error:
            if str(error) != self._trouble:
                self._tell(f"{error}; revision {self.current.name} goes on serving")
            self._trouble = str(error)
            return False
        before, self._state, self._trouble = self._state, state or self._state, ""
        return self._state is not before

    def _tell(self, message: str) -> None:
        self.refusals += 1
        note("%s", printable(message))

    def _entries(self) -> list[Entry]:
        if is_saved(self._folder):
            return [Entry(_PLAIN, True, self._folder)]
        found = entries(self._folder)
        self._refused = {x: self._refused[x] for x in found if x in self._refused}
        return found

    def _pin(self) -> int | None:
        return None if is_saved(self._folder) else pinned(self._folder)

    def _newest(self, now: _State | None, found: list[Entry], pin: int | None) -> _State | None:
        if pin is None:
            return self._reached(now, found)
        if now and now.number == pin:
            return now
        allowed = [each for each in found if each.number <= pin]
        # A pin that cannot be reached is not tried again until its entries change.
        seen = pin, [(each, _files(each)) for each in allowed]
        if seen != self._unreached and allowed and allowed[-1].number == pin:
            state = self._reached(now if now and now.number < pin else None, allowed)
            if state and state.number == pin:
                return state
        self._unreached = seen
        raise ValueError(f"revision {pin} is pinned, but {self._folder} does not hold it whole")

    def _reached(self, now: _State | None, found: list[Entry]) -> _State | None:
        """The end of the deltas from the newest good export, which may be the one in use."""
        if now and now.export not in found and (not found or found[-1].number < now.number):
            now = None  # the folder has been started anew
        for export in (each for each in reversed(found) if each.whole):
            if now and export < now.export:
                break
            if now and (export, _stamp(export.manifest)) == (now.export, now.stamp):
                break
            if state := self._taken(export, None):
                return self._followed(state, found)
        return now and self._followed(now, found)

    def _followed(self, state: _State, found: list[Entry]) -> _State:
        """It looks past a refused delta, which may have been a stray one."""
        for delta in found:
            if not delta.whole and delta.number > state.number:
                state = self._taken(delta, state) or state
        return state

    def _taken(self, entry: Entry, before: _State | None) -> _State | None:
        if (stamp := _stamp(entry.manifest)) is None:
            return None
        seen = _files(entry), before and before.revision.name
        if entry in self._refused and self._refused[entry][0] == seen:
            return None
        try:
            predictor = self._opened(entry, before)
            time = os.stat(entry.manifest).st_mtime
        except (OSError, ValueError, MemoryError) as error:
            # Its writer may not have let go yet, or may have removed it.
            if not is_in_use(error) and _stamp(entry.manifest) == stamp:
                self._refused[entry] = seen, str(error)
                self._tell(f"refused {entry.path}: {error}")
            return None
        self._refused.pop(entry, None)
        name = f"{entry.number}-" * (entry.number != _PLAIN) + inner(predictor).revision()
        start = (before.export, before.stamp) if before else (entry, stamp)
        return _State(Revision(predictor, name, time), entry.number, *start)

    def _opened(self, entry: Entry, before: _State | None) -> Predictor:
        if before:
            (predictor := twin(before.revision.predictor)).apply(entry.path)
        else:
            inner(predictor := Predictor(entry.path, threads=self._threads)).check()
        return predictor


def _stamp(path: str) -> object:
    with contextlib.suppress(OSError):
        facts = os.stat(path)
        return facts.st_ino, facts.st_size, facts.st_ctime_ns
    return None


def _files(entry: Entry) -> object:
    """It changes as a slow copy goes on."""
    with contextlib.suppress(OSError):
        return {name: _stamp(os.path.join(entry.path, name)) for name in os.listdir(entry.path)}
    return None
