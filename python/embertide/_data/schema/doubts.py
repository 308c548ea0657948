"""Tells the user of features that may not be what was meant, however they were chosen."""

import functools
import re

import numpy as np
import pyarrow as pa

from ... import _core
from ..._base.messages import Notes, listed
from ...features import Buckets, Hour, Ids, Number, Weekday
from .choices import Feature
from .roles import Role
from .sample import ColumnSample, Floats, Sample

_EXPONENT = re.compile(r"(?<![\w.])\d[.,](\d+)([eE])\+?(\d\d?)(?![\w.])")
_LONG_FLOAT = re.compile(r"-?\d{17,}\.0+")


def tell_roles(roles: dict[str, Role], note: Notes) -> None:
    doubts: dict[tuple[str, str, str], list[str]] = {}
    for name, role in roles.items():
        if role.doubtful:
            timed = any(isinstance(each, Hour | Weekday) for each in role.features)
            what = "left out" if role.left_out else "read as times" if timed else "read as ids"
            doubts.setdefault((what, role.reason, role.remedy), []).append(name)
    for (what, reason, remedy), names in doubts.items():
        note(f"{what}: {listed(names)} ({reason}){remedy and '; '}{remedy}")


def tell_rounded_ids(features: list[Feature], sample: Sample, note: Notes) -> None:
    for feature in features:
        if isinstance(feature, Ids) and (sign := _rounding(sample.columns[feature.column])):
            note(
                f"column {feature.column!r} holds ids {sign}, so different ids may have become "
                "one; write them in full, as text or integers, or give --dense if they are amounts"
            )


def _rounding(column: ColumnSample) -> str | None:
    """What shows that the ids were floats too short to hold them."""
    if column.holds(pa.types.is_float32) and (np.abs(column.numbers()[0]) > 2**24).any():
        return "above 2^24 in 32-bit floats"
    if not column.shows(".,"):
        return None
    marked = [cell for cell in column.head if "." in cell or "," in cell]
    if long := next(filter(_LONG_FLOAT.fullmatch, marked), None):
        return f"that were floats above 2^53, such as {long}"
    found = [each for cell in marked for each in _EXPONENT.finditer(cell)]
    short = [each for each in found if len(each[1]) < int(each[3])]
    # Java drops only zeros, from one id in ten. R writes 1.2e+07 for the few ids that are round.
    exact = all(each[2] == "e" and len(each[1]) < 4 for each in short)
    if len(short) > len(found) / 2 and (not exact or len(short) > len(column.head) / 20):
        return f"that were rounded, such as {short[0][0]}"
    return None


def tell_leaks(
    features: list[Feature], targets: dict[str, Floats], sample: Sample, note: Notes
) -> None:
    read = {
        (each.column, getattr(each, "split", None), not isinstance(each, Number | Buckets)): None
        for each in features
        if isinstance(each, Number | Ids | Buckets | Hour | Weekday)
    }
    for label, values in targets.items():
        told = set(targets)
        leaks = sample.each(functools.partial(_leak, _core.LeakFinder(values), sample), read)
        for (name, _, _), how in zip(read, leaks, strict=True):
            if how and name not in told:
                told.add(name)
                note(
                    f"column {name!r} may leak label {label!r}: in the sample {how}; "
                    "if it is known only afterwards, leave it out with --ignore"
                )


def _leak(
    finder: _core.LeakFinder, sample: Sample, read: tuple[str, str | None, bool]
) -> str | None:
    name, split, ids = read
    if ids:
        return finder.leak_in_keys(sample.columns[name].keys(split))
    return finder.leak_in_numbers(sample.columns[name].numbers(split))
