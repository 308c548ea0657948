"""What would give a useless model is named, and what only looks like it is not."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import embertide as et
from embertide import _core
from embertide.features import Buckets, Label
from helpers import run

ROWS = 20_000
NUMBER = Label("y", task="regression")


def log_of(y, seed=0, **more):
    rng = np.random.default_rng(seed)
    ids = {name: [f"{name}{i}" for i in rng.integers(0, 40, len(y))] for name in ("user", "item")}
    return {"y": y, **ids, **more}


def coins(rate, rows=ROWS):
    return (np.random.default_rng(1).random(rows) < rate).astype(int)


def fit(source, label="y", **options):
    data = et.Dataset(source, label, **options)
    model = et.models.LR(data.schema)
    model.fit(data, verbose=False)
    return model


@pytest.mark.parametrize(
    ("y", "label", "message"),
    [
        (np.ones(500), "y", "'y' is 1 in every row"),
        (np.full(500, 7.5), NUMBER, "'y' is 7.5 in every row"),
        (1e9 + coins(0.5, 500), NUMBER, "subtract an offset"),
        (1 + coins(0.5, 500), Label("y", threshold=4), "is 0 in every row.*--threshold"),
        (["a"] * 500, Label("y", task="multiclass", classes=["b", "a"]), "'y' is 'a' in every"),
        (np.zeros(500), ["other", "y"], "'y' is 0 in every row"),
        (coins(0.5, 500), Label("y", loss_weight=0), "loss_weight of 0"),
    ],
    ids=range(7),
)
def test_a_label_that_teaches_nothing(y, label, message, caplog):
    fit(log_of(y, other=np.arange(500) % 2), label)
    [said] = caplog.messages
    assert all(part in said for part in message.split(".*"))


def test_a_label_of_one_text_is_refused():
    with pytest.raises(ValueError, match="'y' is 'yes' in every row"):
        fit(log_of(["yes"] * 500))


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_a_scale_whose_square_does_not_fit_is_named(scale, caplog):
    assert et.Dataset(log_of(scale * coins(0.5, 500)), NUMBER).schema.labels == ("y",)
    assert "give it in other units" in caplog.text


@pytest.mark.parametrize(("min_count", "is_named"), [(2, False), (1000, True)])
def test_a_min_count_that_no_id_reaches_is_named(min_count, is_named, caplog):
    data = et.Dataset(log_of(coins(0.5, 500)), "y")
    et.models.LR(data.schema, min_count=min_count).fit(data, verbose=False)
    assert ("min_count=1000 times" in caplog.text) == is_named


def test_labels_are_judged_by_the_rows_that_count(caplog):
    y = coins(0.5, 500)
    model = fit(log_of(y, w=np.ones(500)), weight="w")
    assert not caplog.messages
    model.fit(log_of(y, w=y), verbose=False)
    model.fit(log_of(y, w=0 * y), verbose=False)
    model.evaluate(log_of(y, w=0 * y))
    one_value, no_weight, no_metrics = caplog.messages
    assert "'y' is 1 in every row that was trained on with a weight above 0" in one_value
    assert "'w' is 0 in every row" in no_weight and "'w' is 0 in every row" in no_metrics


def normal(rows=ROWS):
    return np.random.default_rng(1).standard_normal(rows)


TWO_WINDOWS = {"shuffle_window": ROWS // 2}
UNSHUFFLED = {"shuffle": False}


@pytest.mark.parametrize(
    ("y", "label", "options", "is_sorted"),
    [
        (np.sort(coins(0.3)), "y", TWO_WINDOWS, True),
        (np.sort(coins(0.3)), "y", {"shuffle_window": ROWS - 1000}, True),
        (np.sort(coins(0.01)), "y", TWO_WINDOWS, True),
        (np.sort(coins(0.01))[::-1], "y", UNSHUFFLED | {"batch_size": 7}, True),
        (np.sort(normal()), NUMBER, TWO_WINDOWS, True),
        (np.sort(np.exp(normal())), NUMBER, TWO_WINDOWS, True),
        (np.repeat([0, 3, 1, 2], ROWS // 4), Label("y", task="multiclass"), TWO_WINDOWS, True),
        (np.sort(coins(0.3)), "y", {}, False),
        (coins(0.0005), "y", UNSHUFFLED, False),
        (coins(np.linspace(0.05, 0.7, ROWS)), "y", UNSHUFFLED, False),
        (coins(np.linspace(0.001, 0.02, ROWS)), "y", UNSHUFFLED, False),
        (coins(0.5, 200), "y", UNSHUFFLED | {"batch_size": 1}, False),
        (1e9 + 1e3 * (normal() + np.linspace(0, 2, ROWS)), NUMBER, UNSHUFFLED, False),
        (np.exp(2 * normal()), NUMBER, UNSHUFFLED, False),
    ],
    ids=range(14),
)
def test_sorting_is_told_from_drift_and_rarity(y, label, options, is_sorted, caplog):
    fit(log_of(y), label, **options)
    assert ["in order of label 'y'" in each for each in caplog.messages] == [True] * is_sorted


def two_processes(folder, streams):
    train = ["train", folder / "data", "--label", "y", "--model", "lr", "--out", folder / "m"]
    train += ["--epochs", 1, "--shuffle-window", 1000]
    done = run(*train, "--processes", 2, "--streams", streams)
    assert done.returncode == 0, done.stderr
    return done.stderr


def test_a_job_judges_the_batches_of_all_its_processes_together(tmp_path):
    (tmp_path / "data").mkdir()
    for y in (0, 1):
        pq.write_table(pa.table(log_of([y] * 4000, y)), tmp_path / "data" / f"{y}.parquet")
    assert two_processes(tmp_path, streams=1).count("in order of label 'y'") == 1
    assert "label 'y'" not in two_processes(tmp_path, streams=2)
    other = tmp_path / "other.parquet"
    pq.write_table(
        pa.table(log_of(coins(0.5, 300)) | {"item": [f"n{i}" for i in range(300)]}), other
    )
    train = ["train", tmp_path / "data", "--label", "y", "--model", "lr", "--eval", other]
    said = run(*train, "--out", tmp_path / "n", "--processes", 2).stderr
    assert said.count("ids in 'item' are unknown") == 1


@pytest.mark.parametrize("way", ["predict", "evaluate", "export", "export evaluate", "request"])
def test_unknown_ids_are_named_when_they_were_known_in_training(way, tmp_path, caplog):
    log = log_of(coins(0.5, 400), visit=np.arange(400), age=normal(400))
    model = fit(log, sparse="visit", features=[Buckets("age", quantiles=3)])
    model.export(tmp_path)

    def said(**changes):
        caplog.clear()
        predictor, rows = et.Predictor(tmp_path), log | {"visit": -1 - log["visit"]} | changes
        {
            "predict": model.predict,
            "evaluate": model.evaluate,
            "export": lambda rows: predictor.predict(et.Dataset(rows)),
            "export evaluate": predictor.evaluate,
            "request": lambda rows: [predictor.predict(rows), predictor.predict(rows)],
        }[way](rows)
        return [each.split(" ids in ")[1].split(" are unknown")[0] for each in caplog.messages]

    upper = {name: [each.upper() for each in log[name]] for name in ("user", "item")}
    assert said() == said(user=upper["user"][:360] + log["user"][360:]) == []
    assert said(item=upper["item"]) == ["'item'"]
    assert said(**upper) == ["'user', 'item', 'visit'"]


@pytest.mark.parametrize("place", ["disk", "device", "frozen"])
def test_ids_are_known_wherever_their_rows_are(place, tmp_path, caplog):
    log = {"y": coins(0.5), "item": np.arange(ROWS) // 2}
    data = et.Dataset(log, "y", sparse="item")
    rows = {"key": np.arange(ROWS // 2), "vector": np.ones((ROWS // 2, 256), np.float32)}
    options = {
        "disk": {"memory": "24MB", "path": tmp_path},
        "device": {"device": _core.device_kind() or "cpu"},
        "frozen": {"tables": {"item": et.TableOptions(pretrained=rows, frozen=True)}},
    }[place]
    model = et.models.MLP(data.schema, 256, [4], **options)
    assert model.fit(data, data, verbose=False) and not caplog.messages
    assert (model.store.stats()["disk_hits"] > 0) == (place == "disk")
    model.predict({"item": -1 - log["item"]})
    assert "ids in 'item' are unknown" in caplog.text


def test_a_new_users_request_is_no_mistake(tmp_path, caplog):
    log = log_of(coins(0.5, 400))
    fit(log).export(tmp_path)
    predictor = et.Predictor(tmp_path)
    predictor.predict({"item": log["item"]}, shared={"user": "new"})
    predictor.predict({"item": "new", "user": "new"})
    predictor.predict({"item": log["item"][:100], "user": ["new"] * 100})
    assert not caplog.messages


def test_a_server_of_single_rows_is_told_of_misspelled_ids(tmp_path, caplog):
    log = log_of(coins(0.5, 400))
    fit(log).export(tmp_path)
    predictor = et.Predictor(tmp_path)
    for user, item in zip(log["user"][:100], log["item"], strict=False):
        predictor.predict({"user": user.upper(), "item": item.upper()})
    [said] = caplog.messages
    assert "ids in 'user', 'item' are unknown" in said


def test_columns_that_the_model_lacks_are_named(caplog):
    log = log_of(coins(0.5, 400))
    model = fit(log)
    wider = log | {"campaign": ["a", "b"] * 200, "at": np.arange(400)}
    model.fit(et.Dataset(wider, ignore="campaign").split(column="at", at=300)[0], verbose=False)
    assert not caplog.messages
    model.fit(wider, epochs=2, verbose=False)
    [said] = caplog.messages
    assert "without them: 'campaign', 'at';" in said


def test_a_streams_wait_for_its_shuffle_window_is_explained(caplog):
    log = log_of(coins(0.5, 400))
    model = fit(log)
    model.fit(et.Dataset(iter([log]), shuffle=False))
    model.fit(log)
    assert not caplog.messages
    model.fit(iter([log]))
    assert "waits for up to 1,000,000 rows" in caplog.text


def test_settings_cannot_be_assigned_but_other_names_can(tmp_path):
    model = fit(log_of(coins(0.5, 400)))
    model.export(tmp_path)
    table = et.Store().table("user", 4)
    for owner, name, way in [
        (model, "optimizer", "when you make the model"),
        (model, "lr", r"et\.Adam\(lr="),
        (model, "epochs", "to fit"),
        (model.graph, "output", r"graph\.output\(x\)"),
        (model.store, "memory", "when you make the Store"),
        (table, "optimizer", r"store\.table"),
        (et.Dataset({"id": [1]}), "shuffle", "when you make the Dataset"),
        (table, "weight", r"table\.assign"),
        (et.Predictor(tmp_path), "threads", "when you make the Predictor"),
    ]:
        with pytest.raises(AttributeError, match=rf"\.{name} cannot be assigned; .*{way}"):
            setattr(owner, name, 1)
        owner.remark = name
        assert owner.remark == name

    class Own(et.models.LR):
        def __init__(self, schema, lr):
            self.lr, self.optimizer = lr, et.SGD(lr)
            super().__init__(schema, optimizer=self.optimizer)

    assert Own(model.schema, 0.5).lr == 0.5
