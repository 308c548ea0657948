import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from sklearn.metrics import log_loss, roc_auc_score

import embertide as et
from embertide import _core
from embertide._model.fit.plan import Plan
from embertide._model.fit.training import Training
from helpers import contents
from twin import Twin

MODELS = [et.models.MLP, et.models.DCN]


@pytest.fixture(scope="module")
def rows(clicks):
    """Generated rows, with a column of lists and one with nulls."""
    table = pq.read_table(clicks / "train")
    rng = np.random.default_rng(0)
    lists = [rng.integers(0, 30, size).tolist() for size in rng.integers(0, 4, len(table))]
    sometimes = pa.array(rng.integers(0, 9, len(table)), mask=rng.random(len(table)) < 0.3)
    return table.append_column("history", pa.array(lists)).append_column("tag_id", sometimes)


@pytest.mark.parametrize("kind", MODELS)
def test_gradients_match_pytorch(level, rows, kind):
    data = et.Dataset(rows, "click", len(rows))
    model = kind(data.schema, 5, [70, 33], optimizer=et.SGD(1), threads=3)
    twin = Twin(model, list(data))
    loss = twin.backward(next(iter(data)))
    training = Training(model._inner.core, model.schema, data, Plan(), None)
    assert training.run(None)["loss"] == pytest.approx(loss, abs=1e-6)
    for name, gradient in training._trainer.weight_gradients(model._inner.core).items():
        np.testing.assert_allclose(gradient, twin.weights[name].grad, atol=2e-7, rtol=1e-4)
    for name, table in twin.tables.items():
        moved = table.detach().numpy() - model.store[name].lookup(twin.keys[name])
        np.testing.assert_allclose(moved, table.grad.to_dense(), atol=1e-8, rtol=1e-3)


@pytest.mark.filterwarnings("ignore:Sparse invariant")
@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize(
    ("ours", "dense", "sparse"),
    [
        (et.Adam(0.003), torch.optim.Adam, torch.optim.SparseAdam),
        (et.Adagrad(0.02), torch.optim.Adagrad, torch.optim.Adagrad),
        (et.SGD(0.7), torch.optim.SGD, torch.optim.SGD),
    ],
)
def test_a_hundred_steps_match_pytorch(level, rows, kind, ours, dense, sparse):
    data = et.Dataset(rows, "click", 64)
    batches = list(data)
    model = kind(data.schema, 8, [32, 16], optimizer=ours)
    twin = Twin(model, batches)
    optimizers = [dense(twin.weights.values(), ours.lr), sparse(twin.tables.values(), ours.lr)]
    twin.train(batches, optimizers)
    assert model.fit(data, verbose=False)["steps"] == 100
    everything = next(iter(et.Dataset(rows, "click", len(rows), shuffle=False)))
    wanted = twin.logits(everything).sigmoid().detach()[:, 0]
    assert wanted.std() > 0.02
    np.testing.assert_allclose(model.predict(rows), wanted, atol=1e-4)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (et.AdamW(0.003, weight_decay=2), lambda p: torch.optim.AdamW(p, 0.003, weight_decay=2)),
        (et.SGD(0.05, 0.9, nesterov=True), lambda p: torch.optim.SGD(p, 0.05, 0.9, nesterov=True)),
    ],
)
def test_other_network_optimizers_match_pytorch(rows, ours, theirs):
    # With every row of the table in every batch, lazy and dense updates are the same.
    columns = rows.select(["click", "dense_0"]).append_column("id", pa.array(np.arange(6400) % 2))
    data = et.Dataset(columns, "click", 64)
    model = et.models.DCN(data.schema, 4, [16], optimizer=ours)
    twin = Twin(model, list(data))
    optimizer = theirs([*twin.weights.values(), twin.tables["id"]])
    for batch in data:
        twin.backward(batch)
        twin.tables["id"].grad = twin.tables["id"].grad.to_dense()
        optimizer.step()
        optimizer.zero_grad()
    model.fit(data, verbose=False)
    for name, value in model._inner.core.weights().items():
        np.testing.assert_allclose(value, twin.weights[name].detach(), atol=1e-5)


