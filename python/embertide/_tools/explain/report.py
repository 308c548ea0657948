"""An explanation as one HTML page."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..._base.markup import Grid, figure, table, text
from ..._base.results import METRICS, importance_grid, importance_title
from ..report_page import write_page
from . import curves
from .chart import chart
from .curves import Points, Scored

MOST_COLUMNS = 40  # before the rest are folded away
_STYLE = """
h1, h2, figcaption { overflow-wrap: anywhere }
h1 { font-size: 1.5em }
h3 { font-size: 1em; margin: 1em 0 .2em }
th { color: #888 }
td > div { min-width: 0 !important }
section { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(360px, 100%), 1fr)) }
figure { margin: 0 }
figcaption { font-size: 13px; padding: 0 1em }
figcaption span { display: inline-block; margin-right: 1em }
figcaption i { display: inline-block; width: 10px; height: 10px; margin-right: 5px }
.grid { stroke: #8883 }
"""
_CALIBRATED = {
    "binary": ("mean score", "share of positives"),
    "multiclass": ("probability of the likeliest class", "share that is right"),
}


def write(
    folder: str, result: Mapping[str, Any], scored: Sequence[Scored], learned: dict[str, Points]
) -> str:
    return write_page(folder, "explanation", _STYLE, _page(result, scored, learned))


def _page(
    result: Mapping[str, Any], scored: Sequence[Scored], learned: dict[str, Points]
) -> Iterator[str]:
    names, metrics = [each.label["name"] for each in scored], result["metrics"]
    yield f"<h1>How the model predicts {text(names)}</h1>"
    if len(names) == 1:
        yield _metrics(metrics)
    yield f"<h2>Importance</h2><p>{importance_title(result)}.</p>"
    yield _importance(result)
    for name, each in zip(names, scored, strict=True):
        if len(names) > 1:
            yield f"<h2>Label {text(name)}</h2>{_metrics(metrics['labels'][name])}"
        yield f"<section>{''.join(_label_charts(each))}</section>"
        if len(names) > 1:
            own = _importance(result["labels"][name])
            yield f"<details><summary>Importance for this label alone</summary>{own}</details>"
    yield "<h2>Learning curve</h2>"
    if "loss" in learned:
        yield f"<section>{''.join(_learning_charts(learned, len(names) == 1))}</section>"
    else:
        yield "<p>The model has no record of its training.</p>"


def _metrics(values: Mapping[str, Any]) -> str:
    names = [name for name in METRICS if name in values]
    return table(Grid("", [METRICS[name] for name in names], [[values[name] for name in names]]))


def _importance(result: Mapping[str, Any]) -> str:
    grid = importance_grid(result, bars=True)
    first, rest = (
        table(grid._replace(rows=each))
        for each in (grid.rows[:MOST_COLUMNS], grid.rows[MOST_COLUMNS:])
    )
    more = len(grid.rows) - MOST_COLUMNS
    return first + f"<details><summary>{more:,} more columns</summary>{rest}</details>" * (more > 0)


def _label_charts(scored: Scored) -> Iterator[str]:
    axes = _CALIBRATED.get(scored.label["task"], ("mean score", "mean label"))
    yield chart("Calibration", {"": curves.calibration(scored)}, *axes, diagonal=True)
    if found := curves.rocs(scored):
        lines = {f"{name}: AUC {figure(area)}": points for name, (points, area) in found.items()}
        title = "ROC" + ", of each class against the others" * ("classes" in scored.label)
        yield chart(title, lines, "false positive rate", "true positive rate", diagonal=True)
    elif scored.label["task"] != "regression":
        yield "<figure><h3>ROC</h3><p>There is none, since all rows are of one class.</p></figure>"


def _learning_charts(learned: dict[str, Points], one_label: bool) -> Iterator[str]:
    """With one label, an evaluation's log loss or squared error is of the loss's own kind."""
    lines = {"training": learned["loss"]}
    if one_label and "logloss" in learned:
        lines["evaluation"] = learned["logloss"]
    elif one_label and "rmse" in learned:
        lines["evaluation"] = learned["rmse"] ** [1, 2]
    yield chart("Loss in the last run", lines, "step", "loss")
    if name := next((each for each in ("auc", "accuracy", "rmse") if each in learned), None):
        yield chart("Its evaluations", {"": learned[name]}, "step", METRICS[name])
