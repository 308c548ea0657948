"""The trials that choose the epochs, under a budget, on a device, in a job and with histories."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import embertide as et
from embertide import _core
from embertide._base.face import inner
from embertide._model.fit import search
from helpers import COMMAND, contents, run_json

SMALL = {"label": "y", "dim": 4, "hidden": [16], "threads": 1, "verbose": False}
# A child's peak memory starts at its parent's, so a small process stands between.
PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)"
)


def log_of(rows, seed=0, users=10**9):
    rng = np.random.default_rng(seed)
    item, x = rng.integers(0, 40, rows), rng.standard_normal(rows)
    y = rng.logistic(size=rows) < 2 * np.sin(item * 1.7) + x
    return pd.DataFrame({"y": y, "item_id": item, "user_id": rng.integers(0, users, rows), "x": x})


def rows_in(folder):
    model = et.load(folder)
    return {name: contents(model.store[name]) for name in model.store}


@pytest.fixture
def few_trials(monkeypatch):
    monkeypatch.setattr(search, "MOST_LEVEL", 1)


def test_rows_that_spill_change_no_choice_and_no_bit(few_trials, tmp_path):
    data = et.Dataset(log_of(8000), "y", sparse="user_id")
    found = []
    for name, memory in {"free": None, "capped": "4MB"}.items():
        model = et.models.DCN(data.schema, 64, [4], memory=memory, path=tmp_path, threads=1)
        result = model.fit(data, epochs="auto", verbose=False)
        assert (result["hit_rate"] < 0.9) == bool(memory)
        model.save(tmp_path / name)
        found.append((result["chosen"], rows_in(tmp_path / name)))
    assert len(found[0][0]["trials"]) > 2
    assert found[0] == found[1]


def test_the_whole_process_stays_under_its_cap(tmp_path):
    log_of(10_500).to_parquet(tmp_path / "rows")
    job = ["train", tmp_path / "rows", "--label", "y", "--threads", 1, "--sparse", "user_id"]
    free = run_json(*job, "--out", tmp_path / "free")
    capped = [*COMMAND, *job, "--out", tmp_path / "capped", "--memory", "280MB", "--json"]
    printed = subprocess.check_output([sys.executable, "-c", PEAK, *map(str, capped)], text=True)
    result, _, peak = printed.strip().rpartition("\n")
    assert int(peak) < 280e6
    assert json.loads(result)["chosen"] == free["chosen"]
    assert free["chosen"]["trials"][-1]["model"] == "ensemble"
    assert rows_in(tmp_path / "capped") == rows_in(tmp_path / "free")
    assert not list((tmp_path / "capped").glob("*embertide-*"))


@pytest.mark.skipif(not _core.device_kind(), reason="the build has no back end for devices")
def test_a_device_that_is_too_small_for_the_rows_chooses_and_scores_as_the_cpu(tmp_path):
    rows, test = log_of(3000, users=2000), log_of(500, 1, 2000)
    job = SMALL | {"sparse": "user_id"}
    on_cpu = et.train(rows, tmp_path / "cpu", **job)["chosen"]
    job |= {"device": _core.device_kind(), "device_memory": "64kB"}
    chosen = et.train(rows, tmp_path / "device", **job)["chosen"]
    assert chosen | {"trials": 0} == on_cpu | {"trials": 0}
    scores = [et.load(tmp_path / name).predict(test) for name in ("cpu", "device")]
    np.testing.assert_allclose(*scores, atol=5e-3)


def test_two_processes_try_both_models_and_choose_and_score_as_one(tmp_path):
    rows, test = log_of(10_500, users=200), log_of(500, 1, 200)
    job = {"label": "y", "threads": 1, "verbose": False}
    one, two = (et.train(rows, tmp_path / f"{n}", processes=n, **job)["chosen"] for n in (1, 2))
    assert {each["model"] for each in two["trials"]} == {"dcn", "ensemble"}
    assert one | {"trials": 0} == two | {"trials": 0}
    np.testing.assert_allclose(*(et.load(tmp_path / n).predict(test) for n in "12"), atol=5e-3)


@pytest.mark.parametrize("memory", [None, "4GB"])
def test_histories_reach_the_trials_and_the_model_keeps_each_event_once(
    memory, few_trials, tmp_path
):
    """Users like the items of one parity, and each has too few rows to tell which by the id."""
    rng = np.random.default_rng(0)
    user, item = rng.integers(0, 400, 4000), rng.integers(0, 10, 4000)
    y = (user % 2 == item % 2) ^ (rng.random(4000) < 0.05)
    log = pd.DataFrame({"y": y, "user": user, "item": item, "ts": np.arange(4000)})
    job = SMALL | {"user": "user", "item": "item", "time": "ts", "ignore": "ts,user"}
    job |= {"memory": memory, "eval": log[3500:], "batch_size": 20}
    result = et.train(log[:3500], tmp_path / "chosen", **job)
    assert max(each["auc"] for each in result["chosen"]["trials"]) > 0.8
    assert result["auc"] > 0.85
    et.train(log[:3500], tmp_path / "plain", epochs=1, **job)
    kept = (inner(et.load(tmp_path / name)).core.attachments() for name in ("chosen", "plain"))
    assert next(kept) == next(kept) != {}
