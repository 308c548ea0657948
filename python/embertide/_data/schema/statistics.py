"""Completes a feature's declaration from the sample, into the settings that the engine reads."""

from typing import Any

import numpy as np
import pyarrow as pa

from ... import _core
from ...features import Buckets, Cross, Ids, Number
from ..formats.leaves import is_text
from ..formats.split import folded, natural_order
from .choices import Feature, kind_of
from .sample import ColumnSample, Floats, Sample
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
    least, most = (None if end is None or np.isinf(end) else float(end) for end in feature.clip)
    found = _core.find_scaling(
        column.numbers(feature.split),
        feature.width,
        None if feature.missing is None else float(feature.missing),
        -np.inf if least is None else least,
        np.inf if most is None else most,
        None if feature.log is None else bool(feature.log),
    )
    return _given(feature, "column", "split", "scale") | {
        **_notation(feature, column),
        "name": feature_name(feature),
        "width": found.width,
        "empty": round(found.empty / (sample.rows * found.width), 4),
        "missing": found.missing,
        "least": least,
        "most": most,
        "log": found.log,
        "mean": found.mean if feature.standardise else [0] * found.width,
        "std": found.deviation if feature.standardise else [1] * found.width,
    }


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
            "empty": round(int(np.count_nonzero(lengths == 0)) / len(lengths), 4),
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
    if column.first(100).survey(split).others:
        return False
    if not (found := column.survey(split)).numbers or found.others or found.fractions:
        return False
    if column.holds(pa.types.is_temporal) or not column.holds(is_text):
        return True
    values, spellings = column.numbers(split)[0], column.keys(split)[0]
    known = values[~np.isnan(values)]
    if len(spellings) == len(values):
        spellings = spellings[~np.isnan(values)]
    truths = known.min() >= 0 and known.max() <= 1 and any(map(str.isalpha, column.head[:200]))
    if truths or count_distinct(spellings) == column.count_keys(split, True):
        return True
    # R and NumPy write one id as 100000 in one place and as 1e+05 in another.
    return any("e+" in cell.lower() for cell in column.head)
