"""Times a step of `embertide train` with no flags on a large log, against one of plain `dcn`."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from workloads import WORKLOADS, write_round

TARGET = 1.15
PLAIN = ("--model", "dcn", "--epochs", "1")


def step_ms(python: str, log: Path, *flags: str) -> float:
    """Choosing the model is part of a run, so one that made trials would not be comparable."""
    job = ["train", str(log), "--label", "click", "--out", str(log.with_name("model")), "--json"]
    done = subprocess.run([python, "-m", "embertide", *job, *flags], capture_output=True, text=True)
    if done.returncode or "chosen" in (result := json.loads(done.stdout)):
        raise SystemExit(f"the run failed, or took the log for small data:\n{done.stderr}")
    return 1000 * float(result["seconds"] / result["steps"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--before", default=sys.executable, help="the Python of an earlier release, for plain dcn"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        log = write_round(WORKLOADS["mlp"], Path(folder), 0)
        # The sides take turns, and the first round warms up.
        times = [
            (step_ms(sys.executable, log), step_ms(options.before, log, *PLAIN))
            for _ in range(options.rounds + 1)
        ]
    own, plain = map(statistics.median, zip(*times[1:], strict=True))
    print(
        f"a step with no flags takes {own:.2f} ms, and one of plain dcn {plain:.2f}: "
        f"{own / plain:.2f} times, target {TARGET}, {'met' if own <= TARGET * plain else 'MISSED'}"
    )


if __name__ == "__main__":
    main()
