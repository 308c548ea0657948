"""`train --follow --memory`, where the first file says little of those that come after it."""

import json
import re
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

import embertide as et
from embertide._serve.published import Published
from embertide._serve.revisions import entries
from helpers import contents, run, wait_for

BATCH, SMALL_FILES = 1000, 9
OPTIONS = {"label": "click", "sparse": "user,item", "batch_size": BATCH, "threads": 1, "epochs": 1}
OPTIONS |= {"model": "mlp", "hidden": [4], "dim": 256, "verbose": False}
JOB = """
import json, sys
import embertide as et
from embertide._tools.following import arrivals
arrivals.QUIET_SECONDS = 0.1
et.train("logs", "model", follow=True, publish="live", publish_every=0, **json.loads(sys.argv[1]))
print(open("/proc/self/status").read())
"""


def table_of(day, rows):
    rng = np.random.default_rng(day)
    ids = {"user": rng.integers(0, 100_000, rows), "item": rng.integers(0, 20, rows)}
    return pa.table({"click": rng.random(rows) < 0.3, **ids, "ts": day * 10**6 + np.arange(rows)})


@pytest.mark.parametrize(
    ("memory", "options"),
    [
        (320_000_000, {}),
        pytest.param(
            650_000_000, {"user": "user", "item": "item", "time": "ts"}, marks=pytest.mark.slow
        ),
    ],
)
def test_the_cap_holds_and_changes_no_bit(tmp_path, monkeypatch, memory, options):
    """Small files fill the memory with rows, and then a large one fills the shuffle's window."""
    monkeypatch.chdir(tmp_path)
    sizes = [BATCH] + [memory // 50_000_000 * BATCH] * SMALL_FILES + [1_500_000]
    for day, rows in enumerate(sizes):
        pq.write_table(table_of(day, rows), f"{day:02}.parquet")
    first, *later = sorted(tmp_path.glob("*.parquet"))
    (logs := tmp_path / "logs").mkdir()
    first.rename(logs / first.name)
    options = OPTIONS | options | {"max_steps": sum(sizes[:-1]) // BATCH + 10}
    command = [sys.executable, "-c", JOB, json.dumps(options | {"memory": memory})]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as job:
        try:
            wait_for(lambda: job.poll() or ((tmp_path / "live").is_dir() and entries("live")))
            for file in later:
                file.rename(logs / file.name)
            status = job.communicate(timeout=300)[0]
        finally:
            job.kill()
    assert job.returncode == 0
    assert int(re.search(r"VmHWM:\s+(\d+)", status)[1]) * 1024 <= memory
    model, live = et.load("model"), Published("live")
    assert len(model.store["user"]) * 256 * 4 * 3 > memory / 3  # so rows have gone to disk
    for day, file in enumerate(sorted(logs.iterdir())):
        last = {"max_steps": 10 if day == len(later) else None}
        et.train(file, "free", **options | last, init_from="free" if day else None)
    assert contents(model.store["user"]) == contents(et.load("free").store["user"])
    probe = table_of(99, 20_000)
    assert_array_equal(live.current.predictor.predict(probe), model.predict(probe))
    assert live.refusals == 0


def test_a_cap_that_only_the_first_file_fits_is_refused_at_the_start(tmp_path):
    pq.write_table(table_of(0, BATCH), tmp_path / "first.parquet")
    flags = ["train", "first.parquet", "--label", "click", "--sparse", "user,item"]
    flags += ["--max-steps", 1, "--threads", 1, "--memory", "200MB"]
    assert run(*flags, "--out", "once", cwd=tmp_path).returncode == 0
    refused = run(*flags, "--out", "model", "--follow", cwd=tmp_path)
    assert "200MB is too small: at least" in refused.stderr
    assert not (tmp_path / "model" / "embertide.json").exists()
