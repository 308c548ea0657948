"""Models whose tables have rows of 16 bits and row-wise Adam."""

import json
import sys

import cloudpickle
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import embertide as et
from embertide import _core
from helpers import contents, run, run_json
from served import assert_close

cloudpickle.register_pickle_by_value(sys.modules[__name__])

COMPACT = {"rows": "fp16", "table_optimizer": et.RowWiseAdam(0.01, eps=1e-4)}
SMALL = {"epochs": 1, "label": "click", "hidden": [8], "batch_size": 128, "verbose": False}


def trained(table, fit=None, **options):
    data = et.Dataset(table, "click", 64, ignore="buy,spend,shelf")
    model = et.models.WideDeep(data.schema, 6, [8], optimizer=et.Adam(0.01, eps=1e-4), **options)
    model.fit(data, verbose=False, **fit or {})
    return model


def tables_of(model):
    return {name: contents(model.store[name]) for name in model.store}


@pytest.fixture(scope="module")
def wanted(visits):
    return trained(visits, **COMPACT).predict(visits)


def test_it_learns_what_rows_of_floats_learn(visits, wanted):
    full = trained(visits, **COMPACT | {"rows": "fp32"}).predict(visits)
    assert full.std() > 0.1
    assert 0 < np.abs(wanted - full).mean() < 1e-3


@pytest.mark.skipif(not _core.device_kind(), reason="the build has no back end for devices")
def test_a_device_matches_the_cpu(visits, wanted):
    model = trained(visits, **COMPACT, device=_core.device_kind(), device_memory="12kB")
    assert np.abs(model.predict(visits) - wanted).mean() < 1e-3


def check_overflow():
    """Of two processes, only one owns the row at fault."""
    data = et.Dataset({"click": [0, 1, 1, 1], "id": [7, 7, 7, 7]}, "click", sparse="id")
    model = et.models.MLP(data.schema, 16, [8], rows="fp16", table_optimizer=et.Adam(1e6))
    model.store["id"].lookup([7])
    before = model.predict(data)
    with pytest.raises(ValueError, match="key 7 in table 'id' would overflow"):
        model.fit(data, verbose=False)
    assert model.store.steps == 0
    assert_array_equal(model.predict(data), before)


def stepped_store():
    """Each key's gradient comes from one process, so no sum has another order."""
    store = et.Store()
    table = store.table("t", 5, et.RowWiseAdam(), rows="fp16")
    ids = np.arange(100)[et.rank() :: et.world_size()]
    for _ in range(5):
        table.add_gradients(ids, table.lookup(ids) * 3)
        store.step()
    return store


def test_an_overflow_ends_a_fit_and_changes_nothing():
    check_overflow()


@pytest.mark.parametrize("engine", ["mpi", "torch"])
def test_processes_match_one(visits, wanted, engine):
    @et.parallel(2, engine=engine)
    def job():
        check_overflow()
        return trained(visits, **COMPACT), stepped_store()

    model, store = job()
    assert np.abs(model.predict(visits) - wanted).mean() < 1e-3
    assert contents(store["t"]) == contents(stepped_store()["t"])


def test_exports_and_deltas_hold_the_rows_exactly(visits, tmp_path):
    model = trained(visits, {"max_steps": 5}, **COMPACT)
    model.export(tmp_path / "export", "fp16")
    predictor = et.Predictor(tmp_path / "export")
    assert_close(predictor.predict(visits), model.predict(visits))
    model.fit(visits, verbose=False)
    model.export(tmp_path / "delta", "fp16", since=tmp_path / "export")
    predictor.apply(tmp_path / "delta")
    assert_close(predictor.predict(visits), model.predict(visits))


def test_a_run_resumes_to_the_bit_and_keeps_its_rows(clicks, tmp_path):
    options = SMALL | {"rows": "fp16", "table_optimizer": "rowwise_adam"}
    et.train(clicks / "train", out=tmp_path / "whole", **options)
    et.train(clicks / "train", out=tmp_path / "part", max_steps=9, **options)
    with pytest.raises(ValueError, match="--rows was 'fp16' and is now 'fp32'"):
        et.train(clicks / "train", out=tmp_path / "part", resume=True, **options | {"rows": "fp32"})
    et.train(clicks / "train", out=tmp_path / "part", resume=True, **options)
    assert tables_of(et.load(tmp_path / "part")) == tables_of(et.load(tmp_path / "whole"))
    described = et.inspect(tmp_path / "part")
    kinds = {(each["rows"], each["optimizer"]["type"]) for each in described["tables"]}
    assert kinds == {("fp16", "rowwise_adam")} and "compact_rows" not in described


