"""Each column's shares of missing values and unknown ids, beside those in training."""

import json
from typing import Any

from .. import _core
from .._base.messages import note
from .._data.schema.schema import Schema
from .._dist.group import Group, gathered
from .._graph.parts import fields_of
from .record import record_of
from .unknown_ids import Known, by_table

_READING = ("column", "width", "split", "printed")  # all that settles which values are missing


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


class ColumnShares:
    """The data must be read by `marked(schema)`, so that a census can count the missing numbers."""

    def __init__(self, model: _core.Model | _core.Predictor, job: Group | None) -> None:
        self._definition, self._job = json.loads(model.definition()), job
        self._trained = record_of(model).get("census", {"rows": 0, "features": {}, "tables": {}})
        schema = self._definition["schema"]
        self._sparse = schema["sparse"]
        counted = {each.get("column") for each in self._sparse}
        numbers = {each["column"]: each for each in reversed(schema["dense"])}
        self._numbers = [each for name, each in numbers.items() if name not in counted]

    def marked(self, settings: dict[str, Any]) -> Schema:
        mark = _core.Census.mark
        bounds = {"least": -mark, "most": mark}
        marks = [
            {name: each[name] for name in _READING if name in each}
            | {"name": each["name"], "log": False, "missing": [mark] * each["width"]}
            | {"mean": [0] * each["width"], "std": [1] * each["width"]}
            # A feature that is clipped takes infinities, and so must this.
            | {end: bound for end, bound in bounds.items() if each.get(end) is not None}
            for each in self._numbers
        ]
        return Schema(settings | {"dense": [*settings["dense"], *marks]})

    def result(self, census: _core.Census, known: Known) -> dict[str, dict[str, float | None]]:
        """In the data's order. All of a job's processes call it."""
        parts = [each for each in gathered(self._job, census.take()) if each["rows"][0]]
        counts = {n: [*map(sum, zip(*(each[n] for each in parts), strict=True))] for n in parts[0]}
        rows, marks = counts["rows"][0], iter(counts["marks"])
        found: dict[str, dict[str, float | None]] = {}
        for each in self._numbers:
            gaps = sum(next(marks) for _ in range(each["width"]))
            found[each["column"]] = {
                "missing": gaps / (rows * each["width"]),
                "training_missing": each.get("empty"),
            }
        unknown = self._unknown(known)
        for each, empty in zip(self._sparse, counts["empty"], strict=False):
            shares = {"missing": empty / rows, "training_missing": self._missing_in_training(each)}
            if each["type"] in ("ids", "cross"):
                shares |= unknown.get(each["name"], {})
            name = each.get("column", each["name"])
            found[name] = shares | found.get(name, {})
        if self._sparse and not self._trained["rows"]:
            note(
                "the model has no record of the unknown ids in its training: it is untrained, or "
                "from an earlier release; its shares of missing values are those of its sample"
            )
        places = {name: i for i, name in enumerate(self._definition["schema"]["columns"])}
        return dict(sorted(found.items(), key=lambda item: places.get(item[0], len(places))))

    def _missing_in_training(self, feature: dict[str, Any]) -> float | None:
        if (empty := self._trained["features"].get(feature["name"])) is not None:
            return _share(empty, self._trained["rows"])
        schema = self._definition["schema"]
        alike = [each for each in schema["dense"] if each["column"] == feature.get("column")]
        return next((each["empty"] for each in [feature, *alike] if "empty" in each), None)

    def _unknown(self, known: Known) -> dict[str, dict[str, float | None]]:
        """By feature. A sharded model has only each table's counts."""
        fields, found = fields_of(self._definition), dict[str, dict[str, float | None]]()
        tables = by_table(fields, known)
        for (feature, table), own in zip(fields, known, strict=True):
            ids, with_rows = tables[table] if self._job else own
            seen, new = self._trained["tables"].get(table, (0, 0))
            shares = {
                "unknown": _share(ids - with_rows, ids),
                "training_unknown": _share(new, seen),
            }
            found.setdefault(feature, shares)
        return found
