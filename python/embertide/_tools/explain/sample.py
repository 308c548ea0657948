"""Rows drawn evenly from all of the data, in one pass and in bounded memory."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from ... import _core

SLACK = 1.25  # how far the rows that are held may outgrow the sample


def draw(
    batches: Iterable[_core.Batch], schema: str, size: int, random: np.random.Generator
) -> tuple[_core.Batch, int]:
    """The rows that draw the lowest lots, in their own order, and how many rows there were."""
    held, lots, bar, rows = _core.Batch.empty(schema), list[NDArray[np.float64]](), 1.0, 0
    for batch in batches:
        drawn, rows = random.random(batch.rows), rows + batch.rows
        if len(chosen := np.flatnonzero(drawn < bar)):
            _core.append_rows(held, batch, chosen.astype(np.uint32))
            lots.append(drawn[chosen])
        if held.rows > size * SLACK:
            held, lots = _lowest(held, lots, schema, size)
            bar = lots[0].max()
    return _lowest(held, lots, schema, size)[0] if held.rows > size else held, rows


def _lowest(
    held: _core.Batch, lots: list[NDArray[np.float64]], schema: str, size: int
) -> tuple[_core.Batch, list[NDArray[np.float64]]]:
    every, kept = np.concatenate(lots), _core.Batch.empty(schema)
    chosen = np.sort(np.argpartition(every, size)[:size])
    _core.append_rows(kept, held, chosen.astype(np.uint32))
    return kept, [every[chosen]]