def test_a_trained_model_can_take_them(visits, tmp_path):
    old = trained(visits, {"max_steps": 5})
    old.save(tmp_path)
    model = et.revise(tmp_path, rows="fp16", verbose=False)
    rows = old.store["item_id"].lookup(np.arange(30), train=False).astype(np.float16)
    assert_array_equal(model.store["item_id"].lookup(np.arange(30), train=False), rows)


def test_a_job_file_sets_rows_by_table(clicks, tmp_path):
    job = tmp_path / "job.toml"
    job.write_text('rows = "fp16"\n[tables.id_1]\nrows = "fp32"\n')
    et.train(clicks / "train", out=tmp_path / "m", config=job, max_steps=1, **SMALL)
    found = [each["rows"] for each in et.inspect(tmp_path / "m")["tables"]]
    assert found == ["fp16", "fp32", "fp16", "fp16"]
    job.write_text('[tables.id_1]\nrows = "fp8"\n')
    with pytest.raises(ValueError, match="table 'id_1': unknown rows 'fp8'"):
        et.train(clicks / "train", out=tmp_path / "m", config=job, **SMALL)


def test_inspect_and_profile_say_what_would_be_saved(clicks, tmp_path):
    keys = et.train(clicks / "train", out=tmp_path / "m", **SMALL)["keys"]
    flags = "--rows fp16 --table-optimizer rowwise_adam"
    saving = {"flags": flags, "memory": keys * (192 + 31), "compact_memory": keys * (68 + 31)}
    assert run_json("inspect", tmp_path / "m")["compact_rows"] == saving
    assert et.inspect(clicks / "train", label="click")["compact_rows"] == saving
    assert f"{flags} would hold all keys in" in run("inspect", tmp_path / "m").stdout
    profile = et.profile(data=clicks / "train", **SMALL)
    assert profile.result["compact_rows"] == profile.result["projection"]["compact_rows"] == saving
    assert str(profile).count(flags) == 1


@pytest.mark.parametrize(
    ("cell", "feature", "version"),
    [
        ("100000", et.features.Ids("a"), 1),
        ("1e+05", et.features.Ids("a"), 2),
        ("['x', 'y']", et.features.Ids("a", split=","), 2),
        ("14102109", et.features.Hour("a", format="%y%m%d%H"), 2),
    ],
)
def test_a_schema_that_version_1_would_misread_has_version_2(cell, feature, version, tmp_path):
    data = et.Dataset({"click": [0, 1], "a": [cell, cell]}, "click", features=[feature])
    model = et.models.LR(data.schema)
    model.save(tmp_path / "model")
    model.export(tmp_path / "export")
    for name in ("model", "export"):
        assert json.loads((tmp_path / name / "embertide.json").read_text())["version"] == version


@pytest.mark.parametrize(("name", "version"), [("DIN", 1), ("DLRM", 1), ("AutoInt", 2)])
def test_a_layer_that_version_1_lacks_has_version_2(name, version, tmp_path):
    rows = {"click": [0, 1], "x": [0.5, 1.5], "item": ["a", "b"], "seen": [["b"], ["a"]]}
    options = {"history": {"seen": "item"}} if name == "DIN" else {}
    model = getattr(et.models, name)(et.Dataset(rows, "click").schema, **options)
    model.save(tmp_path / "model")
    model.export(tmp_path / "export")
    for each in ("model", "export"):
        assert json.loads((tmp_path / each / "embertide.json").read_text())["version"] == version


@pytest.mark.parametrize(
    ("mode", "named", "version"), [("sum", False, 1), ("last", False, 2), ("sum", True, 2)]
)
def test_the_last_row_or_a_named_output_has_version_2(mode, named, version, tmp_path):
    graph = et.Graph(et.Dataset({"click": [0, 1], "seen": [["b"], ["a", "b"]]}, "click").schema)
    pooled = graph.pool(graph.sequence("seen", 4), mode)
    graph.output(graph.linear(pooled, 1), **({"pooled": pooled} if named else {}))
    et.Model(graph).save(tmp_path)
    assert json.loads((tmp_path / "embertide.json").read_text())["version"] == version
