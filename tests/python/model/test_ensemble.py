"""Members that learn apart and score together, and `train`'s choice of such a model."""

import numpy as np
import pyarrow as pa
import pytest

import embertide as et
from embertide import _core
from embertide._base.face import inner
from embertide._model.fit import search
from embertide._model.fit.training import Training
from embertide.features import Label
from helpers import contents
from served import check_served

LABELS = ["click", Label("spend", task="regression"), Label("shelf", task="multiclass")]


def member(graph, name):
    x = graph.concat([graph.embeddings(dim=3, own_tables=name), graph.dense()])
    return graph.linear(graph.linear(x, 8, "relu", name=name), graph.output_width, name=f"{name}2")


@pytest.mark.parametrize("device", sorted({"cpu", _core.device_kind() or "cpu"}))
def test_members_learn_as_they_would_alone_and_their_outputs_are_averaged(visits, device, tmp_path):
    data = et.Dataset(visits[:1200], LABELS, 100, ignore="buy")

    def trained(*names):
        graph = et.Graph(data.schema)
        members = [member(graph, name) for name in names]
        x = graph.ensemble(members) if len(names) > 1 else members[0]
        graph.output(x, raw=x)
        model = et.Model(graph, optimizer=et.Adam(0.01, eps=1e-3), device=device)
        return model, model.fit(data, verbose=False)["loss"]

    whole, loss = trained("a", "b", "c")
    alone, losses = zip(*map(trained, "abc"), strict=True)
    assert loss == pytest.approx(np.mean(losses), rel=1e-5)
    for name, weights in inner(alone[1]).core.weights().items():
        np.testing.assert_allclose(inner(whole).core.weights()[name], weights, atol=1e-5)
    raw = [each.predict(visits, output="raw") for each in alone]
    assert np.abs(raw[0] - raw[1]).max() > 0.1
    np.testing.assert_allclose(whole.predict(visits, output="raw"), np.mean(raw, 0), atol=1e-5)
    check_served(whole, visits, tmp_path)


def test_what_could_not_be_trained_apart_is_refused(visits):
    def model(ending):
        graph = et.Graph(et.Dataset(visits, "click", ignore="buy,spend,shelf").schema)
        mean = graph.ensemble([member(graph, "a"), member(graph, "b")])
        return et.Model(graph.output(ending(graph, mean)))

    with pytest.raises(ValueError, match="'late' has weights, so it cannot follow an ensemble"):
        model(lambda graph, mean: graph.bias(mean, name="late"))
    with pytest.raises(ValueError, match="can have one ensemble"):
        model(lambda graph, mean: graph.ensemble([mean, mean * 2]))
    with pytest.raises(ValueError, match="inputs of one shape"):
        model(lambda graph, mean: graph.ensemble([mean, graph.dense()]))


def noisy(rows):
    """Weak, separate effects of many ids, in which a large network finds mostly noise."""
    rng = np.random.default_rng(0)
    ids = {f"{name}_id": rng.integers(0, 150, rows) for name in "abcdef"}
    logit = sum(rng.normal(0, 0.4, 150)[each] for each in ids.values())
    return pa.table({"y": rng.logistic(size=rows) < logit, **ids})


ROWS = noisy(3000)


@pytest.fixture
def train(monkeypatch, tmp_path):
    monkeypatch.setattr(search, "RIVAL_ROWS", 2000)

    def train(name, data=ROWS, **options):
        result = et.train(data, tmp_path / name, label="y", threads=1, verbose=False, **options)
        model = et.load(tmp_path / name)
        assert inner(model).definition()["type"] == result.get("chosen", {}).get("model", "dcn")
        return result, {name: contents(model.store[name]) for name in model.store}

    return train


def rigged(monkeypatch, winner):
    """The trials run, but the verdict is given."""
    error = search.Search._error

    def judge(self, choice):
        error(self, choice)
        return 1.0 if self.subject.definition()["type"] == winner else 2.0

    monkeypatch.setattr(search.Search, "_error", judge)


def test_the_model_with_the_best_trial_is_chosen(train):
    chosen = train("m")[0]["chosen"]
    assert {each["model"] for each in chosen["trials"]} == {"dcn", "ensemble"}
    errors = {
        (each["model"], each["epochs"], each["decay"]): each["logloss"] * (1.001 - each["auc"])
        for each in chosen["trials"]
    }
    own = errors[chosen["model"], chosen["epochs"], chosen["decay"]]
    assert own * (1 - search.LEAST_GAIN) ** 2 <= min(errors.values())


@pytest.mark.parametrize("winner", ["dcn", "ensemble"])
def test_the_winner_is_what_its_flag_would_give(winner, train, monkeypatch):
    rigged(monkeypatch, winner)
    result, rows = train("open", rows="fp16", seed=3)
    named, named_rows = train("named", model=winner, rows="fp16", seed=3)
    assert (result["chosen"]["model"], rows) == (winner, named_rows)
    assert {each["model"] for each in named["chosen"]["trials"]} == {winner}


@pytest.mark.parametrize("given", [{"hidden": [8]}, {"epochs": 1}, {"data": ROWS[:1000]}])
def test_a_given_shape_or_few_rows_leave_no_choice(given, train, monkeypatch):
    rigged(monkeypatch, "ensemble")
    assert not any(name.endswith(".wide") for name in train("m", **given)[1])


def stop_after_a_checkpoint(training):
    if training._plan.checkpoints and training._job.steps >= 25:
        raise InterruptedError


def test_a_chosen_ensemble_resumes_and_trains_on(train, monkeypatch, tmp_path):
    rigged(monkeypatch, "ensemble")
    _, whole = train("whole")
    with monkeypatch.context() as patch:
        patch.setattr(Training, "_stop_if_asked", stop_after_a_checkpoint)
        with pytest.raises(InterruptedError):
            train("cut", checkpoint_every=25)
    assert et.checkpoints(tmp_path / "cut")
    with pytest.raises(ValueError, match="--model was 'ensemble'"):
        train("cut", resume=True, model="dcn")
    assert train("cut", resume=True)[1] == whole

    later = ROWS.append_column("x", [np.arange(len(ROWS)) % 7 + 0.5])
    changes = {"init_from": tmp_path / "whole", "dense": "x", "negative_rate": 0.5}
    assert et.train(later, tmp_path / "later", label="y", verbose=False, **changes)["steps"]
    assert et.inspect(tmp_path / "later")["model"] == "ensemble"
    found = et.explain(tmp_path / "later", later, verbose=False)["importance"]
    assert list(found)[-1] == "x"
