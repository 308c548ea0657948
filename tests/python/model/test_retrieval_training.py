import numpy as np
import pytest
import torch

import embertide as et
from embertide import _core
from embertide._model.retrieval import fitting
from event_logs import COLUMNS, as_table, by_first, cut, events_of, walks
from helpers import contents
from twin import Twin

KINDS = [et.models.TwoTower, et.models.SASRec]
QUIET = {"verbose": False}


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(fitting, "PATIENT_STEPS", 20)


class WholeLog:
    """As a twin's batch: each user's windows, and every item as a candidate."""

    def __init__(self, lists, length, shelves):
        self.windows = [
            (user, items[max(end - length - 1, 0) : end])
            for user, items in lists.items()
            for end in range(len(items), 1, -length)
        ]
        self.items = sorted({item for items in lists.values() for item in items})
        self.bags = {
            "item_history": [items[:-1] for _, items in self.windows],
            "user": [[user] for user, _ in self.windows],
            "item": [[item] for item in self.items],
            "shelf": [[shelves[item]] for item in self.items],
        }

    def __len__(self):
        return len(self.windows)

    def keys(self, feature):
        return np.concatenate(self.bags[feature])

    def offsets(self, feature):
        return np.cumsum([0, *map(len, self.bags[feature])])

    def key_weights(self, _):
        return None


class RetrievalTwin(Twin):
    def _input(self, batch, settings):
        self.batch = batch
        return None if settings["type"] == "targets" else super()._input(batch, settings)

    def _batch_softmax(self, _, queries, candidates, __):
        """A full softmax, without the other answers of the same window."""
        scores, losses = iter(queries @ candidates.T), []
        for _, items in self.batch.windows:
            answers = [self.batch.items.index(item) for item in items[1:]]
            for answer in answers:
                rivals = [i for i in range(len(candidates)) if i == answer or i not in answers]
                row = next(scores)
                losses.append(row[rivals].logsumexp(0) - row[answer])
        return torch.stack(losses)

    def loss(self, batch):
        return self.logits(batch).mean()


@pytest.mark.parametrize("kind", KINDS)
def test_a_step_is_that_of_a_pytorch_twin(kind):
    lists = walks(25, 20) | {7: [500, 501, 500, 501, 503], 8: [505]}
    shelves = {item: item % 3 for item in range(500, 520)}
    join = {"item": list(shelves), "shelf": list(shelves.values())}
    events = events_of(lists, history_length=6, batch_size=999, join=join, sparse="shelf")
    model = kind(events.schema, 8, dropout=0, optimizer=et.SGD(0.01))
    twin = RetrievalTwin(model, [batch := WholeLog(lists, 6, shelves)])
    loss = twin.backward(batch)
    assert model.fit(events, epochs=1, **QUIET)["loss"] == pytest.approx(loss, rel=1e-5)
    found = model._inner.core.weights()
    found |= {name: model.store[name].lookup(keys) for name, keys in twin.keys.items()}
    for name, start in (twin.weights | twin.tables).items():
        gradient = (start.detach().numpy() - found[name]) / 0.01
        np.testing.assert_allclose(gradient, start.grad.to_dense(), 1e-3, 1e-4, err_msg=name)


def test_sampled_negatives_estimate_the_loss_over_all_items():
    rng = np.random.default_rng(0)
    lists = {user: (rng.zipf(1.2, 3) % 900).tolist() for user in range(3000)}
    events, losses = events_of(lists, batch_size=32), []
    for negatives in (50, 900):
        model = et.models.TwoTower(
            events.schema, 16, negatives=negatives, temperature=0.5, optimizer=et.SGD(0)
        )
        losses.append(model.fit(events, epochs=1, **QUIET)["loss"])
    assert losses[0] == pytest.approx(losses[1], abs=0.05)


@pytest.mark.parametrize("kind", KINDS)
def test_it_stops_early_then_trains_on_the_last_events_too(kind):
    lists = walks()
    events, told = events_of(cut(lists, slice(-1)), batch_size=32), []
    model = kind(events.schema, 16, optimizer=et.Adam(0.01))
    result = model.fit(
        events, as_table(cut(lists, slice(-1, None))), callbacks=[told.append], **QUIET
    )
    answers = sum(len(items) - 2 for items in lists.values())
    assert result["epochs"][0]["rows"] == answers - len(lists)
    assert result["epochs"][-1]["rows"] == answers
    assert result["holdout"]["ndcg"] == max(each["ndcg"] for each in told if "ndcg" in each)
    assert result["ndcg"] > 0.8 > 0.2 > result["popularity"]["ndcg"]


def test_the_evaluation_events_do_not_steer_the_run():
    events, found = events_of(lists := walks(100), batch_size=32), []
    for later in (None, as_table({user: [500] for user in lists})):
        model = et.models.SASRec(events.schema, 8, optimizer=et.Adam(0.03))
        model.fit(events, later, **QUIET)
        found.append(model.item_vectors())
    assert found[0] == found[1]


