"""The column of a user's earlier items, against a loop over all rows."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import embertide as et
from embertide._data.history import event_log
from helpers import bags_of, run_json

LENGTH = 4
START = 1_700_000_000
ASKED = {"user": "user", "item": "item", "time": "ts", "history_length": LENGTH}
JOB = {"label": "click", "hidden": [8], "batch_size": 50, "ignore": "ts", "verbose": False}
JOB |= {"epochs": 1}


def log_of(rows, seed, start=START):
    """In no order, with many equal times."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "click": rng.random(rows) < 0.5,
            "user": [f"u{n}" for n in rng.integers(0, 25, rows)],
            "item": rng.integers(100, 140, rows),
            "ts": start + rng.integers(0, 60, rows),
        }
    )


def histories(rows, events):
    ordered = list(events.sort_values("ts", kind="stable").itertuples())
    return [
        [e.item for e in ordered if e.user == row.user and e.ts < row.ts][-LENGTH:]
        for row in rows.itertuples()
    ]


def with_histories(rows, events):
    return rows.assign(item_history=histories(rows, events[events["click"]]))


def made(source, label="click", **options):
    return bags_of(et.Dataset(source, label, shuffle=False, **ASKED, **options), "item_history")


@pytest.fixture(scope="module")
def first():
    return log_of(600, 0)


@pytest.fixture(scope="module")
def second():
    return log_of(300, 1, START + 60)


@pytest.fixture(scope="module")
def saved(first, tmp_path_factory):
    folder = tmp_path_factory.mktemp("histories") / "model"
    et.train(first, folder, model="din", **ASKED, **JOB)
    return folder


def test_a_row_has_its_users_earlier_positives(first, tmp_path, monkeypatch):
    wanted = histories(first, first[first["click"]])
    assert made(first) == wanted
    first[:250].to_csv(tmp_path / "a.csv", index=False)
    first[250:].to_parquet(tmp_path / "b.parquet")
    monkeypatch.setattr(event_log, "RESIDENT_BYTES", 0)
    monkeypatch.setattr(event_log, "_BATCH_ROWS", 7)
    data = et.Dataset(sorted(tmp_path.iterdir()), "click", shuffle=False, **ASKED)
    data._inner.frugal = True
    assert bags_of(data, "item_history") == wanted
    assert bags_of(pickle.loads(pickle.dumps(data)), "item_history") == wanted


def test_without_a_binary_label_every_row_is_an_event(first):
    assert made(first, None) == histories(first, first)
    assert made(first, et.features.Label("click", task="regression")) == histories(first, first)


@pytest.mark.parametrize("now", [START + 1, START + 30, START + 59])
def test_nothing_leaks_from_the_present_or_the_future(first, now):
    late = first["ts"] >= now
    changed = first.assign(click=first["click"] ^ late, item=first["item"] + 1000 * late)
    before, after = (pd.Series(made(each)) for each in (first, changed))
    assert before[first["ts"] <= now].tolist() == after[first["ts"] <= now].tolist()
    assert (before.tolist() != after.tolist()) == (now < first["ts"].max())


def _text(form):
    def write(ms):
        return [datetime.datetime.fromtimestamp(x / 1000, datetime.UTC).strftime(form) for x in ms]

    return write


@pytest.mark.parametrize(
    "written",
    [
        lambda ms: ms,
        lambda ms: ms / 1000,
        lambda ms: ms * 10**6,
        lambda ms: (ms - ms.min()) / 1000,
        lambda ms: list(map(str, ms)),
        lambda ms: pa.array(ms, pa.timestamp("ms")),
        lambda ms: pa.array(ms * 1000, pa.timestamp("us", "Asia/Tokyo")),
        _text("%Y-%m-%dT%H:%M:%S.%fZ"),
        _text("%d/%m/%Y %H:%M:%S.%f"),
    ],
)
def test_times_count_to_parts_of_a_second(first, written):
    ms = (START * 1000 + (first["ts"] - START) * 170).to_numpy()
    rows = {name: first[name] for name in first} | {"ts": written(ms)}
    assert made(rows) == histories(first, first[first["click"]])


def test_rows_that_cannot_be_placed_have_none_and_are_in_none(caplog):
    rows = {
        "user": ["a", "a", None, None, "a", "a"],
        "item": [1, 2, 3, 4, None, 6],
        "ts": [1, None, 3, 4, 5, 6],
    }
    assert made(rows, None) == [[], [], [], [], [1], [1]]
    assert "3 rows lack 'user' or 'ts'" in caplog.text
    rows["ts"][1] = "soon"
    with pytest.raises(ValueError, match="'soon' is not a time"):
        made(rows, None)
    assert made(rows, None, skip_bad_rows=True) == [[], [], [], [], [1], [1]]


