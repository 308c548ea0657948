"""What `train` chooses when it is given no epochs."""

import json
import math

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import roc_auc_score

import embertide as et
from embertide._base.face import around, inner
from embertide._data.reading import data as reading
from embertide._model.fit import search
from embertide._model.fit.tuning import Choice
from embertide.features import Ids, Label
from helpers import contents, run

SMALL = {"dim": 4, "hidden": [16], "threads": 1}


def steps_in(rows, seed=0):
    """The label follows an id, and a number whose effect jumps about."""
    rng = np.random.default_rng(seed)
    item, x = rng.integers(0, 40, rows), rng.integers(0, 20, rows) + 0.5
    logit = 2 * np.sin(item * 1.7) + 3 * (x.astype(int) % 2) - 1.5
    table = {"y": rng.logistic(size=rows) < logit, "item_id": item, "x": x}
    return pa.table(table), roc_auc_score(table["y"], logit)


ROWS, _ = steps_in(5000)
TEST, BEST_AUC = steps_in(3000, seed=1)


def train(out, data=ROWS, **options):
    return et.train(data, out, **{"label": "y", "verbose": False} | SMALL | options)


def state(model):
    model = model if isinstance(model, et.Model) else et.load(model)
    weights = {name: each.tobytes() for name, each in inner(model).core.weights().items()}
    return weights, {name: contents(model.store[name]) for name in model.store}


def fresh(bins=True):
    data = et.Dataset(ROWS, "y", bins=bins)
    return et.models.DCN(data.schema, **SMALL), data


@pytest.fixture(scope="module")
def chosen(tmp_path_factory):
    out = tmp_path_factory.mktemp("chosen")
    return out, train(out, eval=TEST)


def test_small_data_gets_near_the_best_possible_where_one_epoch_does_not(chosen, tmp_path):
    _, result = chosen
    assert result["auc"] > BEST_AUC - 0.01
    assert train(tmp_path, eval=TEST, epochs=1)["auc"] < BEST_AUC - 0.1
    assert result["rows"] == len(ROWS) * result["chosen"]["epochs"]
    assert len(result["epochs"]) == result["chosen"]["epochs"] > 1
    assert all(0.18 < each["rows"] / len(ROWS) < 0.22 for each in result["chosen"]["trials"])


def test_neither_the_test_labels_nor_the_placement_change_a_bit(chosen, tmp_path):
    wrong = TEST.set_column(0, "y", pa.array(~TEST["y"].to_numpy()))
    once = iter([wrong])
    result = train(tmp_path, eval=once, threads=2, checkpoint_every=7)
    assert state(tmp_path) == state(chosen[0])
    assert result["auc"] == pytest.approx(1 - chosen[1]["auc"])


def test_fit_does_the_same_when_asked_and_the_trials_leave_no_trace(chosen):
    model, data = fresh()
    result = model.fit(data, epochs="auto", verbose=False)
    assert state(model) == state(chosen[0])
    assert inner(model).core.tables().steps() == result["steps"]
    tables = inner(model).definition()["tables"]
    assert {each["optimizer"]["lr"] for each in tables} == {et.Adam().lr}


@pytest.mark.parametrize(
    "given", [{"epochs": 1}, {"lr": 1e-3}, {"max_steps": 10**6}, {"optimizer": "adam"}], ids=str
)
def test_a_flag_that_says_how_to_train_gives_the_plain_epoch(given, tmp_path):
    model, data = fresh(bins=False)
    model.fit(data, verbose=False)
    assert "chosen" not in train(tmp_path, **given)
    assert state(tmp_path) == state(model)


def test_large_data_streams_and_a_few_rows_get_one_epoch_and_are_told_why(
    tmp_path, monkeypatch, capsys
):
    def reason(data):
        rows = train(tmp_path, data, verbose=True)["rows"]
        assert et.load(tmp_path).schema.sparse == ("item_id",)
        return rows, capsys.readouterr().err.partition("one epoch, since ")[2].split("\n")[0]

    assert reason(iter([ROWS])) == (5000, "the data's size is not known")
    assert reason(ROWS[:99]) == (99, "there are too few rows to hold some out")
    monkeypatch.setattr(reading, "SMALL_CELLS", 3 * 5000 - 1)
    assert reason(ROWS) == (5000, "the data is large")