def state(model):
    weights = {name: each.tobytes() for name, each in model._inner.core.weights().items()}
    return weights, [contents(model.store[name]) for name in model.store]


def test_threads_and_budgets_change_no_bit(tmp_path):
    events, found = events_of(walks(4000, 40_000, longest=8), batch_size=256), []
    for options in ({"threads": 1}, {"threads": 3, "memory": "24MB", "path": tmp_path}):
        model = et.models.TwoTower(events.schema, 128, negatives=200, **options)
        rate = model.fit(events, epochs=2, **QUIET)["hit_rate"]
        found.append((state(model), model.recommend(user=1000)))
    assert rate < 1
    assert found[0] == found[1]


@pytest.mark.parametrize("kind", KINDS)
def test_a_device_learns_what_the_cpu_does(kind):
    events, found = events_of(walks(60), batch_size=16), []
    for device in ("cpu", _core.device_kind()):
        model = kind(events.schema, 8, negatives=10, optimizer=et.SGD(1e-3), device=device)
        loss = model.fit(events, epochs=2, **QUIET)["loss"]
        found.append([loss, *np.ravel(model.item_vectors()["vector"].to_pylist())])
    np.testing.assert_allclose(*found, atol=1e-4)


def test_a_run_resumes_exactly_in_either_stage(tmp_path):
    table = as_table(walks(100))
    options = {"model": "sasrec", "dim": 8, "lr": 0.02, "batch_size": 32, **QUIET}
    options |= dict(zip(("user", "item", "time"), COLUMNS, strict=True))
    whole = et.train(table, tmp_path / "whole", **options)
    for steps in (3, whole["best_step"] + 2, whole["steps"] - 2, None):
        part = et.train(table, tmp_path / "parts", **options, max_steps=steps, resume=True)
        assert part["steps"] == (steps or whole["steps"])
    assert state(et.load(tmp_path / "parts")) == state(et.load(tmp_path / "whole"))
    assert not (tmp_path / "parts" / "checkpoints").exists()
    with pytest.raises(ValueError, match="cannot resume"):
        et.train(table[1:], tmp_path / "parts", **options, resume=True)


def test_two_processes_match_one(tmp_path):
    table = as_table(walks(100))
    options = {
        "model": "sasrec",
        "dim": 8,
        "optimizer": "sgd",
        "negatives": 10,
        "epochs": 2,
        **QUIET,
    }
    options |= dict(zip(("user", "item", "time"), COLUMNS, strict=True), batch_size=33)
    found = []
    for processes in (1, 2):
        result = et.train(table, tmp_path / str(processes), **options, processes=processes)
        vectors = et.load(tmp_path / str(processes)).item_vectors()["vector"].to_pylist()
        found.append([result["loss"], *np.ravel(vectors)])
    np.testing.assert_allclose(*found, atol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_a_new_item_lies_among_those_with_its_attributes(kind, caplog):
    rng = np.random.default_rng(0)
    lists = {user: (rng.permutation(30)[:6] * 4 + user % 4).tolist() for user in range(400)}
    items = {"item": [*range(1, 120), 1002], "genre": [f"g{i % 4}" for i in [*range(1, 120), 2]]}
    users = {"user": list(range(300)), "age": rng.uniform(18, 80, 300)}
    events = events_of(lists, join=[items, users], batch_size=32)
    model = kind(events.schema, 16)
    model.fit(events, epochs=6, **QUIET)
    assert "25.0% of the events" in caplog.text
    assert {item % 4 for item in by_first(model.similar(items=[1002]), "similar")[1002]} == {2}
    vectors = model.item_vectors()
    unheard = model.item_vectors({"item": [77777], "genre": ["g2"]})
    assert unheard["vector"][0] == vectors["vector"][vectors["item"].to_pylist().index(1002)]


def test_logs_and_settings_that_cannot_work_are_refused(clicks, caplog):
    single = events_of({1: [5], 2: [6]})
    with pytest.raises(ValueError, match="no user has two events"):
        et.models.SASRec(single.schema).fit(single)
    with pytest.raises(ValueError, match="no items until it is trained"):
        et.models.SASRec(single.schema).recommend()
    data = et.Dataset(clicks / "train", "click")
    with pytest.raises(ValueError, match=r"embertide\.Events"):
        et.models.SASRec(data.schema)
    with pytest.raises(ValueError, match="TwoTower or SASRec"):
        et.models.DCN(single.schema)
    with pytest.raises(ValueError, match="two_tower or sasrec"):
        et.models.LR(data.schema).recommend()
    few = events_of(walks(5))
    et.models.SASRec(few.schema, 8).fit(few, **QUIET)
    assert "too few to stop early by" in caplog.text
