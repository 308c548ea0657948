"""Builds a schema from the user's choices and a sample of the data."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .roles import infer_role
from .sample import ColumnSample, take_sample
from .schema import ROLES, Schema
from .selection import Columns, select, terms
from .source import Source
from .split import Expected, plain_type


class Choices:
    """The roles that the user gave, checked against the first file."""

    def __init__(
        self, source: Source, label: Columns, dense: Columns, sparse: Columns, ignore: Columns
    ) -> None:
        given = dict(zip(ROLES, (label, dense, sparse, ignore), strict=True))
        self.expected = Expected(tuple(term for role in given.values() for term in terms(role)))
        self.first = source.split(0, self.expected)
        self.labels = tuple(select(label, self.first.types.names, self.first.name))
        self.roles: dict[str, str] = {}
        for role, columns in given.items():
            for name in select(columns, self.first.types.names, self.first.name):
                # A glob or a range may cover the label without meaning it.
                if name in self.labels and role != "labels" and name not in terms(columns):
                    continue
                if self.roles.setdefault(name, role) != role:
                    first = self.roles[name].removesuffix("s")
                    raise ValueError(f"column {name!r} is listed as both {first} and {role}")


def infer_schema(source: Source, choices: Choices) -> Schema:
    types = choices.first.types
    decided = {name: (role, "as given") for name, role in choices.roles.items()}
    for field in types:
        if plain_type(field.type) is None and field.name not in decided:
            decided[field.name] = "ignored", f"type {field.type} cannot be a feature"
    read = [name for name in types.names if decided.get(name, ("", ""))[0] != "ignored"]
    samples, rows = take_sample(source, read, choices.expected)
    labels = samples[choices.labels[0]].numbers() if choices.labels else None

    settings: dict[str, Any] = {"columns": types.names, **{role: [] for role in ROLES}}
    for name in dict.fromkeys([*choices.labels, *types.names]):
        role, reason = decided.get(name) or infer_role(name, samples[name], labels)
        column: dict[str, Any] = {"name": name, "reason": reason}
        if role == "dense":
            column |= _dense_statistics(samples[name].numbers())
        elif role == "sparse":
            column |= _id_statistics(samples[name], rows)
        settings[role].append(column)
    return Schema(settings | {"sampled_rows": rows})


def _skewness(values: NDArray[np.float64]) -> float:
    spread = values.std()
    return abs(float((((values - values.mean()) / spread) ** 3).mean())) if spread > 0 else 0.0


def _dense_statistics(numbers: NDArray[np.float64]) -> dict[str, Any]:
    values = numbers[np.abs(numbers) <= np.finfo(np.float32).max]
    absent = len(numbers) - len(values)
    # Counts that are missing were most often never incremented.
    counts = (values == np.floor(values)).all()
    missing = 0.0 if counts else float(np.median(values))
    filled = np.concatenate([values, np.full(absent, missing)])
    logged = np.copysign(np.log1p(np.abs(filled)), filled)
    log = _skewness(filled) > max(1.0, 1.2 * _skewness(logged))
    final = logged if log else filled
    mean, std = float(final.mean()), float(final.std())
    if std <= max(1e-6 * abs(mean), 1e-30):  # constant in the sample, if not later
        std = max(abs(mean), 1.0)
    # Rounding hides the order of summation, which differs between machines.
    return {
        "empty": round(absent / len(numbers), 4),
        "missing": missing,
        "log": log,
        "mean": float(np.float32(mean)),
        "std": float(np.float32(std)),
    }


def _id_statistics(sample: ColumnSample, rows: int) -> dict[str, Any]:
    try:
        keys, empty = sample.keys()
    except ValueError:
        return {}  # reading reports the bad id, with its file and row
    return {"empty": round(empty / rows, 4), "distinct": len(np.unique(keys))}
