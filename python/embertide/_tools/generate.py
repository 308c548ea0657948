"""Writes synthetic click logs."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from .. import _core
from .._base.arguments import PathLike, real, seed_value, whole
from .._base.output import drafting
from .._base.progress import Progress
from .._base.scratch import remove_abandoned
from .planted import power_law_ranks, scrambled, true_logits

GROUP_CELLS = 2_500_000
GROUPS_PER_FILE = 16


def generate(
    folder: PathLike,
    rows: int = 1_000_000,
    *,
    fields: int = 26,
    ids: int | Sequence[int] = 10_000,
    dense: int = 13,
    exponent: float = 1.1,
    seed: int = 0,
    signal_seed: int = 0,
    verbose: bool = False,
) -> dict[str, Any]:
    """Writes Parquet with columns `click`, `dense_0`... and `id_0`... to a new or empty folder.

    `ids` is the number of possible ids in each field, or a list with one for each. Data with the
    same `signal_seed` follows the same rule, so another `seed` gives a test set. Returns `rows`,
    `files`, `click_rate`, and the true probabilities' `best_auc` and `best_logloss`.
    """
    rows = whole("rows", rows)
    given = ids if isinstance(ids, Sequence) else [ids] * whole("fields", fields, 0, 10_000)
    sizes = [whole("ids", size, 1, 2**44) for size in given]
    rule = whole("dense", dense, 0, 10_000), real("exponent", exponent, below=10)
    seeds = seed_value(seed), whole("signal_seed", signal_seed, 0)
    folder = os.fspath(folder)
    remove_abandoned(folder)
    if os.path.exists(folder) and (not os.path.isdir(folder) or os.listdir(folder)):
        raise ValueError(f"cannot generate into {folder}: it is not a new or empty folder")
    os.makedirs(folder, exist_ok=True)

    group_rows = GROUP_CELLS // (1 + dense + len(sizes))
    file_starts = range(0, rows, group_rows * GROUPS_PER_FILE)
    schema = _group(0, 1, sizes, *rule, *seeds)[0].schema
    metrics, clicks = _core.Metrics(), 0
    names = [f"part-{number:06}.parquet" for number in range(len(file_starts))]
    with drafting(folder, folder) as drafts, Progress("generating", rows, verbose) as progress:
        for name, first in zip(names, file_starts, strict=True):
            with pq.ParquetWriter(
                os.path.join(drafts, name), schema, use_dictionary=False
            ) as writer:
                for start in range(first, min(rows, first + file_starts.step), group_rows):
                    count = min(group_rows, rows - start)
                    table, logits, labels = _group(start, count, sizes, *rule, *seeds)
                    writer.write_table(table, row_group_size=count)
                    metrics.add(logits, labels)
                    clicks += int(labels.sum())
                    progress.update(start + count)
        # Only now, since some of the files would pass for the whole set.
        for name in names:
            os.rename(os.path.join(drafts, name), os.path.join(folder, name))
    return {
        "rows": rows,
        "files": len(file_starts),
        "click_rate": clicks / rows,
        "best_auc": metrics.values()["auc"],
        "best_logloss": metrics.values()["logloss"],
    }


def _group(
    start: int, rows: int, sizes: list[int], dense: int, exponent: float, seed: int, signal: int
) -> tuple[pa.Table, NDArray[np.float32], NDArray[np.float32]]:
    rng = np.random.default_rng([seed, start])
    numbers = rng.standard_normal((dense, rows), np.float32)
    ids = [scrambled(power_law_ranks(rng, size, exponent, rows), i) for i, size in enumerate(sizes)]
    logits = true_logits(ids, numbers, signal)
    labels = rng.random(rows) < 1 / (1 + np.exp(-logits))
    columns = {
        "click": labels.astype(np.int8),
        **{f"dense_{i}": column for i, column in enumerate(numbers)},
        **{f"id_{i}": column for i, column in enumerate(ids)},
    }
    return pa.table(columns), logits.astype(np.float32), labels.astype(np.float32)
