"""Results are dicts, which a notebook shows as tables."""

from collections.abc import Iterator, Mapping
from typing import Any

from . import markup
from .markup import Grid, shown

METRICS = {
    "auc": "AUC",
    "gauc": "grouped AUC",
    "logloss": "log loss",
    "accuracy": "accuracy",
    "rmse": "RMSE",
    "calibration": "calibration",
    "recall": "recall",
    "ndcg": "NDCG",
}


class _PassesForDict(type):
    """A class of this kind equals `dict`.

    Writers such as PyYAML's and xmlrpc's look a value's exact type up in a table, and would refuse
    a subclass. They may be imported at any time, so registering with each one would not do.
    """

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is dict

    def __hash__(cls) -> int:
        return hash(dict)


class Result(dict[str, Any], metaclass=_PassesForDict):
    def _grids(self) -> Iterator[Grid]:
        """One for each member that holds records, after one for all the others."""
        grids = {name: _records(name, each) for name, each in self.items()}
        yield Grid("", (), [(name, self[name]) for name, grid in grids.items() if not grid])
        yield from filter(None, grids.values())

    def _repr_html_(self) -> str:
        return markup.in_notebook("", self._grids())

    def __reduce__(self) -> tuple[Any, ...]:
        """What is stored is a plain dict."""
        return dict, (dict(self),)


class Evaluation(Result):
    def _grids(self) -> Iterator[Grid]:
        yield Grid("", (), [(name, v) for name, v in self.items() if not isinstance(v, dict)])
        if "labels" in self and "baseline" not in self:
            yield _by_name("", "label", self["labels"])
        yield from evaluation_grids(self)


class Explanation(Result):
    def _grids(self) -> Iterator[Grid]:
        yield importance_grid(self, bars=True)._replace(title=importance_title(self))


def _by_name(title: str, what: str, records: Mapping[Any, Mapping[str, Any]]) -> Grid:
    names = list(dict.fromkeys(name for each in records.values() for name in each))
    rows = [[key, *(each.get(name, "") for name in names)] for key, each in records.items()]
    return Grid(title, [what, *names], rows)


def _records(title: str, value: object) -> Grid | None:
    items = dict(enumerate(value, 1)) if isinstance(value, list) else value
    if isinstance(items, dict) and items and all(isinstance(v, dict) for v in items.values()):
        return _by_name(title, "", items)
    return None


def evaluation_grids(result: Mapping[str, Any]) -> Iterator[Grid]:
    """Those for what was asked beside the metrics."""
    if "baseline" in result:
        headings = ["metric", "model", "baseline", "difference", "95% interval"]
        yield Grid("Against the baseline", headings, list(_compared(result)))
    if "segments" in result:
        yield _segments(result["segments"], [name for name in METRICS if name in result])
    if "columns" in result:
        names = ("missing", "training_missing", "unknown", "training_unknown")
        rows = [
            [column, *(_percent(each[name]) if name in each else "" for name in names)]
            for column, each in result["columns"].items()
        ]
        headings = ["column", "missing", "in training", "unknown ids", "in training"]
        yield Grid("Columns", headings, rows)


def _percent(share: float | None) -> str:
    if share is None:
        return "-"
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def _span(difference: Mapping[str, float]) -> str:
    return f"{shown(difference['low'])} to {shown(difference['high'])}"


def _compared(result: Mapping[str, Any]) -> Iterator[list[object]]:
    parts = result, result["baseline"], result["difference"]
    labels = {"": parts} | {
        f"{name}: ": tuple(each["labels"][name] for each in parts)
        for name in result["difference"].get("labels", ())
    }
    for prefix, (_, other, differences) in labels.items():
        for metric in (name for name in METRICS if name in differences):
            # The model's own mean may be over labels that the baseline lacks.
            gain = differences[metric]["value"]
            figures = [other[metric] + gain, other[metric], gain, _span(differences[metric])]
            yield [prefix + METRICS[metric], *figures]


def _segments(segments: Mapping[str, Any], metrics: list[str]) -> Grid:
    metrics = [name for name in metrics if name != "rmse" or "auc" not in metrics]
    rows = [[value, each["rows"], *map(each.get, metrics)] for value, each in segments.items()]
    headings = ["value", "rows", *(METRICS[name] for name in metrics)]
    if differences := next(iter(segments.values())).get("difference"):
        metric = next(name for name in METRICS if name in differences)
        headings.append(f"{METRICS[metric]} less the baseline's")
        for row, each in zip(rows, segments.values(), strict=True):
            row.append(_span(each["difference"][metric]))
    return Grid("Segments", headings, rows)


def importance_title(result: Mapping[str, Any]) -> str:
    sampled, rows = result["sampled_rows"], result["rows"]
    return f"The rise in loss, from {shown(result['loss'])}, when a column is shuffled over " + (
        f"{sampled:,} of the {rows:,} rows" if sampled < rows else f"all {rows:,} rows"
    )


def importance_grid(result: Mapping[str, Any], bars: bool = False) -> Grid:
    """Of an explanation, or of one of its labels."""
    rises, errors = result["importance"], result["standard_error"]
    top = max([each for each in rises.values() if each > 0], default=1.0)
    rows = [
        [name, rise, errors[name], *[markup.bar(rise / top)] * bars] for name, rise in rises.items()
    ]
    return Grid("", ["column", "rise in loss", "standard error", *[""] * bars], rows)
