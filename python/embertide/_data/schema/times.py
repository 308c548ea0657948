"""Finds out whether a column holds times, and how it writes them."""

import contextlib
import datetime
import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .sample import ColumnSample, Floats
from .tally import distinct_values

_NAME = re.compile(r"time|date|epoch|(^|[\W_])(ts|at)$", re.IGNORECASE)
_PERIOD_NAME = re.compile(r"hour|day|(^|[\W_])d[st]$", re.IGNORECASE)
_SHAPE = re.compile(
    r"(?=.*\d)[\w,]+[-/.: \u5e74][\w,]+[-/.: \u6708].{1,50}|\d{8}[T _-].*|\d\d?:\d\d.*"
)
_DATE_LIKE = re.compile(
    r"(\d\d?[./ -](\d\d?|[^\W\d]{3,9}\.?)|[^\W\d]{3,9} \d\d?,?)[./ -]\d{2,4}([ T].*)?"
    r"|.{0,12}(\d[-/.]\d\d?[-/.]\d|[^\W\d]{3} +\d).{0,20}\d:\d\d.{0,50}"
)
# More often that than a date.
_VERSION = re.compile(r"[1-9]?\d[-.][1-9]?\d[-.]\d\d")
_FROM, _UNTIL = 8e8, 2.5e9  # 1995 and 2049, in seconds
_YEAR = 365 * 86400

_DATES = (
    *(f"%Y{sign}%m{sign}%d" for sign in "-/."),
    *(f"%m{sign}%d{sign}{year}" for year in ("%Y", "%y") for sign in "/-"),
    *(f"%d{sign}%m{sign}{year}" for year in ("%Y", "%y") for sign in "/-."),
    *(f"%y{sign}%m{sign}%d" for sign in "/-"),
    *(f"%d{sign}%b{sign}{year}" for year in ("%Y", "%y") for sign in " -/"),
    *("%Y-%b-%d", "%b %d %Y", "%b-%d-%Y", "%a %d %b %Y", "%a %b %d %Y"),
    *("%Y%m%d", "%Y\u5e74%m\u6708%d\u65e5"),
)
_TEXT_FORMATS = (
    *(date + clock for clock in (" %X", " %X %Z") for date in _DATES),
    *("%Y-%m-%dT%X", "%Y-%m-%d-%X", "%Y-%m-%d_%H-%M-%S", "%Y-%m-%d %H", "%d/%b/%Y:%X", "%d%b%Y:%X"),
    *("%Y%m%dT%H%M%S", "%Y%m%dT%H%M%S%z", "%Y%m%d %H%M%S", "%Y%m%d_%H%M%S", "%Y%m%d-%H%M%S"),
    *("%a %b %d %X %Y", "%a %b %d %X %Z %Y", "%b %d %Y at %X", "%d %b %Y at %X"),
    *("%X %m/%d/%Y", "%X %d/%m/%Y", "%X %d.%m.%Y", "%m/%d/%YT%X", "%d/%m/%YT%X", "%X"),
)
_DIGIT_FORMATS = {
    6: ("%y%m%d",),
    8: ("%Y%m%d", "%y%m%d%H"),
    10: ("%Y%m%d%H",),
    12: ("%Y%m%d%H%M", "%y%m%d%H%M%S"),
    14: ("%Y%m%d%H%M%S",),
}


class Times(NamedTuple):
    seconds: Floats  # of the rows that have a time
    format: str | None = None  # None for timestamps, ISO 8601 and counts since 1970
    rival: str | None = None  # a format that fits as well, with its parts in another order
    guessed: bool = False  # whether they are numbers, and no name says that they are times

    @property
    def has_hours(self) -> bool:
        """The sample of a large log may end within its first hour."""
        written = "%H" in (self.format or "") or not self.has_dates
        return written or bool((self.seconds % 86400 != 0).any())

    @property
    def has_dates(self) -> bool:
        return self.format != "%X"