def test_an_id_that_came_once_is_not_admitted_by_a_second_epoch(tmp_path):
    table = pa.table({"y": np.arange(600) % 2, "id": np.arange(600) % 500})
    assert train(tmp_path, table, min_count=2)["keys"] == 100


def test_a_stopped_run_resumes_with_its_saved_choice(chosen, tmp_path, monkeypatch):
    model, data = fresh()
    model.fit(data, epochs="auto", callbacks=[lambda _: True], log_every=27, verbose=False)
    model.save(tmp_path)
    monkeypatch.setattr(search.Search, "run", None)
    model = et.load(tmp_path, threads=1)
    result = model.fit(data, epochs="auto", resume=True, verbose=False)
    assert result["chosen"] == chosen[1]["chosen"]
    assert state(model) == state(chosen[0])


def test_a_plain_run_resumes_plainly_and_a_chosen_one_takes_more_epochs(chosen, tmp_path):
    train(tmp_path / "a", max_steps=3)
    assert train(tmp_path / "a", resume=True)["steps"] == 20
    train(tmp_path / "b", epochs=1)
    assert state(tmp_path / "a") == state(tmp_path / "b")

    epochs, further = chosen[1]["chosen"]["epochs"], et.load(chosen[0], threads=1)
    further.fit(ROWS, verbose=False)
    train(tmp_path / "c")
    assert train(tmp_path / "c", resume=True)["rows"] == epochs * len(ROWS)
    train(tmp_path / "c", resume=True, epochs=epochs + 1)
    assert state(tmp_path / "c") == state(further) != state(chosen[0])


def test_a_choice_of_a_newer_release_is_refused(chosen):
    model = et.load(chosen[0])
    progress = json.loads(inner(model).core.progress())
    progress["tuning"]["version"] += 1
    inner(model).core.set_progress(json.dumps(progress))
    with pytest.raises(ValueError, match="newer release"):
        model.fit(ROWS, epochs="auto", resume=True)


@pytest.mark.parametrize("division", [{"fraction": 0.3}, {"column": "id", "at": 3500}], ids=str)
def test_trials_divide_only_the_rows_that_a_hold_out_leaves(division):
    table = pa.table({"y": np.arange(5000) % 2, "id": np.arange(5000)})
    data, _ = et.Dataset(table, "y", features=[Ids("id")]).split(**division)

    def ids(part):
        batches = around(et.Dataset, part).batches(schema=data.schema)
        return [key for batch in batches for key in batch.keys("id").tolist()]

    kept, held = map(ids, inner(data).trial_halves(0.2))
    assert sorted(kept + held) == sorted(ids(inner(data)))
    assert len(held) == pytest.approx(0.2 * 3500, rel=0.1)


def test_a_stand_in_trains_a_table_as_that_optimizer_would():
    data = et.Dataset(ROWS, "y")
    rule = {"lr": 0.05, "betas": (0.0, 0.99), "eps": 0.01, "row_decay": 0.5}
    direct = et.models.DCN(data.schema, optimizer=et.Adam(2**-8), table_optimizer=et.Adam(**rule))
    direct.fit(data, verbose=False)
    lent = et.models.DCN(data.schema, optimizer=et.Adam(2**-10))
    own = inner(lent).definition()["tables"][0]["optimizer"]
    schedule = {"stand_ins": {"item_id": own | rule}, "network_rate": 4}
    inner(lent).fit(data, None, search.Plan(schedule=schedule))
    assert state(lent) == state(direct)
    schedule["stand_ins"]["item_id"] = {"type": "sgd", "momentum": 0, "nesterov": False}
    schedule["stand_ins"]["item_id"] |= {"lr": 1, "l2": 0}
    with pytest.raises(ValueError, match="state of another kind of optimizer"):
        inner(lent).fit(data, None, search.Plan(schedule=schedule))


