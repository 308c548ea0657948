"""Times a following job and its server, from a file's landing to a changed score over HTTP."""

import argparse
import contextlib
import json
import math
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pyarrow.parquet as pq

import embertide as et
import load
from embertide._model.checkpoints import manifest
from embertide._serve.revisions import entries
from figures import record
from serving import verdict

BATCH = 1024
TARGET = 10
ASK_SECONDS = 0.05


class Watch:
    """Asks the server for the scores of one request, again and again."""

    def __init__(self, job: subprocess.Popen[bytes], port: int, request: bytes, live: Path) -> None:
        self._job, self._port, self._request, self._live = job, port, request, live

    def scores(self) -> list[float]:
        return json.loads(load.ask(self._port, self._request))["scores"]

    def steps(self) -> int:
        """Of the revision that answers."""
        revision = json.loads(load.ask(self._port, self._request))["revision"]
        number = int(revision.partition("-")[0])
        entry = next(each for each in entries(str(self._live)) if each.number == number)
        return manifest(entry.path)["revision"]["steps"]

    def until(self, done: Callable[[], bool]) -> float:
        while not done():
            if self._job.poll() is not None:
                raise SystemExit("the job has ended")
            time.sleep(ASK_SECONDS)
        return time.monotonic()

    def land(self, file: Path, logs: Path, steps: int) -> tuple[float, float]:
        """The seconds until a score changes, and until all of the file is served."""
        before, landed = self.scores(), time.monotonic()
        file.rename(logs / file.name)
        changed = self.until(lambda: self.scores() != before)
        return changed - landed, self.until(lambda: self.steps() >= steps) - landed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=12)
    parser.add_argument("--rows", type=int, default=100_000, help="in each")
    options = parser.parse_args()
    steps = math.ceil(options.rows / BATCH)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch, contextlib.ExitStack() as stack:
        (logs := (folder := Path(scratch)) / "logs").mkdir()
        et.generate(folder / "made", (options.files + 1) * options.rows)
        table = pq.read_table(folder / "made")
        files = [folder / f"{number}.parquet" for number in range(options.files + 1)]
        for number, file in enumerate(files):
            pq.write_table(table.slice(number * options.rows, options.rows), file)
        files[0].rename(logs / files[0].name)
        flags = f"--label click --out model --batch-size {BATCH} --follow"
        flags += " --publish live --publish-every 1"
        train = [*load.EMBERTIDE, "train", "logs", *flags.split()]
        job = stack.enter_context(load.running(train, cwd=folder))
        request, live = load.as_json(*next(load.rankings(table))), folder / "live"
        port, _ = stack.enter_context(load.server([*load.EMBERTIDE, "serve", live], request))
        watch = Watch(job, port, request, live)
        watch.until(lambda: watch.steps() >= steps)
        times = [watch.land(files[i], logs, (i + 1) * steps) for i in range(1, len(files))]
    first, whole = zip(*times, strict=True)
    for name, own in [("a changed score", first), ("all of the file", whole)]:
        print(f"to {name}: median {statistics.median(own):.1f} s, at most {max(own):.1f} s")
        record("freshness", name, median=statistics.median(own), most=max(own), files=len(own))
    verdict(f"at most {max(first):.1f} s to a changed score", f"{TARGET} s", max(first) <= TARGET)


if __name__ == "__main__":
    main()
