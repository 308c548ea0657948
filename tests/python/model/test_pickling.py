"""Models and predictors are pickled whole."""

import copy
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import embertide as et
import make_pickles
from helpers import contents


def copied(thing):
    return pickle.loads(pickle.dumps(thing))


def trained(rows, **options):
    model = et.models.DCN(et.Dataset(rows, "click").schema, hidden=[8], threads=1, **options)
    model.fit(rows, verbose=False)
    return model


def test_another_process_scores_alike_when_the_folders_are_gone(visits, tmp_path):
    trained(visits).save(tmp_path / "saved/model")
    et.export(tmp_path / "saved/model", tmp_path / "saved/export", "int8")
    scorers = [et.load(tmp_path / "saved/model"), et.Predictor(tmp_path / "saved/export")]
    shutil.rmtree(tmp_path / "saved")
    code = (
        "import pickle, sys; scorers, rows = pickle.load(sys.stdin.buffer); "
        "pickle.dump([each.predict(rows) for each in scorers], sys.stdout.buffer)"
    )
    given = pickle.dumps((scorers, visits))
    done = subprocess.run([sys.executable, "-c", code], input=given, capture_output=True)
    assert done.returncode == 0, done.stderr
    for scorer, scores in zip(scorers, pickle.loads(done.stdout), strict=True):
        np.testing.assert_array_equal(scores, scorer.predict(visits))


@pytest.mark.parametrize("duplicate", [copied, copy.copy, copy.deepcopy])
def test_a_copy_trains_on_as_the_original_does_and_apart_from_it(visits, duplicate):
    model = trained(visits, min_count=2)
    model.owner = "ads"
    twin, before = duplicate(model), model.predict(visits)
    assert (type(twin), twin.owner, twin.store.threads) == (et.models.DCN, "ads", 1)
    twin.fit(visits, verbose=False)
    np.testing.assert_array_equal(model.predict(visits), before)
    model.fit(visits, verbose=False)
    np.testing.assert_array_equal(twin.predict(visits), model.predict(visits))


def test_spilled_rows_come_along_and_the_budget_holds(tmp_path, monkeypatch, caplog):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    rows = {"click": np.arange(60_000) % 2, "user": np.arange(60_000)}
    data = et.Dataset(rows, "click", 1024, sparse="user")
    model = et.models.FM(data.schema, dim=32, memory="20MB", path=tmp_path / "spill")
    model.fit(data, verbose=False)
    wanted, pickled = contents(model.store["user"]), pickle.dumps(model)
    del model
    shutil.rmtree(tmp_path / "spill")
    twin = pickle.loads(pickled)
    assert "is not here" in caplog.text
    assert not list(scratch.glob("embertide-pickle-*"))
    assert contents(twin.store["user"]) == wanted
    assert twin.store.stats()["disk_hits"] > 0
    assert contents(copied(twin).store["user"]) == wanted


def test_a_predictor_keeps_its_deltas_and_takes_the_next(visits, tmp_path):
    model = trained(visits[:100], expire_after=1)
    model.export(tmp_path / "0")
    predictor = et.Predictor(tmp_path / "0")
    for day in (1, 2, 3):
        model.fit(visits[100 * day : 100 * day + 20], verbose=False)
        model.export(tmp_path / "delta", since=tmp_path / str(day - 1))
        model.export(tmp_path / str(day))
        predictor.apply(tmp_path / "delta")
        predictor = copied(predictor)
        whole = et.Predictor(tmp_path / str(day))
        assert predictor.steps == whole.steps
        np.testing.assert_array_equal(predictor.predict(visits), whole.predict(visits))


def test_a_missing_device_is_named(visits, caplog):
    model, twin = trained(visits), et.Model.__new__(et.Model)
    twin.__setstate__(model.__getstate__() | {"device": ["cuda:999", "1GB", "tf32"]})
    assert "'cuda:999', which is not here" in caplog.text
    np.testing.assert_array_equal(twin.predict(visits), model.predict(visits))


def test_a_newer_or_damaged_pickle_is_refused(visits):
    state, blank = trained(visits).__getstate__(), et.Model.__new__(et.Model)
    with pytest.raises(ValueError, match=r"has version 2.*upgrade"):
        blank.__setstate__(state | {"version": 2})
    with pytest.raises(ValueError, match=r"has no file 'notes\.txt'"):
        blank.__setstate__(state | {"files": {"notes.txt": b""}})
    cut = {name: content[:-9] for name, content in state["files"].items() if ".seg" in name}
    with pytest.raises((ValueError, OSError), match="damaged"):
        blank.__setstate__(state | {"files": state["files"] | cut})


def test_version_1_loads():
    stored = pickle.loads(
        Path(make_pickles.__file__).with_name("scorers-version-1.pickle").read_bytes()
    )
    for name in ("model", "predictor"):
        scores = stored[name].predict(make_pickles.ROWS)
        np.testing.assert_allclose(scores, stored["scores"], atol=1e-6)
