"""Times a resumed run up to its first step: early and late in the data, and with long rows."""

import argparse
import gzip
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow.csv
import pyarrow.parquet as pq

import embertide as et
from figures import record
from whole_process import seconds

BATCH = 4096
SHARES = (0.01, 0.9)
SEEK_TARGET = 1.25  # late against early
BUDGET = "400MB"
DIMS = (16, 64)
LOAD_TARGET = 1.25  # four times the rows' bytes against once
FILES = {"rows.parquet": "Parquet", "rows.csv": "CSV", "rows.csv.gz": "CSV in one gzip stream"}


def verdict(ratio: float, target: float) -> str:
    return f"{ratio:.2f} times, target {target}, {'met' if ratio <= target else 'MISSED'}"


def write_data(folder: Path, rows: int) -> None:
    """Each is one file, so that no case gains from passing over whole ones."""
    et.generate(folder / "made", 250_000, ids=1000)
    table = pq.read_table(folder / "made")
    with (
        pq.ParquetWriter(folder / "rows.parquet", table.schema) as parquet,
        (folder / "rows.csv").open("wb") as text,
    ):
        pyarrow.csv.write_csv(table[:0], text)
        body = pyarrow.BufferOutputStream()
        pyarrow.csv.write_csv(table, body, pyarrow.csv.WriteOptions(include_header=False))
        lines = body.getvalue().to_pybytes()
        for _ in range(rows // len(table)):
            parquet.write_table(table)
            text.write(lines)
    header = (",".join(table.column_names) + "\n").encode()
    packed = gzip.compress(header) + gzip.compress(lines, 1) * (rows // len(table))
    (folder / "rows.csv.gz").write_bytes(packed)


def seek(folder: Path, file: str, rows: int, rounds: int) -> None:
    train = f"embertide train {file} --label click --model lr --batch-size {BATCH}"
    steps = [round(rows / BATCH * share) for share in SHARES]
    for step in steps:
        seconds(folder, f"{train} --max-steps {step} --out saved-{step}")

    def resume(step: int) -> float:
        shutil.rmtree(folder / "run", ignore_errors=True)
        shutil.copytree(folder / f"saved-{step}", folder / "run")
        return seconds(folder, f"{train} --max-steps {step + 1} --out run --resume", "epoch 1/1")

    times = [list(map(resume, steps)) for _ in range(rounds)]
    early, late = map(statistics.median, zip(*times, strict=True))
    judged = "one stream" if file.endswith(".gz") else verdict(late / early, SEEK_TARGET)
    print(f"{file}, {rows:,} rows: {early:.2f} s at 1%, {late:.2f} s at 90%, {judged}", flush=True)
    record("resuming", FILES[file], early=early, late=late)


def save_store(folder: Path, keys: int, dim: int) -> Path:
    store = et.Store(BUDGET, folder / "spill")
    table = store.table("t", dim, et.Adam())
    for first in range(0, keys, 100_000):
        table.lookup(np.arange(first, first + 100_000))
    store.save(folder / f"store-{dim}")
    return folder / f"store-{dim}"


def first_step(saved: Path, keys: int) -> float:
    ids = np.random.default_rng(0).integers(0, keys, BATCH)
    started = time.perf_counter()
    store = et.Store.load(saved, memory=BUDGET, path=saved.parent / "spill")
    store["t"].add_gradients(ids, store["t"].lookup(ids))
    store.step()
    return time.perf_counter() - started


def load(folder: Path, keys: int, rounds: int) -> None:
    stores = [save_store(folder, keys, dim) for dim in DIMS]
    times = [[first_step(saved, keys) for saved in stores] for _ in range(rounds)]
    short, long = map(statistics.median, zip(*times, strict=True))
    record("loading", f"{keys:,}", narrow=short, wide=long)
    print(
        f"{keys:,} keys in {BUDGET}: {short:.2f} s at width {DIMS[0]}, "
        f"{long:.2f} s at {DIMS[1]}, {verdict(long / short, LOAD_TARGET)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["seek", "load"], help="seek, load or both")
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--keys", type=int, default=8_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--dir", default="build", help="a folder on the disk to measure")
    options = parser.parse_args()
    if "seek" in options.cases:
        with tempfile.TemporaryDirectory(dir=options.dir) as scratch:
            write_data(Path(scratch), options.rows)
            for file in FILES:
                seek(Path(scratch), file, options.rows, options.rounds)
    if "load" in options.cases:
        with tempfile.TemporaryDirectory(dir=options.dir) as scratch:
            load(Path(scratch), options.keys, options.rounds)


if __name__ == "__main__":
    main()
