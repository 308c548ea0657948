"""The workloads of the model zoo, and their data."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from embertide._tools.planted import power_law_ranks, scrambled
from workloads import DENSE, DIM, LARGE


@dataclass(frozen=True)
class Field:
    size: int
    dim: int = DIM
    longest: int = 0  # a list has from 1 to this many ids; 0 for a single id
    shares: int | None = None  # the field whose table it reads


@dataclass(frozen=True)
class ZooWorkload:
    steps: int  # in a round
    target: float = 1.3
    batch: int = 4096
    fields: tuple[Field, ...] = field(default=tuple(map(Field, LARGE)))
    dense: int = DENSE
    labels: int = 1


# The sizes and widths of HybridBackend's Taobao example. The lists' lengths are ours.
_TAOBAO = (
    *(Field(2, 4), Field(846_811, 36), Field(423_436, 36), Field(255_875, 24)),
    *(Field(6769, 12), Field(99_815, 24), Field(1_141_729, 36)),
    *(Field(size, 4) for size in (98, 14, 2, 8, 4, 4, 3, 5)),
    *[Field(6769, 12, 20)] * 4,
    *[Field(99_815, 24, 20)] * 4,
)
ZOO = {
    "lr": ZooWorkload(100, 5),
    "fm": ZooWorkload(60, 5),
    "wide_deep": ZooWorkload(25),
    "deepfm": ZooWorkload(25),
    "dcn_v2": ZooWorkload(15),
    "dlrm": ZooWorkload(25),
    "din": ZooWorkload(
        25, batch=1024, fields=(*map(Field, LARGE), Field(LARGE[0], longest=50, shares=0))
    ),
    "shared_bottom": ZooWorkload(25, labels=2),
    "mmoe": ZooWorkload(20, labels=2),
    "ple": ZooWorkload(15, labels=2),
    "xdeepfm": ZooWorkload(3),
    "autoint": ZooWorkload(3),
    "final_mlp": ZooWorkload(15),
    "taobao": ZooWorkload(3, batch=16_000, fields=_TAOBAO, dense=1),
}


def write_zoo_round(workload: ZooWorkload, folder: Path, number: int) -> Path:
    """Parquet with scrambled ids, and beside it the same rows with each id's place in its table."""
    rng = np.random.default_rng(number)
    rows = workload.batch * workload.steps
    arrays = {
        "labels": (rng.random((rows, workload.labels)) < 0.25).astype(np.float32),
        "dense": rng.standard_normal((rows, workload.dense), np.float32),
    }
    columns = {f"label_{i}": each for i, each in enumerate(arrays["labels"].T)}
    columns |= {f"dense_{i}": each for i, each in enumerate(arrays["dense"].T)}
    for i, each in enumerate(workload.fields):
        lengths = rng.integers(1, max(each.longest, 1) + 1, rows)
        offsets = arrays[f"offsets_{i}"] = np.concatenate([[0], np.cumsum(lengths)])
        ranks = power_law_ranks(rng, each.size, 1.1, offsets[-1])
        arrays[f"ids_{i}"] = ranks.astype(np.int64)
        ids = scrambled(ranks, i if each.shares is None else each.shares)
        columns[f"id_{i}"] = pa.LargeListArray.from_arrays(offsets, ids) if each.longest else ids
    path = folder / "round.parquet"
    pq.write_table(pa.table(columns), path, use_dictionary=False)
    np.savez(path.with_suffix(".npz"), **arrays)
    return path
