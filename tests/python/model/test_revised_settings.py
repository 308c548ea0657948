"""Trained models that go on under other settings, or with another network."""

import sys

import cloudpickle
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import embertide as et
from embertide._base.face import inner
from helpers import contents, folder_bytes, run

cloudpickle.register_pickle_by_value(sys.modules[__name__])

SMALL = {"label": "click", "batch_size": 100, "threads": 1, "verbose": False, "epochs": 1}


@pytest.fixture(scope="module")
def monday(clicks, tmp_path_factory):
    folder = tmp_path_factory.mktemp("monday")
    options = {"model": "wide_deep", "dim": 4, "hidden": [8, 8], "lr": 0.01, "row_decay": 0.1}
    et.train(clicks / "train", folder, min_count=20, expire_after=40, **options, **SMALL)
    return folder


def revised(folder, **options):
    return et.revise(folder, verbose=False, **options)


def whole_rows(model, name):
    stored = inner(model.store[name])
    chunks = stored.chunks(10**6, stored.width)
    return {key: row.tobytes() for each in chunks for key, row in zip(*each, strict=True)}


def tables_of(model):
    return {name: contents(model.store[name]) for name in model.store}


def settings(model, name):
    return inner(model.store[name]).settings


def test_a_new_rate_is_the_old_one_under_a_schedule(clicks, monday):
    model, wanted = revised(monday, lr=0.005), et.load(monday)
    assert whole_rows(model, "id_0") == whole_rows(wanted, "id_0")
    model.fit(clicks / "train", max_steps=1, verbose=False)
    wanted.fit(clicks / "train", max_steps=1, warmup_steps=2, verbose=False)
    assert_allclose(model.predict(clicks / "test"), wanted.predict(clicks / "test"), atol=1e-6)
    model = revised(monday, table_lr=0.5, tables={"id_1": {"lr": 0.25}})
    assert [settings(model, f"id_{i}")["optimizer"]["lr"] for i in range(2)] == [0.5, 0.25]


@pytest.mark.parametrize(
    "options",
    [
        {"min_count": 1},
        {"min_count": 5, "expire_after": 1000},
        {"optimizer": "adagrad"},
        {"table_optimizer": "rowwise_adam", "row_decay": 0},
        {"dropout": 0.3},
        {"negative_rate": 0.25},
        {"freeze": "*"},
    ],
)
def test_settings_change_no_score(clicks, monday, options, tmp_path):
    before, wanted = folder_bytes(monday), et.load(monday)
    revised(monday, **options).save(tmp_path)
    model = et.load(tmp_path)
    assert_allclose(model.predict(clicks / "test"), wanted.predict(clicks / "test"), atol=1e-6)
    assert tables_of(model) == tables_of(wanted)
    model.fit(clicks / "train", verbose=False)
    assert folder_bytes(monday) == before


def test_a_copy_of_the_rows_keeps_state_counts_ages_and_decay(clicks, monday):
    """One table's new type of rows has all tables copied, and the others must go on alike."""
    model = revised(monday, tables={"id_3.wide": {"rows": "fp16"}}, freeze="id_3.wide")
    wanted = revised(monday, freeze="id_3.wide")
    for each in (model, wanted):
        each.store["id_3.wide"].remove(list(contents(each.store["id_3.wide"])))
        each.fit(clicks / "test", verbose=False)
    assert all(whole_rows(model, name) == whole_rows(wanted, name) for name in wanted.store)
    assert settings(model, "id_3.wide")["rows"] == "fp16"


def test_ftrl_keeps_its_weights_under_another_rate(clicks, tmp_path):
    et.train(clicks / "train", tmp_path, model="lr", optimizer="ftrl", **SMALL)
    wanted = et.load(tmp_path).predict(clicks / "test")
    for options in ({"lr": 0.005}, {"table_l2": 100}):
        model = revised(tmp_path, **options)
        model.fit(clicks / "train", max_steps=1, warmup_steps=10**6, verbose=False)
        assert_allclose(model.predict(clicks / "test"), wanted, atol=0.02)


def test_a_shorter_life_ends_rows_and_a_longer_one_brings_none_back(tmp_path):
    data = et.Dataset({"id": range(100), "y": [0, 1] * 50}, "y", 1, sparse="id", shuffle=False)
    model = et.models.MLP(data.schema, 2, [], expire_after=30)
    model.fit(data, max_steps=50, verbose=False)
    model.save(tmp_path)
    for life, first in [(10, 40), (1000, 20)]:
        assert sorted(contents(revised(tmp_path, expire_after=life).store["id"])) == [
            *range(first, 50)
        ]


def test_frozen_tables_stay_and_thaw_whole(clicks, monday, tmp_path):
    old = tables_of(et.load(monday))
    et.train(clicks / "train", tmp_path, init_from=monday, freeze="id_0,id_1", **SMALL)
    et.train(clicks / "train", tmp_path, init_from=tmp_path, **SMALL)
    same = {name for name, rows in tables_of(et.load(tmp_path)).items() if rows == old[name]}
    assert same == {"id_0", "id_1", "id_0.wide", "id_1.wide"}
    model = revised(tmp_path, freeze=[])
    assert contents(model.store["id_0"]) == old["id_0"]
    assert settings(model, "id_0")["expire_after"] == 40
    model.fit(clicks / "train", max_steps=1, verbose=False)
    assert contents(model.store["id_0"]) != old["id_0"]


