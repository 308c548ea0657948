"""Writes synthetic click logs."""

import os
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from .. import _core
from .._base.arguments import LARGEST_SEED, PathLike
from .._base.options import Path, Real, Whole, Wholes, checked
from .._base.output import drafting
from .._base.progress import Progress
from .._base.results import Result
from .._base.scratch import remove_abandoned
from .planted import power_law_ranks, scrambled, true_logits

GROUP_CELLS = 2_500_000
GROUPS_PER_FILE = 16


class _Sizes(Wholes):
    """One for every field, or a list."""

    def parse(self, text: str) -> Any:
        sizes = super().parse(text)
        return sizes[0] if len(sizes) == 1 else sizes

    def check(self, name: str, value: Any) -> Any:
        return (Wholes if isinstance(value, Sequence) else Whole).check(self, name, value)


@checked()
def generate(
    folder: Annotated[PathLike, Path("a new or empty folder", "DIR", name="out")],
    rows: Annotated[int, Whole("rows to write")] = 1_000_000,
    *,
    fields: Annotated[int, Whole("id columns", least=0, most=10_000)] = 26,
    ids: Annotated[
        int | Sequence[int], _Sizes("possible ids in every field, or in each", "N[,N]", most=2**44)
    ] = 10_000,
    dense: Annotated[int, Whole("columns of numbers", least=0, most=10_000)] = 13,
    exponent: Annotated[float, Real("the exponent of the ids' power law", below=10)] = 1.1,
    seed: Annotated[
        int, Whole("the seed of the rows; another gives a test set", least=0, most=LARGEST_SEED)
    ] = 0,
    signal_seed: Annotated[int, Whole("the seed of the rule that decides the clicks", least=0)] = 0,
    verbose: bool = False,
) -> dict[str, Any]:
    """Writes Parquet with columns `click`, `dense_0`... and `id_0`... to a new or empty folder.

    `ids` is the number of possible ids in each field, or a list with one for each. Data with the
    same `signal_seed` follows the same rule, so another `seed` gives a test set. Returns `rows`,
    `files`, `click_rate`, and the true probabilities' `best_auc` and `best_logloss`.
    """
    sizes = list(ids) if isinstance(ids, Sequence) else [ids] * fields
    rule = dense, exponent, seed, signal_seed
    folder = os.fspath(folder)
    remove_abandoned(folder)
    if os.path.exists(folder) and (not os.path.isdir(folder) or os.listdir(folder)):
        raise ValueError(f"cannot generate into {folder}: it is not a new or empty folder")
    os.makedirs(folder, exist_ok=True)

    group_rows = GROUP_CELLS // (1 + dense + len(sizes))
    file_starts = range(0, rows, group_rows * GROUPS_PER_FILE)
    schema = _group(0, 1, sizes, *rule)[0].schema
    metrics, clicks = _core.Metrics(), 0
    names = [f"part-{number:06}.parquet" for number in range(len(file_starts))]
    with drafting(folder, folder) as drafts, Progress("generating", rows, verbose) as progress:
        for name, first in zip(names, file_starts, strict=True):
            with pq.ParquetWriter(
                os.path.join(drafts, name), schema, use_dictionary=False
            ) as writer:
                for start in range(first, min(rows, first + file_starts.step), group_rows):
                    count = min(group_rows, rows - start)
                    table, logits, labels = _group(start, count, sizes, *rule)
                    writer.write_table(table, row_group_size=count)
                    metrics.add(logits, labels)
                    clicks += int(labels.sum())
                    progress.update(start + count)
        # Only now, since some of the files would pass for the whole set.
        for name in names:
            os.rename(os.path.join(drafts, name), os.path.join(folder, name))
    return Result(
        rows=rows,
        files=len(file_starts),
        click_rate=clicks / rows,
        best_auc=metrics.values()["auc"],
        best_logloss=metrics.values()["logloss"],
    )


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
