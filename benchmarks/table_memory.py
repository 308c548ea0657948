"""Resident memory a key, in a fresh process for each size and kind of row."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from embertide import Adam, Optimizer, RowWiseAdam, Store  # here, so their import is not counted
from figures import record
from processes import status_bytes

DIM = 16
BATCH = 20_000
# The bytes of a row with its optimizer state, and the target for all that a key takes.
KINDS = [("fp32", Adam(), 192, 192 + 32), ("fp16", RowWiseAdam(), 68, 100)]


def bytes_a_key(keys: int, rows: str, optimizer: Optimizer) -> tuple[float, float]:
    """At the end and at the peak. Scratch buffers and the pool's threads are counted in."""
    gradient = np.ones((BATCH, DIM), np.float32)
    before = status_bytes("VmRSS")
    store = Store()
    table = store.table("t", DIM, optimizer, rows=rows)
    for start in range(0, keys, BATCH):
        ids = np.arange(start, start + BATCH)
        table.lookup(ids)
        table.add_gradients(ids, gradient)
        store.step()
    end, peak = ((status_bytes(name) - before) / len(table) for name in ("VmRSS", "VmHWM"))
    return end, peak


def main() -> None:
    for rows, optimizer, row_bytes, target in KINDS:
        name, peaks = f"{rows}, {type(optimizer).__name__}", []
        for keys in (1_000_000, 10_000_000):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
                end, peak = worker.submit(bytes_a_key, keys, rows, optimizer).result()
            print(
                f"{name}, {keys:,} keys: {end:.1f} bytes a key, of "
                f"which {row_bytes} are the row; peak {peak:.1f}, target {target}, "
                + ("met" if peak <= target else "MISSED")
            )
            peaks.append(peak)
        record("table_memory", name, row=row_bytes, million=peaks[0], ten_million=peaks[1])


if __name__ == "__main__":
    main()