def test_a_negative_rate_thins_the_rows_and_stays_calibrated(clicks, monday, tmp_path):
    result = et.train(clicks / "train", tmp_path, init_from=monday, negative_rate=0.3, **SMALL)
    assert result["rows"] < 4000
    thinned = et.load(tmp_path).predict(clicks / "test")
    assert abs(thinned.mean() - et.load(monday).predict(clicks / "test").mean()) < 0.06
    back = revised(tmp_path, negative_rate=1)
    assert_allclose(back.predict(clicks / "test"), thinned, atol=1e-6)
    assert back.summary() == et.load(monday).summary()


def test_another_network_over_the_same_tables(clicks, monday, tmp_path):
    old, model = et.load(monday), revised(monday, model="dcn_v2", hidden=[6])
    assert model.summary() == et.models.DCNv2(old.schema, 4, [6]).summary()
    assert list(model.store) == [name for name in old.store if not name.endswith(".wide")]
    assert all(whole_rows(model, name) == whole_rows(old, name) for name in model.store)
    model.fit(clicks / "train", verbose=False)
    assert model.evaluate(clicks / "test")["auc"] > old.evaluate(clicks / "test")["auc"] - 0.03
    first, second = (inner(x).core.weights() for x in (old, revised(monday, hidden=[8, 5])))
    assert_array_equal(first["hidden0.weight"], second["hidden0.weight"])
    assert second["hidden1.weight"].shape == (5, 8)
    assert (
        settings(revised(monday, model="lr", row_decay=0), "id_0.wide")["optimizer"]["type"]
        == "ftrl"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dim": 8}, "has 4, which cannot change; train a new model, or declare"),
        ({"cross_layers": 2}, "--cross-layers does not apply to --model wide_deep"),
        ({"freeze": "nothing"}, "no table 'nothing'"),
        ({"ignore": "nothing"}, "no column 'nothing'"),
        ({"tables": {"id_0": {"pretrained": "x.parquet"}}}, "has been trained"),
        ({"optimizer": "ftrl"}, "--row-decay does not apply to ftrl"),
    ],
)
def test_what_cannot_change_is_refused(monday, options, message):
    with pytest.raises(ValueError, match=message):
        revised(monday, **options)


def test_a_budget_and_processes_change_no_bit(tmp_path):
    ids = np.arange(60_000)
    data = et.Dataset({"a": ids, "b": ids, "y": ids % 2}, "y", 2000, sparse="a,b")
    old = et.models.MLP(data.schema, 16, [], memory="12MB", table_optimizer=et.Adam(row_decay=1))
    old.fit(data, verbose=False)
    old.save(tmp_path)
    model = revised(tmp_path, ignore="a", memory="12MB")
    assert model.store.stats()["keys_on_disk"] > 0
    sharded = et.parallel(2)(lambda: revised(tmp_path, ignore="a"))()
    assert whole_rows(model, "b") == whole_rows(sharded, "b") == whole_rows(old, "b")


def test_days_of_logs_from_the_command_line(visits, tmp_path):
    def train(columns, *flags, out="model"):
        table = pa.table({name: visits[name] for name in ["click", "item_id", *columns]})
        pyarrow.csv.write_csv(table, tmp_path / "day.csv")
        common = ["--label", "click", "--threads", 1, "--epochs", 1, "--out", out]
        return run("train", "day.csv", *common, *flags, cwd=tmp_path)

    assert train(["user_id", "z"], "--hidden", 8).returncode == 0
    again = ["--init-from", "model"]
    told = train(["user_id", "z", "x", "spend"], *again, "--dense", "x", "--lr", 0.002).stderr
    assert "added   1 feature ('x')" in told and "dropped nothing" in told
    assert "to 0.002" in told and "not learned: 'spend'" in told
    assert "for good, name it with --ignore" in train(["z", "x"], *again).stderr
    assert "dropped 1 feature ('user_id')" in train(["z", "x"], *again, out="other").stderr
    flags = [*again, "--ignore", "user_id,z", "--sparse", "shop_id", "--dense", "x"]
    for name, steps in [("whole", []), ("part", ["--max-steps", 5]), ("part", ["--resume"])]:
        assert train(["z", "x", "shop_id"], *flags, *steps, out=name).returncode == 0
    assert_array_equal(*(et.load(tmp_path / name).predict(visits) for name in ("whole", "part")))
    told = train(["x", "shop_id"], "--init-from", "whole", *flags[2:]).stderr
    assert "added   nothing\ndropped nothing" in told and "saved the model" in told


def test_attachments_carry_over(monday, tmp_path):
    (tmp_path / "file").write_bytes(b"kept")
    inner(model := et.load(monday)).core.attach("extra", str(tmp_path / "file"))
    model.save(tmp_path / "model")
    assert bytes(inner(revised(tmp_path / "model", lr=0.5)).core.attachment("extra")) == b"kept"
