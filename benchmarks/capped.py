"""Times `embertide train --model mlp` on 10 million keys under `--memory 600MB`, and without it."""

import argparse
import functools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from figures import record

BUDGET = 600_000_000
TARGET = 0.7


def train(folder: Path, *flags: object) -> dict[str, float]:
    """The run's result, with its processor time and peak resident memory."""
    command = "embertide train data --out model --json"
    arguments = [sys.executable, "-m", *command.split(), *map(str, flags)]
    with subprocess.Popen(arguments, cwd=folder, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    shutil.rmtree(folder / "model")
    spent = {"processor": usage.ru_utime + usage.ru_stime, "peak": usage.ru_maxrss * 1024}
    return json.loads(output) | spent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--dir", default="build", help="a folder on the disk to measure")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.dir) as name:
        folder = Path(name)
        # In a process of its own, since a child's peak memory starts at its parent's.
        made = "embertide generate --out data --rows 2000000 --ids 4000000 --exponent 1.05"
        subprocess.run(
            [sys.executable, "-m", *made.split()], cwd=folder, check=True, stdout=subprocess.DEVNULL
        )
        job = functools.partial(train, folder, "--label", "click", "--model", "mlp")
        rounds = [(job("--memory", BUDGET), job()) for _ in range(options.rounds)]
    capped, free = (
        {key: statistics.median(run[key] for run in side) for key in side[0] if key != "epochs"}
        for side in zip(*rounds, strict=True)
    )
    assert capped["loss"] == free["loss"]
    ratio = free["seconds"] / capped["seconds"]
    record(
        "capped",
        "mlp",
        capped=capped["seconds"],
        free=free["seconds"],
        ratio=ratio,
        rounds=options.rounds,
    )
    print(
        f"mlp under {BUDGET:,}: {capped['seconds']:.1f} s, of which "
        f"{capped['disk_wait_seconds']:.1f} waiting; {free['seconds']:.1f} s in memory, "
        f"so {ratio:.2f} of that rate, target {TARGET}, {'met' if ratio >= TARGET else 'MISSED'}"
    )
    print(
        f"hit rate {capped['hit_rate']:.3f}; {capped['processor']:.1f} processor seconds "
        f"against {free['processor']:.1f}; peak resident memory {capped['peak']:,}"
    )


if __name__ == "__main__":
    main()
