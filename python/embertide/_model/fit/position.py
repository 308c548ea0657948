"""Where in its files a run is, so that one that resumes need not read its way there."""

from typing import Any

from ... import _core
from ..._data.formats.bad_rows import Skipped
from ..._dist.group import Group, gathered


class Position:
    """It only saves time: the `Job`'s count of batches settles what is trained next.

    Bad rows that a resumed run does not read again still count, so it keeps those too.
    """

    VERSION = 1

    def __init__(self, skipped: Skipped | None, group: Group | None) -> None:
        self._skipped, self._group = skipped, group
        self._epoch, self._bookmarks = -1, _core.Bookmarks()
        self.saved: dict[str, Any] = {}  # as of the last `settle`

    def restore(self, saved: dict[str, Any]) -> None:
        # A run that no longer skips bad rows must meet them.
        if saved.get("version") != self.VERSION or (saved["skipped"] and not self._skipped):
            return
        self.saved = saved
        for mark in saved["bookmarks"]:
            self.bookmarks(saved["epoch"]).add(mark)
        for record in saved["skipped"]:
            assert self._skipped
            self._skipped.take_in(record)

    def bookmarks(self, epoch: int) -> _core.Bookmarks:
        if epoch != self._epoch:
            self._epoch, self._bookmarks = epoch, _core.Bookmarks()
        return self._bookmarks

    def settle(self, epoch: int, batches: int) -> None:
        """All processes call it, since each knows only the streams that it reads."""
        own = self.bookmarks(epoch).advance_to(batches), self._skipped and self._skipped.record()
        marks, skipped = zip(*gathered(self._group, own), strict=True)
        by_stream = {mark[0]: mark for each in marks for mark in each}
        self.saved = {
            "version": self.VERSION,
            "epoch": epoch,
            "bookmarks": list(by_stream.values()),
            "skipped": [each for i, each in enumerate(skipped) if each and each not in skipped[:i]],
        }