def test_other_rows_see_the_events_that_the_model_carries(saved, first, second, tmp_path):
    model = et.load(saved)
    assert [name for name in model.store if "item" in name] == ["item"]
    wanted = model.predict(with_histories(second, first))
    assert np.abs(wanted - model.predict(second.assign(item_history=[[]] * 300))).max() > 1e-5
    assert_array_equal(model.predict(second), wanted)
    assert_array_equal(model.predict(second[["user", "item"]]), wanted)
    assert model.evaluate(second) == model.evaluate(with_histories(second, first))

    plain = et.models.LR(et.Dataset(first, "click").schema)
    assert plain.evaluate(second, baseline=model)["baseline"]["logloss"] == pytest.approx(
        model.evaluate(second)["logloss"]
    )

    et.export(saved, tmp_path / "served")
    predictor = et.Predictor(tmp_path / "served")
    assert sorted(predictor.columns) == ["item", "user"]
    assert_allclose(predictor.predict(second[["user", "item"]]), wanted, atol=1e-6)
    own = second["user"] == "u3"
    request = {"item": second["item"][own], "ts": second["ts"][own]}
    assert_allclose(predictor.predict(request, {"user": "u3"}), wanted[own], atol=1e-6)
    fresh = {"user": "u3", "item_history": [101, 102]}
    assert_allclose(
        predictor.predict({"item": [100]}, fresh),
        model.predict([fresh | {"item": 100}]),
        atol=1e-6,
    )


def test_scoring_old_rows_shows_them_nothing_later(saved, first):
    model = et.load(saved)
    clicks = first[first["click"]].sort_values("ts", kind="stable")
    kept = clicks.groupby("user").tail(LENGTH)
    assert_array_equal(model.predict(first), model.predict(with_histories(first, kept)))


def test_a_dataset_that_asks_for_it_adds_its_own_events(saved, first, second):
    model, both = et.load(saved), pd.concat([first, second])
    wanted = model.predict(with_histories(second, both))
    assert_array_equal(model.predict(et.Dataset(second, **ASKED)), wanted)


def test_further_training_goes_on_from_them_and_resumes(saved, first, second, tmp_path):
    both, job = pd.concat([first, second]), JOB | {"init_from": saved, "epochs": 2}
    et.train(with_histories(second, both), tmp_path / "given", **job)
    et.train(second, tmp_path / "made", max_steps=4, **job)
    et.train(second, tmp_path / "made", resume=True, **job)
    later = log_of(100, 2, START + 200)
    wanted = et.load(tmp_path / "given").predict(with_histories(later, both))
    assert_array_equal(et.load(tmp_path / "made").predict(later), wanted)


def test_the_command_line_on_many_processes(first, second, tmp_path):
    both = pd.concat([first, second])
    both.to_parquet(tmp_path / "log.parquet")
    train = ["train", tmp_path / "log.parquet", "--label", "click", "--out", tmp_path / "model"]
    train += ["--user", "user", "--item", "item", "--time", "ts", "--history-length", LENGTH]
    train += ["--holdout-from", f"ts={START + 60}", "--processes", 2, "--memory", "600MB"]
    result = run_json(*train)
    wanted = et.evaluate(tmp_path / "model", with_histories(second, both))
    assert result["logloss"] == pytest.approx(wanted["logloss"], abs=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"time": None}, "needs --user, --item and --time"),
        ({"time": "user"}, "three different columns"),
        ({"item": "items"}, "no column 'items'"),
        ({"ignore": "item"}, "must be read as ids"),
        ({"user": "seen"}, "one id in each row of 'seen'"),
    ],
)
def test_what_makes_no_history_is_refused(first, change, message):
    with pytest.raises(ValueError, match=message):
        _ = et.Dataset(first.assign(seen=[[1, 2]] * len(first)), "click", **ASKED | change).schema


def test_a_models_history_cannot_change(saved, first):
    with pytest.raises(ValueError, match="has the length 4, not 9"):
        et.load(saved).fit(et.Dataset(first, "click", **ASKED | {"history_length": 9}))
    with pytest.raises(ValueError, match="read only once"):
        et.load(saved).fit(iter([first]))
    with pytest.raises(ValueError, match="made without a history"):
        et.models.LR(et.Dataset(first, "click").schema).fit(et.Dataset(first, "click", **ASKED))