def test_saving_and_stopping_between_epochs_change_no_bit(rows, tmp_path):
    data = et.Dataset(rows, "click", 100)
    whole, halves = (et.models.DCN(data.schema, dropout=0.3, seed=5) for _ in range(2))
    whole.fit(data, epochs=2, verbose=False)
    halves.fit(data, eval=rows, verbose=False)
    halves.save(tmp_path)
    halves = et.load(tmp_path)
    halves.fit(data, verbose=False)
    assert halves.schema == whole.schema
    assert (halves.predict(data) == whole.predict(data)).all()
    assert contents(halves.store["history"]) == contents(whole.store["history"])
    with pytest.raises(ValueError, match="it holds a model"):
        et.Store.load(tmp_path).save(tmp_path)


def test_scoring_keeps_order_needs_no_label_and_changes_nothing(clicks):
    data = et.Dataset(clicks / "train", "click")
    model = et.models.MLP(data.schema)
    keys = model.fit(data, max_steps=2, verbose=False)["keys"]
    test = pq.read_table(clicks / "test")
    scores = model.predict(et.Dataset(clicks / "test", "click", 77, drop_remainder=True))
    reordered = test.drop_columns("click").select(range(test.num_columns - 2, -1, -1))[::-1]
    np.testing.assert_allclose(model.predict(reordered)[::-1], scores, atol=1e-6)
    assert model.predict(test[:0]).shape == (0,)
    assert model.evaluate(test) == {
        "rows": 2000,
        "auc": pytest.approx(roc_auc_score(test["click"], scores), abs=1e-5),
        "logloss": pytest.approx(log_loss(test["click"], scores), abs=1e-5),
        "rmse": pytest.approx(np.sqrt(np.mean((scores - test["click"].to_numpy()) ** 2))),
        "calibration": pytest.approx(scores.mean() / np.mean(test["click"].to_numpy())),
    }
    assert sum(len(model.store[name]) for name in model.store) == keys


@pytest.mark.parametrize("role", ["dense", "sparse"])
def test_one_kind_of_column_is_enough(role):
    x = np.arange(4000) % 10
    data = et.Dataset({"y": x > 6, "x": x}, "y", 32, **{role: "x"})
    assert et.models.DCN(data.schema).fit(data, data, verbose=False)["auc"] == 1


def test_the_planted_signal_needs_crosses_and_is_nearly_reached(tmp_path):
    shape = {"fields": 4, "ids": 20, "dense": 2}
    et.generate(tmp_path / "train", 100_000, **shape)
    best = et.generate(tmp_path / "test", 30_000, seed=1, **shape)["best_auc"]
    data = et.Dataset(tmp_path / "train", "click")
    deep, linear = (
        model.fit(data, tmp_path / "test", 2, verbose=False)["auc"]
        for model in (et.models.DCN(data.schema), et.models.MLP(data.schema, hidden=[]))
    )
    assert linear + 0.005 < best - 0.01 < deep < best + 0.002


@pytest.mark.parametrize(
    "shape",
    [
        lambda rng, n: rng.standard_normal(n),
        lambda rng, n: rng.standard_normal(n) * 1e-5,
        lambda rng, n: rng.standard_normal(n).round(),
        lambda rng, n: np.sort(rng.standard_normal(n)),
        lambda rng, n: np.concatenate([rng.normal(0, 3, n // 2), rng.normal(-6, 0.01, n // 2)]),
    ],
    ids=["spread", "narrow", "ties", "sorted", "drifting"],
)
@pytest.mark.parametrize("rate", [0.3, 0.001])
def test_streaming_metrics_match_scikit_learn(shape, rate):
    rng = np.random.default_rng(0)
    logits = shape(rng, 1_200_000).astype(np.float32)
    ranks = logits.argsort().argsort() / len(logits)
    labels = (rng.random(len(logits)) < 2 * rate * ranks).astype(np.float32)
    metrics = _core.Metrics()
    metrics.add(logits, labels)
    scores = 1 / (1 + np.exp(-logits.astype(float)))
    assert metrics.values()["auc"] == pytest.approx(roc_auc_score(labels, scores), abs=1e-4)
    assert metrics.values()["logloss"] == pytest.approx(log_loss(labels, scores), abs=1e-6)
