"""The workloads, and the data that both sides of a comparison train on."""

import itertools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import embertide as et
from embertide._tools.planted import scrambled

DIM = 16
DENSE = 13
# The vocabulary sizes in HugeCTR's Embedding Training Cache tutorial.
SLOTS = (
    *(12988, 7129, 8720, 5820, 15196, 4, 4914, 1020, 30, 14274, 10220, 15088, 10),
    *(1518, 3672, 48, 4, 820, 15, 12817, 13908, 13447, 9447, 5867, 45, 33),
)


@dataclass(frozen=True)
class Workload:
    sizes: tuple[int, ...]
    exponent: float
    batch: int
    steps: int  # in a round
    hidden: tuple[int, ...] = ()  # none: the table alone
    cross_layers: int = 0
    dropout: float = 0.0

    def operations(self) -> int:
        """A step's gradient sums and matrix products, where a multiply-add counts as two."""
        embedded = len(self.sizes) * DIM
        if not self.hidden:
            return self.batch * embedded
        width = embedded + DENSE
        weights = sum(a * b for a, b in itertools.pairwise((width, *self.hidden, 1)))
        weights += width * (self.cross_layers + 1) if self.cross_layers else 0
        # Forward, and backward to weights and to inputs, of which the dense ones need no gradient.
        return self.batch * (embedded + 2 * (3 * weights - DENSE * self.hidden[0]))


LARGE = tuple(40 * size for size in SLOTS)
WORKLOADS = {
    "table": Workload(LARGE, 1.1, 4096, 60),
    "mlp": Workload(LARGE, 1.1, 4096, 60, (256, 128)),
    "dcn": Workload(SLOTS, 1.3, 1024, 40, (1024, 1024), cross_layers=6, dropout=0.5),
    "wide": Workload((5000,) * 400, 1.1, 1024, 40, (64,)),
}
# The same networks over 63 million rows. Their targets are in spill.py.
HUGE = tuple(400 * size for size in SLOTS)
SPILL = {
    "mlp": Workload(HUGE, 1.1, 4096, 80, (256, 128)),
    "dcn": Workload(HUGE, 1.1, 1024, 80, (1024, 1024), cross_layers=6, dropout=0.5),
    "table": Workload(HUGE, 1.1, 4096, 20),
}


def fill(table: et.Table, field: int, size: int) -> None:
    """Makes every row of a field, in an order that leaves hot rows far apart on disk."""
    stride = 2_654_435_761  # a prime
    for start in range(0, size, 100_000):
        places = np.arange(start, min(size, start + 100_000), dtype=np.uint64)
        table.lookup(scrambled(places * np.uint64(stride) % np.uint64(size), field))


def write_round(workload: Workload, folder: Path, number: int) -> Path:
    """Every round has rows of its own, so no side gains from seeing a batch again."""
    path = folder / f"round-{number}"
    rows = workload.batch * workload.steps
    et.generate(
        path, rows, ids=workload.sizes, dense=DENSE, exponent=workload.exponent, seed=number
    )
    return path


def read_round(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Labels, dense values and ids, as matrices."""
    table = pq.read_table(path)

    def matrix(prefix: str) -> np.ndarray:
        names = [name for name in table.column_names if name.startswith(prefix)]
        return np.stack([table[name].to_numpy() for name in names], axis=1)

    return matrix("click").astype(np.float32), matrix("dense_"), matrix("id_")


class Vocabularies:
    """The pass over all ids that a table of fixed size needs. It is not timed."""

    def __init__(self, workload: Workload) -> None:
        ranks = (np.arange(size, dtype=np.uint64) for size in workload.sizes)
        self.ids = [np.sort(scrambled(each, i)) for i, each in enumerate(ranks)]
        self.firsts = np.cumsum([0, *workload.sizes[:-1]])  # of each field, in one packed table

    def places(self, ids: np.ndarray) -> np.ndarray:
        columns = zip(self.ids, ids.T, strict=True)
        return np.stack([np.searchsorted(known, column) for known, column in columns], 1)


def new_model(workload: Workload, schema: et.Schema, **options: object) -> et.Model:
    options |= {"dropout": workload.dropout}
    if workload.cross_layers:
        options |= {"cross_layers": workload.cross_layers}
        return et.models.DCN(schema, DIM, workload.hidden, **options)
    return et.models.MLP(schema, DIM, workload.hidden, **options)
