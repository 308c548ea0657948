"""Completes a feature's declaration from the sample, into the settings that the engine reads."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...features import Buckets, Cross, Ids, Number
from ..formats.leaves import is_text
from ..formats.split import folded, natural_order
from .choices import Feature, kind_of
from .counts import Floats, skewness
from .sample import ColumnSample, Sample
from .tally import count_distinct, distinct_values

_SUFFIXES = {"buckets": ".bucket", "hour": ".hour", "weekday": ".weekday"}


def feature_name(feature: Feature) -> str:
    if isinstance(feature, Cross):
        return feature.name or "*".join(feature.features)
    return feature.name or feature.column + _SUFFIXES.get(kind_of(feature), "")


def _given(feature: Feature, *names: str) -> dict[str, Any]:
    """NumPy's numbers become Python's, which JSON takes."""
    values = {name: getattr(feature, name, None) for name in names}
    return {name: np.asarray(v).tolist() for name, v in values.items() if v is not None}


def _notation(feature: Number | Ids, column: ColumnSample) -> dict[str, Any]:
    return {"printed": True} if feature.split and column.printed else {}


def in_32_bits(values: Floats) -> Floats:
    """As the engine has them, with NaN for what it would refuse."""
    with np.errstate(over="ignore", invalid="ignore"):
        rounded = values.astype(np.float32).astype(np.float64)
    return np.where(np.isfinite(rounded), rounded, np.nan)


def dense_settings(feature: Number, sample: Sample) -> dict[str, Any]:
    column = sample.columns[feature.column]
    values, lengths = column.numbers(feature.split)
    width = feature.width or int(np.bincount(lengths, minlength=2)[1:].argmax()) + 1
    whole = lengths == width
    if np.count_nonzero(whole) < np.count_nonzero(lengths):
        values = values[np.repeat(whole, lengths)]
    matrix = np.full((len(lengths), width), np.nan)
    matrix[np.flatnonzero(whole)] = in_32_bits(values).reshape(-1, width)
    least, most = (None if end is None or np.isinf(end) else float(end) for end in feature.clip)

    missing = [
        _usual_value(each) if feature.missing is None else feature.missing for each in matrix.T
    ]
    filled = np.where(np.isnan(matrix), missing, matrix)
    filled = filled.clip(-np.inf if least is None else least, np.inf if most is None else most)
    logged = np.copysign(np.log1p(np.abs(filled)), filled)
    log = feature.log
    if log is None:
        log = width == 1 and abs(skewness(filled)) > max(1.0, 1.2 * abs(skewness(logged)))
    mean, std = (
        _moments(logged if log else filled) if feature.standardise else ([0] * width, [1] * width)
    )
    return _given(feature, "column", "split", "scale") | {
        **_notation(feature, column),
        "name": feature_name(feature),
        "width": width,
        "empty": _share(np.isnan(matrix)),
        "missing": list(map(float, missing)),
        "least": least,
        "most": most,
        "log": bool(log),
        "mean": mean,
        "std": std,
    }


def _share(marked: NDArray[np.bool_]) -> float:
    return round(int(np.count_nonzero(marked)) / marked.size, 4)


def _usual_value(values: Floats) -> float:
    """Counts that are missing were most often never incremented."""
    values = values[~np.isnan(values)]
    return 0.0 if (values == np.floor(values)).all() else float(np.median(values))


def _moments(matrix: Floats) -> tuple[list[float], list[float]]:
    mean, std = matrix.mean(axis=0), matrix.std(axis=0)
    constant = std <= np.maximum(1e-6 * np.abs(mean), 1e-30)  # in the sample, if not later
    std = np.where(constant, np.maximum(np.abs(mean), 1.0), std)
    # Rounding hides the order of summation, which differs between machines.
    return mean.astype(np.float32).tolist(), std.astype(np.float32).tolist()


def sparse_settings(feature: Feature, sample: Sample) -> dict[str, Any]:
    """For a cross, all but its parts and their length."""
    settings = {"name": feature_name(feature), "type": kind_of(feature), "length": 1}
    settings |= _given(feature, "column", "table", "dim", "pool", "hash_size", "split", "weights")
    settings |= _given(feature, "format")
    if isinstance(feature, Buckets):
        settings["bounds"] = _bounds(feature, sample.columns[feature.column])
    if isinstance(feature, Ids):
        column = sample.columns[feature.column]
        settings |= _given(feature, "max_length", "keep", *["offset"] * bool(feature.offset))
        settings["by_value"] = _are_values(column, feature.split)
        settings |= _notation(feature, column) | {"exponents": settings["by_value"]}
        if settings["by_value"] and column.has_exponent():
            settings["exponents_seen"] = True  # which makes a saved model need format version 2
        lengths = column.keys(feature.split, bool(settings["by_value"]))[1]
        settings |= {
            "empty": _share(lengths == 0),
            "is_list": bool(lengths.max() > 1),
            "distinct": column.count_keys(feature.split, bool(settings["by_value"])),
            "length": max(round(float(lengths.clip(0, feature.max_length).mean())), 1),
        }
    return settings


def note_resemblances(sparse: list[dict[str, Any]], sample: Sample) -> None:
    """Names, for each list of ids, the single id whose keys are most like its own."""
    ids = [each for each in sparse if each["type"] == "ids" and "hash_size" not in each]
    if not any(each["is_list"] for each in ids):
        return
    keys = {
        each["name"]: distinct_values(
            sample.columns[each["column"]].keys(each.get("split"), each["by_value"])[0]
        )
        for each in ids
    }

    def likeness(history: str, target: str) -> float:
        shared = len(np.intersect1d(keys[history], keys[target], assume_unique=True))
        named = folded(target).removesuffix("id").strip("_") in folded(history)
        return (
            shared / max(len(keys[history]) + len(keys[target]) - shared, 1) * (4 if named else 1)
        )

    singles = sorted((each["name"] for each in ids if not each["is_list"]), key=natural_order)
    for each in ids:
        if each["is_list"] and singles:
            score, _, best = max(
                (likeness(each["name"], name), -i, name) for i, name in enumerate(singles)
            )
            each.update({"resembles": best} if score > 0 else {})


def _bounds(feature: Buckets, column: ColumnSample) -> list[float]:
    if feature.quantiles is None:
        return list(feature.bounds or ())
    values = in_32_bits(column.row_numbers())
    values = np.sort(values[~np.isnan(values)])
    if len(values) == 0:
        raise ValueError(f"column {feature.column!r} has no numbers to take quantiles of")
    places = np.arange(1, feature.quantiles) * len(values) // feature.quantiles
    return list(map(float, distinct_values(values[places])))


def _are_values(column: ColumnSample, split: str | None) -> bool:
    """Whether the ids are whole numbers or truth values, and no spelling tells two apart."""
    if np.isinf(column.first(100).numbers(split)[0]).any():
        return False
    values = column.numbers(split)[0]
    known = values[~np.isnan(values)]
    if len(known) == 0 or np.isinf(known).any() or (known != np.floor(known)).any():
        return False
    if column.holds(pa.types.is_temporal) or not column.holds(is_text):
        return True
    spellings = column.keys(split)[0]
    if len(spellings) == len(values):
        spellings = spellings[~np.isnan(values)]
    truths = known.min() >= 0 and known.max() <= 1 and any(map(str.isalpha, column.head[:200]))
    if truths or count_distinct(spellings) == column.count_keys(split, True):
        return True
    # R and NumPy write one id as 100000 in one place and as 1e+05 in another.
    return any("e+" in cell.lower() for cell in column.head)
