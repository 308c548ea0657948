"""Does the same work on a device and on the CPU, with device budgets that are too small."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._base.options import arguments
from .._data.reading.dataset import Dataset
from .._model.model import Model
from .._tables.optimizers import FTRL, SGD, Adagrad, Adam, AdamW, RowWiseAdagrad, RowWiseAdam
from .._tables.store import Store
from .._tables.table import ROW_TYPES
from ..features import Ids
from .training.named_model import MODELS

TOLERANCE = 1e-4
STEPS, BATCH = 50, 64
OPTIMIZERS = (
    SGD(0.1),
    SGD(0.1, momentum=0.9, nesterov=True),
    Adagrad(0.1),
    RowWiseAdagrad(0.1),
    Adam(0.01, l2=0.01),
    AdamW(0.01),
    FTRL(l1=0.1),
    RowWiseAdam(0.01, l2=0.01, row_decay=1),
)
SMALL = {"dim": 4, "hidden": [16, 8]}
SPECIAL: dict[str, Any] = {"lr": {"optimizer": None}, "mlp": {"batch_norm": True, "dropout": 0.2}}


def compare_with_cpu(device: str, threads: int | None) -> dict[str, Any]:
    stats = _compare_tables(device, threads)
    differences = _compare_models(device, threads)
    if failed := {name: each for name, each in differences.items() if not each <= TOLERANCE}:
        raise RuntimeError(
            f"scores on {device} differ from the CPU's by over {TOLERANCE}: {failed}"
        )
    return {
        "device": stats["device"],
        "rows_written_back": stats["device_written_back"],
        "models_compared": len(differences),
        "largest_difference": f"{max(differences.values()):.1e}",
    }


def _compare_tables(device: str, threads: int | None) -> dict[str, Any]:
    """Every optimizer and type of rows, through random calls. The rows must have the same bits."""
    stores = Store(threads=threads), Store(threads=threads, device=device, device_memory="160kB")
    pairs = [
        [
            store.table(
                f"{each} in {rows}", 3 + 2 * i, each, expire_after=40 if i % 2 else None, rows=rows
            )
            for store in stores
        ]
        for i, each in enumerate(OPTIMIZERS)
        for rows in ROW_TYPES
    ]
    rng = np.random.default_rng(0)
    for step in range(200):
        for pair in pairs:
            ids, kind = rng.zipf(1.2, 60) % 3000, rng.integers(12)
            values = rng.standard_normal((len(ids), pair[0].dim), np.float32)
            for store, table in zip(stores, pair, strict=True):
                if kind == 0:
                    table.assign(ids, values)
                elif kind == 1:
                    table.remove(ids)
                elif kind == 2:
                    store.prefetch({table.name: ids})
                else:
                    table.add_gradients(ids, values)
        for store in stores:
            store.step()
        for pair in pairs if step % 50 == 49 else ():
            wanted, found = (each.lookup(np.arange(3000), train=False) for each in pair)
            if not np.array_equal(found, wanted):
                raise RuntimeError(f"rows on {device} differ from the CPU's with {pair[0].name}")
    return stores[1].stats()


def _compare_models(device: str, threads: int | None) -> dict[str, float]:
    """The largest difference in a score, by model."""
    rng, rows = np.random.default_rng(0), STEPS * BATCH
    item, x = rng.zipf(1.3, rows) % 2000, rng.standard_normal(rows)
    table = {
        "click": rng.random(rows) < 1 / (1 + np.exp(1 - x - np.sin(item))),
        "buy": rng.random(rows) < item % 5 / 5,
        "user": rng.integers(0, 2000, rows),
        "item": item,
        "seen": [(rng.zipf(1.3, size) % 2000).tolist() for size in rng.integers(0, 6, rows)],
        "x": x,
    }
    features = [Ids("user"), Ids("item"), Ids("seen", table="item")]
    data = Dataset(table, "click,buy", BATCH, features=features)
    differences = {name: _difference(name, data, 1, threads, device, "32kB") for name in MODELS}
    # In batches this large, hot keys and columns are summed by trees of several levels.
    large = Dataset(table, "click,buy", rows // 2, features=features)
    deep = _difference("dcn", large, 4, threads, device, "1MB")
    differences["dcn"] = float(np.maximum(differences["dcn"], deep))
    return differences


def _difference(
    name: str, data: Dataset, epochs: int, threads: int | None, device: str, budget: str
) -> float:
    kind: Callable[..., Model] = MODELS[name]
    # Adam's default eps would blow up the rounding of gradients that batch norm makes zero.
    options: dict[str, Any] = {"optimizer": Adam(0.01, eps=1e-4), "threads": threads}
    options |= arguments(kind, SMALL) | SPECIAL.get(name, {})
    pair = (
        kind(data.schema, **options),
        kind(data.schema, **options, device=device, device_memory=budget),
    )
    for model in pair:
        model.fit(data, epochs=epochs, verbose=False)
    return float(abs(pair[0].predict(data) - pair[1].predict(data)).max())
