"""Resident memory a key, beyond its row and optimizer state, in a fresh process for each size."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from embertide import Adam, Store  # here, so that their import is not counted
from processes import status_bytes

DIM = 16
ROW_BYTES = 3 * 4 * DIM  # Adam
TARGET = 32
BATCH = 20_000


def overhead(keys: int) -> tuple[float, float]:
    """At the end and at the peak. Scratch buffers and the pool's threads are counted in."""
    gradient = np.ones((BATCH, DIM), np.float32)
    before = status_bytes("VmRSS")
    store = Store()
    table = store.table("t", DIM, Adam())
    for start in range(0, keys, BATCH):
        ids = np.arange(start, start + BATCH)
        table.lookup(ids)
        table.add_gradients(ids, gradient)
        store.step()
    end, peak = ((status_bytes(name) - before) / len(table) for name in ("VmRSS", "VmHWM"))
    return end - ROW_BYTES, peak - ROW_BYTES


def main() -> None:
    for keys in (1_000_000, 10_000_000):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
            end, peak = worker.submit(overhead, keys).result()
        verdict = "met" if peak <= TARGET else "MISSED"
        print(f"{keys:,} keys: {end:.1f} bytes a key, peak {peak:.1f}, target {TARGET}, {verdict}")


if __name__ == "__main__":
    main()
