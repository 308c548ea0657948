"""Times a following job, from a file's landing to a served score that it has changed."""

import argparse
import math
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pyarrow.parquet as pq

import embertide as et
from embertide._serve.published import NothingPublished, Published
from figures import record

BATCH = 1024
TARGET = 10.0
WATCH_SECONDS = 0.1


def wait(job: subprocess.Popen[bytes], done: Callable[[], object]) -> float:
    while not done():
        if job.poll() is not None:
            raise SystemExit("the job has ended")
        time.sleep(WATCH_SECONDS)
    return time.monotonic()


def first_revision(job: subprocess.Popen[bytes], folder: Path) -> Published:
    while job.poll() is None:
        try:
            return Published(folder)
        except NothingPublished:
            time.sleep(WATCH_SECONDS)
    raise SystemExit("the job has ended")


def land(
    job: subprocess.Popen[bytes], live: Published, file: Path, logs: Path, steps: int
) -> tuple[float, float]:
    """The seconds until a score changes, and until all of the file is served."""
    request = next(pq.ParquetFile(file).iter_batches(100))
    before, landed = live.current.predictor.predict(request), time.monotonic()
    file.rename(logs / file.name)
    changed = wait(
        job, lambda: live.refresh() and (live.current.predictor.predict(request) != before).any()
    )
    return changed - landed, served(job, live, steps) - landed


def served(job: subprocess.Popen[bytes], live: Published, steps: int) -> float:
    return wait(job, lambda: (live.refresh(), live.current.predictor.steps)[1] >= steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=12)
    parser.add_argument("--rows", type=int, default=100_000, help="in each")
    options = parser.parse_args()
    steps = math.ceil(options.rows / BATCH)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        (logs := (folder := Path(scratch)) / "logs").mkdir()
        et.generate(folder / "made", (options.files + 1) * options.rows)
        table = pq.read_table(folder / "made")
        files = [folder / f"{number}.parquet" for number in range(options.files + 1)]
        for number, file in enumerate(files):
            pq.write_table(table.slice(number * options.rows, options.rows), file)
        files[0].rename(logs / files[0].name)
        flags = f"--label click --out model --batch-size {BATCH} --follow"
        flags += " --publish live --publish-every 1"
        command = [sys.executable, "-m", "embertide", "train", "logs", *flags.split()]
        with subprocess.Popen(command, cwd=folder) as job:
            try:
                served(job, live := first_revision(job, folder / "live"), steps)
                times = [
                    land(job, live, files[i], logs, (i + 1) * steps) for i in range(1, len(files))
                ]
            finally:
                job.terminate()
    first, whole = zip(*times, strict=True)
    for name, own in [("a changed score", first), ("all of the file", whole)]:
        print(f"to {name}: median {statistics.median(own):.1f} s, at most {max(own):.1f} s")
        record("freshness", name, median=statistics.median(own), most=max(own), files=len(own))
    print(f"target {TARGET} s to a changed score, {'met' if max(first) <= TARGET else 'MISSED'}")


if __name__ == "__main__":
    main()
