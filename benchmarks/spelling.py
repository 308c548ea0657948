"""Trains on millions of distinct text ids under `--memory`, with `--keep-spelling` and without."""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

BUDGET = 500_000_000
PART = 500_000


def write_log(folder: Path, ids: int) -> None:
    """Each row has a new user of 36 letters, and one of 10,000 items."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    def texts(prefix: str, numbers: np.ndarray) -> pa.Array:
        digits = pc.utf8_lpad(pa.array(numbers).cast(pa.string()), 32, "0")
        return pc.binary_join_element_wise(prefix, digits, "")

    rng = np.random.default_rng(0)
    for first in range(0, ids, PART):
        users, items = np.arange(first, min(first + PART, ids)), rng.integers(0, 10_000, PART)
        columns = {"user": texts("user", users), "item": texts("item", items[: len(users)])}
        rows = pa.table(columns | {"click": rng.random(len(users)) < 0.3})
        pq.write_table(rows, folder / f"{first}.parquet", row_group_size=50_000)


def measured(folder: Path, command: str) -> str:
    arguments = [sys.executable, "-m", "embertide", *command.split(), "--memory", str(BUDGET)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(arguments, cwd=folder, **quiet) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    peak = usage.ru_maxrss * 1024
    verdict = "met" if peak <= BUDGET else "MISSED"
    return f"{usage.ru_utime + usage.ru_stime:.1f} processor seconds, peak {peak:,} ({verdict})"


def check_ids(path: Path, ids: int) -> None:
    import numpy as np
    import pyarrow.parquet as pq

    import embertide as et

    table = pq.ParquetFile(path)
    assert table.metadata.num_rows == ids
    for part in table.iter_batches(columns=["key", "id"]):
        assert np.array_equal(et.keys(part["id"].to_pylist()), part["key"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ids", type=int, default=12_000_000)
    parser.add_argument("--dir", default="build", help="a folder on the disk to measure")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.dir) as name:
        folder = Path(name)
        (folder / "data").mkdir()
        # In a process of its own, since a child's peak memory starts at its parent's.
        with multiprocessing.Pool(1) as pool:
            pool.apply(write_log, (folder / "data", options.ids))
        train = (
            "train data --label click --sparse user,item --model lr --batch-size 4096 --epochs 1"
        )
        print(f"{options.ids:,} ids under {BUDGET:,} bytes")
        print("train:", measured(folder, f"{train} --out plain"))
        print("with spellings:", measured(folder, f"{train} --out model --keep-spelling"))
        [shard] = json.loads((folder / "model/embertide.json").read_text())["content"]["store"][
            "shards"
        ]
        sizes = [run["bytes"] for run in shard["spellings"]["runs"]]
        print(f"{sum(sizes):,} bytes of spellings, in {len(sizes)} runs")
        print("export:", measured(folder, "export model --out tables --format parquet"))
        check_ids(folder / "tables/user.wide.parquet", options.ids)


if __name__ == "__main__":
    main()
