"""Kills runs that spill compact rows and look ahead, and compares each with one that ran in memory.

Usage: random_kills.py [KILLS]
"""

import json
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import embertide as et

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from helpers import COMMAND, contents, run, run_json

SPARE_MB = (12, 20, 30)  # over the least budget, which leaves nothing for looking ahead


def flags(folder: Path, out: str, *more: object) -> list[object]:
    rows = ["--dim", 64, "--rows", "fp16", "--table-optimizer", "rowwise_adam"]
    model = ["--model", "mlp", "--hidden", 8, "--epochs", 2, "--threads", 2, "--batch-size", 128]
    return [
        "train",
        folder / "data",
        "--label",
        "click",
        "--out",
        folder / out,
        *rows,
        *model,
        *more,
    ]


def state(folder: Path) -> object:
    model = et.load(folder)
    weights = {name: value.tobytes() for name, value in model._inner.core.weights().items()}
    return weights, {name: contents(model.store[name]) for name in model.store}


def killed(arguments: list[object], out: Path, rng: random.Random) -> bool:
    """Whether the run was still going. Most kills come after a new checkpoint, some before any."""
    before = et.checkpoints(out)[-1:]
    process = subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=-1, stderr=-1, text=True)
    early = rng.random() < 0.2
    while not early and process.poll() is None and et.checkpoints(out)[-1:] == before:
        time.sleep(0.005)
    time.sleep(rng.uniform(0, 1 if early else 0.15))
    process.kill()
    messages = process.communicate()[1]
    assert process.returncode in (0, -signal.SIGKILL) and "error" not in messages, messages
    return process.returncode != 0


def main(folder: Path, wanted: int) -> None:
    et.generate(folder / "data", 200_000, fields=8, ids=300_000, dense=2, exponent=0.9)
    run_json(*flags(folder, "unbroken"))
    expected = state(folder / "unbroken")
    refusal = run(*flags(folder, "run", "--memory", "10MB")).stderr
    least = float(re.search(r"at least (\S+)MB is needed", refusal)[1])
    rng = random.Random(0)
    kills = runs = 0
    while kills < wanted:
        while True:
            budget = f"{least + rng.choice(SPARE_MB):.0f}MB"
            arguments = flags(
                folder, "run", "--resume", "--checkpoint-every", 40, "--memory", budget
            )
            if kills == wanted or not killed(arguments, folder / "run", rng):
                break
            kills += 1
        result = json.loads(run(*arguments, "--json").stdout)
        assert state(folder / "run") == expected, f"a bit changed within {kills} kills"
        runs += 1
        print(
            f"{kills} kills in {runs} runs changed no bit ({result['steps']} steps each)",
            flush=True,
        )
        shutil.rmtree(folder / "run")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 200)
