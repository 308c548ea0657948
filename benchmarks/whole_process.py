"""Times `embertide train --model lr` on Criteo text beside Vowpal Wabbit, as whole processes."""

import argparse
import gzip
import os
import statistics
import string
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from figures import record

CRITEO = Path(__file__).resolve().parents[2] / "shared" / "data" / "criteo" / "train.tsv.gz"
COPIES = 15
COUNTS = 13
VW_BITS = 20  # five slots for each distinct id
TARGET = 1.5
START_SHARE = 0.1


def vw_line(row: str) -> str:
    """The shortest form that keeps fields apart: one namespace, and a letter before each id."""
    label, *cells = row.split("\t")
    counts = [f"{i}:{cell}" for i, cell in enumerate(cells[:COUNTS]) if cell not in ("", "0")]
    ids = zip(string.ascii_lowercase, cells[COUNTS:], strict=True)
    features = counts + [letter + cell for letter, cell in ids if cell]
    return f"{2 * int(label) - 1} | {' '.join(features)}\n"


def write_rows(folder: Path) -> int:
    text = gzip.decompress(CRITEO.read_bytes()).decode()
    (folder / "rows.tsv").write_text(text * COPIES)
    (folder / "rows.vw").write_text("".join(map(vw_line, text.splitlines())) * COPIES)
    return text.count("\n") * COPIES


def seconds(folder: Path, command: str, until: str | None = None) -> float:
    """From a module's start to its end, or to the message that starts with `until`."""
    # Both sides have their bytecode compiled, as pip leaves it, in an editable install too.
    environment = os.environ | {"PYTHONPYCACHEPREFIX": "bytecode", "PYTHONDONTWRITEBYTECODE": ""}
    started = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", *command.split()],
        cwd=folder,
        env=environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        said = [(time.perf_counter(), line) for line in process.stderr]
    ended = time.perf_counter()
    if process.returncode:
        raise SystemExit(f"{command} failed:\n{''.join(line for _, line in said)}")
    return (next(at for at, line in said if line.startswith(until)) if until else ended) - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    if not CRITEO.exists():
        print(f"skipped: {CRITEO} is absent")
        return
    train = "embertide train rows.tsv --label c0 --model lr --out model"
    vw = f"vowpalwabbit -d rows.vw --loss_function logistic -b {VW_BITS} --quiet -f model.vw"
    # A run of one step reports its epoch just after that step.
    sides = [(train,), (vw,), (f"{train} --max-steps 1", "epoch 1/1")]
    with tempfile.TemporaryDirectory() as scratch:
        rows = write_rows(Path(scratch))
        # The sides take turns, and the first round warms up.
        times = [[seconds(Path(scratch), *side) for side in sides] for _ in range(rounds + 1)]
    ours, peer, start = map(statistics.median, zip(*times[1:], strict=True))
    record("vowpal_wabbit", "lr", ours=ours, start=start, peer=peer, ratio=peer / ours)
    print(
        f"lr on {rows:,} rows of text: {ours:.2f} s against Vowpal Wabbit's {peer:.2f} s, "
        f"{peer / ours:.2f} times, target {TARGET}, {'met' if peer >= TARGET * ours else 'MISSED'}"
    )
    print(
        f"start to first step: {start:.2f} s, {start / peer:.2f} of Vowpal Wabbit's whole run, "
        f"target {START_SHARE}, {'met' if start <= START_SHARE * peer else 'MISSED'}"
    )


if __name__ == "__main__":
    main()
