"""Finds what would give a model that looks fine and is useless."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._base.face import inner
from ..._base.messages import listed
from ..._data.formats.split import folded
from ..._data.reading.data import Data
from ..._data.schema.schema import Schema
from ..._data.schema.tasks import task_of
from ..._dist.group import Group, gathered

Floats = NDArray[np.float64]

SURE_ROWS = 50  # so many are not absent by chance
FAR = 100  # in standard deviations


def new_columns(schema: Schema, data: Data, in_use: list[str | None]) -> Iterator[str]:
    """`in_use` are columns that the run reads for other ends than learning."""
    known = {
        folded(name) for name in (*inner(schema).columns, *data.choices.ignored, *in_use) if name
    }
    found = {name: None for split in data.splits(schema) for name in split.columns}
    if new := [name for name in found if folded(name) not in known]:
        yield (
            f"not learned, since the model was made without them: {listed(new)}; "
            "to add them, name them with --dense or --sparse beside --init-from, "
            "or give them to --ignore"
        )


def label_mistakes(
    schema: Schema, tally: Floats, group: Group | None, shuffled: bool
) -> Iterator[str]:
    """`tally` is the engine's, of one epoch. It is collective."""
    labels = inner(schema).labels
    if inner(schema).of_events:
        return
    every = np.array(gathered(group, tally.tolist()) if group else [tally])
    every = every.reshape(len(every), -1, len(labels), 5)
    parts = [every[..., :3].sum(0), every[..., 3:4].min(0), every[..., 4:].max(0)]
    stretches = np.concatenate(parts, -1)
    stretches = stretches[stretches[:, 0, 0] > 0]
    if not len(stretches):
        yield f"nothing was learned: the weight {schema.weight!r} is 0 in every row"
    elif not any(label["loss_weight"] for label in labels):
        yield "nothing was learned: every label has a loss_weight of 0"
    else:
        for place, label in enumerate(labels):
            yield from _mistakes(label, stretches[:, place], shuffled, schema.weight)


def _mistakes(
    label: dict[str, Any], stretches: Floats, shuffled: bool, weight: str | None
) -> Iterator[str]:
    rows, sums, squares, least, most = stretches.T
    name, origin = label["name"], label.get("mean", 0)
    if least.min() == most.max():
        task, value = task_of(label), least[0] + origin
        yield (
            f"label {name!r} is {task.shown(value)} in every row that was trained on"
            f"{' with a weight above 0' * bool(weight)}, so nothing tells rows apart; "
            f"{task.advice(value)}"
        )
        return
    if _is_ordered(rows, sums, squares, least, most):
        way = "raise --shuffle-window" if shuffled else "give --shuffle"
        yield (
            f"the rows were trained in order of label {name!r}, so the scores lean to the last "
            f"ones; the data seems sorted by it: shuffle the rows across its files, or {way}"
        )
    distance = squares.sum() / rows.sum()  # squared, from the model's mean
    variance = distance - (sums.sum() / rows.sum()) ** 2
    if "std" in label and (
        distance > (label["std"] * FAR) ** 2 or variance < (label["std"] / FAR) ** 2
    ):
        yield (
            f"label {name!r} is on another scale than the model was made for, a mean of "
            f"{origin:.3g} and a deviation of {label['std']:.3g}; make a new model from rows "
            "like these, in random order"
        )


def _is_ordered(rows: Floats, sums: Floats, squares: Floats, least: Floats, most: Floats) -> bool:
    """Drift moves the label's mean. Only sorting settles a row's label by its place."""
    total = rows.sum()
    mean = sums.sum() / total
    variance = squares.sum() / total - mean**2
    if total < 2 * SURE_ROWS or variance <= 0:
        return False
    explained = (rows * (sums / rows - mean) ** 2).sum() / total / variance
    if explained > 0.5 + len(rows) / total:
        return True
    # A skewed or rare label shows by values that the last rows, or many of the first, lack.
    lowest, highest = least.min(), most.max()
    for way, least_rows in [(1, total / 10), (-1, 0)]:
        count = np.cumsum(rows[::way])
        low, high = np.minimum.accumulate(least[::way]), np.maximum.accumulate(most[::way])
        # Two lower bounds for the share of all rows that lie outside [low, high].
        gap = np.maximum(np.maximum(low - mean, mean - high), 0)
        reach = np.maximum((lowest - low) * (lowest - high), (highest - low) * (highest - high))
        spread = (variance + (mean - low) * (mean - high)) / np.where(reach > 0, reach, np.inf)
        outside = np.maximum(gap**2 / (variance + gap**2), spread)
        if ((count * outside >= SURE_ROWS) & (count >= least_rows)).any():
            return True
    return False