def find_times(name: str, column: ColumnSample) -> Times | None:
    may_be_iso, named = not column.head or column.shows("-/"), bool(_NAME.search(name))
    if column.is_wordy and not (may_be_iso or named or _has_shape(column)):
        return None
    values = column.numbers()[0]
    values = values[~np.isnan(values)]
    if may_be_iso and len(seconds := _known(column.times())) >= 0.98 * len(values):
        return Times(seconds)
    if written := find_format(column, values, named or bool(_PERIOD_NAME.search(name))):
        return written
    if not named and (np.isfinite(values) & (values >= _FROM)).mean() < 0.98:
        return None
    seconds = _known(column.times(counts=True))
    recent = seconds[_recent(seconds)]
    if len(recent) < 0.98 * len(values):
        return None
    if named:
        return Times(seconds)
    # Ids of ten digits are seldom all this close together.
    close = 600 < np.ptp(recent) < 25 * _YEAR and len(distinct_values(recent)) >= 10
    return Times(seconds, guessed=True) if close and len(seconds) == len(values) else None


def find_format(column: ColumnSample, values: Floats, expected: bool) -> Times | None:
    """By the format that fits all `values`. Less proof is needed if times are `expected`."""
    values = values[~np.isnan(values)]
    if len(values) == 0 or column.holds(pa.types.is_temporal):
        return None
    if np.isinf(values).any():
        return _text_format(column, len(values), expected)
    formats = _DIGIT_FORMATS.get(digits := len(f"{values[0]:.0f}"), ())
    # Ten digits may also count seconds, and any few numbers may look like dates by chance.
    if not formats or (not expected and digits < 8):
        return None
    for each in _fitting(column, formats, len(values)):
        enough = len(distinct_values(values)) >= (1 if expected and digits != 10 else 5)
        if enough and _recent(each.seconds, since=0 if "%Y" in str(each.format) else _FROM).all():
            return each._replace(guessed=not expected)
    return None


def _has_shape(column: ColumnSample) -> bool:
    return any(map(_SHAPE.fullmatch, column.head[:50]))


def _text_format(column: ColumnSample, present: int, expected: bool) -> Times | None:
    if not _has_shape(column) or len(_known(column.times())) == present:
        return None
    found = _fitting(column, _TEXT_FORMATS, present)
    if not found or (not expected and all(map(_VERSION.fullmatch, column.head))):
        return None
    # The days of a log lie close together, and with day and month swapped they do not.
    best = min(found, key=lambda each: float(np.ptp(each.seconds)))
    if not best.has_dates and not expected and min(map(len, column.head)) < len("09:30"):
        return None  # such as the score 3:12
    rivals = (each.format for each in found if _order(each) != _order(best))
    return best._replace(rival=next(rivals, None))


def _order(times: Times) -> list[str]:
    return re.findall("%[dmy]", times.format or "")


def _fitting(column: ColumnSample, formats: tuple[str, ...], present: int) -> list[Times]:
    first = column.first(50)
    filled = int((~np.isnan(first.row_numbers())).sum())
    likely = [each for each in formats if len(_known(first.times(format=each))) >= 0.9 * filled]
    found = [Times(_known(column.times(format=each)), each) for each in likely]
    return [each for each in found if len(each.seconds) == present]


def _known(seconds: Floats) -> Floats:
    return seconds[np.isfinite(seconds)]


def _recent(seconds: Floats, since: float = _FROM) -> np.ndarray:
    return (seconds >= since) & (seconds < _UNTIL)


def looks_like_dates(column: ColumnSample) -> bool:
    cells = column.head[:200]
    if not any(map(_DATE_LIKE.fullmatch, cells[:20])):  # which settles it for nearly every column
        return False
    dates = list(filter(_DATE_LIKE.fullmatch, cells))
    return len(dates) > 0.9 * len(cells) and not all(map(_VERSION.fullmatch, dates))


def falls_in_1970(column: ColumnSample) -> bool:
    """Whether its numbers are too small to count seconds since then."""
    counted = _known(column.times(counts=True))
    return len(counted) > len(_known(column.times())) and bool(np.abs(counted).max() < 1e8)


def is_time(bound: float, format: str) -> bool:
    """Whether `bound`, which divides rows, is a time, and not a number such as 14102900 that is
    compared with the column's own digits."""
    if not re.fullmatch("(%[YymdHMS])+", format):
        return True
    with contextlib.suppress(ValueError):
        if datetime.datetime.strptime(f"{bound:.0f}", format).strftime(format) == f"{bound:.0f}":
            return False
    return _FROM <= bound < _UNTIL
