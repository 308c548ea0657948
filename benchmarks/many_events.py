"""Times an epoch of SASRec on 2 million events and on 20 million, under one cap on memory."""

import argparse
import multiprocessing
import tempfile
import time
from pathlib import Path

from capped import train
from figures import record

BUDGET = 800_000_000
ITEMS = 100_000
USER_EVENTS = 20
FILE_EVENTS = 1_000_000
COMMAND = "--model sasrec --user user --item item --time ts --epochs 1"


def write_events(folder: Path, count: int) -> None:
    """Each user's events are scattered over all files."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    folder.mkdir()
    rng = np.random.default_rng(0)
    for number in range(count // FILE_EVENTS):
        columns = {
            "user": rng.integers(0, count // USER_EVENTS, FILE_EVENTS),
            "item": (ITEMS * rng.random(FILE_EVENTS) ** 3).astype(np.int64),
            "ts": rng.integers(1.7e9, 1.8e9, FILE_EVENTS),
        }
        pq.write_table(pa.table(columns), folder / f"{number:03}.parquet")


def measured(count: int, parent: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory(dir=parent) as name:
        # In a process of its own, since a child's peak memory starts at its parent's.
        writer = multiprocessing.Process(target=write_events, args=(Path(name, "data"), count))
        writer.start()
        writer.join()
        started = time.perf_counter()
        found = train(Path(name), *COMMAND.split(), "--memory", BUDGET)
    print(
        f"{count:,} events: an epoch {found['seconds']:.1f} s, the whole command "
        f"{time.perf_counter() - started:.1f} s, peak memory {found['peak']:,} of {BUDGET:,}",
        flush=True,
    )
    record("many_events", f"{count:,}", epoch=found["seconds"], peak=found["peak"] / 1e6)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=20_000_000)
    parser.add_argument("--dir", default="build", help="a folder on the disk to measure")
    options = parser.parse_args()
    few, many = (measured(count, options.dir) for count in (options.events // 10, options.events))
    ratio = many["seconds"] / few["seconds"]
    met = ratio < 12 and many["peak"] <= BUDGET
    print(f"ten times the events take {ratio:.1f} times as long, {'met' if met else 'MISSED'}")


if __name__ == "__main__":
    main()
