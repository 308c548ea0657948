"""Holds a server under load, while a following job publishes a delta each second."""

import argparse
import contextlib
import re
import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import embertide as et
import load
from figures import record
from serving import verdict

FILE_ROWS = 1024
FIRST_ROWS = 300_000  # they hold nearly every id, so that the model itself does not grow
PARTS = 5


def look(port: int, pid: int) -> tuple[int, int, float, float]:
    """The revision's number, the refused ones, and the MB of the process's own and of all."""
    text = load.ask(port, b"GET /metrics HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n").decode()
    status = Path(f"/proc/{pid}/status").read_text()
    return (
        int(re.search(r'revision="(\d+)', text)[1]),
        int(re.search(r"^embertide_refused_revisions_total (\d+)", text, re.MULTILINE)[1]),
        *(int(re.search(rf"{x}:\s+(\d+)", status)[1]) * 1024 / 1e6 for x in ("RssAnon", "VmRSS")),
    )


def soak(folder: Path, seconds: int) -> tuple[dict[str, float], np.ndarray]:
    (logs := folder / "logs").mkdir()
    et.generate(folder / "made", FIRST_ROWS + FILE_ROWS * (seconds + 10), ids=20_000, exponent=0)
    table = pq.read_table(folder / "made")
    shutil.rmtree(folder / "made")
    pq.write_table(table[:FIRST_ROWS], logs / "0.parquet")
    requests = [load.as_json(*each) for each in load.rankings(table[: 500 * load.CANDIDATES])]
    flags = f"--label click --out model --model mlp --batch-size {FILE_ROWS} --threads 1 --follow"
    train = [*load.EMBERTIDE, "train", "logs", *flags.split()]
    train += ["--publish", "live", "--publish-every", 0.5]
    with contextlib.ExitStack() as stack:
        log = stack.enter_context((folder / "train.log").open("w"))
        job = stack.enter_context(load.running(train, cwd=folder, stdout=log, stderr=log))
        while "0.parquet: " not in (said := Path(log.name).read_text()):
            if job.poll() is not None:
                raise SystemExit(said)
            time.sleep(0.2)
        serve = [*load.EMBERTIDE, "serve", folder / "live"]
        port, pid = stack.enter_context(load.server(serve, requests[0]))
        thread = stack.enter_context(ThreadPoolExecutor(1))
        sent = load.write_requests(folder / "requests", requests)
        loading, looks = thread.submit(load.wrk, [port], sent, seconds), []
        started = time.monotonic()
        for second in range(seconds):
            rows = table.slice(FIRST_ROWS + second * FILE_ROWS, FILE_ROWS)
            pq.write_table(rows, folder / "landing")
            (folder / "landing").rename(logs / f"{second + 1:06}.parquet")
            time.sleep(max(started + second + 1 - time.monotonic(), 0))
            looks.append(look(port, pid))
        if job.poll() is not None:
            raise SystemExit(Path(log.name).read_text())
        return loading.result(), np.array(looks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=600)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        result, looks = soak(Path(scratch), options.seconds)
    revisions, refused = looks[-1, 0] - looks[0, 0], looks[-1, 1]
    own = [part.max() for part in np.array_split(looks[:, 2], PARTS)]
    record(
        "soak",
        "mlp",
        seconds=options.seconds,
        requests=result["requests"],
        errors=result["errors"],
        revisions=revisions,
        early=own[1],
        late=own[-1],
    )
    print(f"{result['rate']:,.0f} requests a second; p99 {result['p99']:.1f} ms")
    text = f"{revisions:.0f} revisions in {options.seconds} s, and {refused:.0f} refused"
    verdict(text, "about one a second", revisions >= 0.9 * options.seconds and not refused)
    text = f"{result['errors']} errors in {result['requests']:,} requests"
    verdict(text, "0", not result["errors"])
    for name, sizes in {"own memory": looks[:, 2], "with mapped files": looks[:, 3]}.items():
        peaks = [part.max() for part in np.array_split(sizes, PARTS)]
        text = f"{name}, the peak of each fifth: {', '.join(f'{x:.0f}' for x in peaks)} MB"
        verdict(text, "the last within 10% of the second", peaks[-1] <= 1.1 * peaks[1])


if __name__ == "__main__":
    main()