@pytest.mark.parametrize(
    ("level", "factors"), [(0, -1), (0, 0), (0, 1), (1, 0), (2, -1), (3, 1), (4, 0)]
)
def test_the_search_finds_the_bottom_of_a_bowl(level, factors):
    fading = search.FIRST_FADING * search.FADING_FACTOR**factors

    def error(choice):
        return 1 + (choice.level - level) ** 2 + math.log(choice.fading / fading) ** 2

    assert search.best_choice(error) == pytest.approx(Choice(level, fading))


def test_the_trials_work_is_bounded(monkeypatch, tmp_path):
    monkeypatch.setattr(search, "MOST_CELLS", 1000)
    chosen = train(tmp_path)["chosen"]
    assert (chosen["epochs"], chosen["trials"]) == (2, [])


def test_labels_of_every_kind_are_judged_together(visits, tmp_path):
    labels = ["click", Label("spend", task="regression"), Label("shelf", task="multiclass")]
    found = train(tmp_path, visits, label=labels, holdout=0.25)["labels"]
    assert found["shelf"]["accuracy"] > 0.99
    assert found["spend"]["rmse"] < 0.3


def test_bins_go_only_beside_inferred_numbers_with_three_values_or_more():
    rng = np.random.default_rng(0)
    table = {name: rng.random(4000) for name in ("y", "free", "given", "taken")}
    table["spike"] = np.where(rng.random(4000) < 0.9, 0, rng.integers(1, 200, 4000) + 0.5)
    table |= {"two": (table["y"] > 0.5) + 0.5, "taken.bucket": rng.choice(["a", "b"], 4000)}
    table["vector"] = list(rng.random((4000, 2)))
    schema = et.Dataset(pa.table(table), "y", dense="given", bins=True).schema
    assert schema.sparse == ("taken.bucket", "free.bucket", "spike.bucket")
    _, free, spike = inner(schema).sparse
    np.testing.assert_allclose(free["bounds"], np.arange(1, 10) / 10, atol=0.03)
    assert len(spike["bounds"]) > 30


def test_the_command_says_what_it_chose_and_warns_once(tmp_path):
    pq.write_table(ROWS[:1000].set_column(0, "y", pa.array([True] * 1000)), tmp_path / "rows")
    done = run("train", tmp_path / "rows", "--label", "y", "--hidden", 4, "--out", tmp_path / "m")
    assert done.returncode == 0, done.stderr
    assert "choosing the epochs on 20% of the training rows" in done.stderr
    assert done.stderr.count("chose ") == done.stderr.count("in every row that was trained") == 1
    assert "undefined" not in done.stderr


def test_fm_is_no_worse_than_lr_and_a_given_optimizer_reaches_all_of_it(tmp_path):
    def fit(model, **options):
        return et.train(ROWS, tmp_path, label="y", eval=TEST, model=model, epochs=1, **options)

    assert fit("fm")["logloss"] < fit("lr")["logloss"] + 0.002
    fit("fm", optimizer="adam")
    made = inner(et.load(tmp_path)).definition()
    assert [each["optimizer"] for each in made["tables"]] == [made["optimizer"]] * 2
    assert made["optimizer"]["lr"] == et.Adam().lr


def test_trials_read_a_side_table_which_bare_evaluation_rows_lack(chosen, tmp_path):
    keys = np.arange(20)
    side = pa.table({"shelf_id": keys, "x": keys + 0.5})

    def bare(table):
        return table.drop_columns("x").append_column("shelf_id", [table["x"].to_numpy() // 1])

    result = train(tmp_path, bare(ROWS), join=side, eval=bare(TEST), ignore="shelf_id")
    assert result["auc"] == pytest.approx(chosen[1]["auc"], abs=0.01)
