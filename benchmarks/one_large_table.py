"""One table of 100 million keys under a 2 GB budget for the process. It needs 25 GB of disk."""

import argparse
import statistics
import tempfile
import time

import numpy as np

import embertide as et
from embertide._base.sizes import ProcessBudget
from embertide._tools.planted import power_law_ranks, scrambled
from figures import record
from processes import status_bytes
from workloads import DIM, fill

KEYS = 100_000_000
BUDGET = 2_000_000_000
BATCH = 4096 * 26
STEPS = 400


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dir", default="build", help="a folder on the disk to measure")
    with tempfile.TemporaryDirectory(dir=parser.parse_args().dir) as folder:
        budget = ProcessBudget(BUDGET)
        budget.outside = status_bytes("VmRSS") + 50_000_000
        store = et.Store(budget, folder)
        table = store.table("t", DIM, et.Adam())
        started = time.perf_counter()
        fill(table, 0, KEYS)
        rate = KEYS / (time.perf_counter() - started)
        print(f"filled {len(table):,} keys at {rate:,.0f} a second")

        rng = np.random.default_rng(0)
        gradient = rng.standard_normal((BATCH, DIM), np.float32)
        ids = scrambled(power_law_ranks(rng, KEYS, 1.1, BATCH), 0)
        # Drawing ids overlaps with reads, so it is timed too.
        ends = []
        for _ in range(STEPS):
            coming = scrambled(power_law_ranks(rng, KEYS, 1.1, BATCH), 0)
            store.prefetch({"t": coming})
            table.lookup(ids)
            table.add_gradients(ids, gradient)
            store.step()
            ids = coming
            ends.append(time.perf_counter())
        step = statistics.median(np.diff(ends[STEPS // 2 :: 20])) / 20
        stats = store.stats()
        print(f"{step * 1000:.0f} ms a step, {BATCH / step:,.0f} ids a second")
        print(f"peak resident memory {status_bytes('VmHWM'):,} of {BUDGET:,}")
        print(f"{stats['keys_in_memory']:,} rows in memory, {stats['disk_bytes']:,} bytes on disk")
        record(
            "large_table",
            "100 million",
            fill=rate,
            ms=step * 1000,
            ids=BATCH / step,
            peak=status_bytes("VmHWM") / 1e9,
            disk=stats["disk_bytes"] / 1e9,
        )


if __name__ == "__main__":
    main()
