import numpy as np
import pytest
import scipy.stats
import torch

import embertide as et

ROWS = 30


def batches(dim, steps=40):
    rng = np.random.default_rng(0)
    return [
        (rng.integers(0, ROWS, 12), rng.standard_normal((12, dim), np.float32))
        for _ in range(steps)
    ]


def train(optimizer, dim):
    store = et.Store()
    table = store.table("t", dim, optimizer)
    start = table.lookup(np.arange(ROWS))
    for ids, grads in batches(dim):
        table.add_gradients(ids, grads)
        store.step()
    return start, table.lookup(np.arange(ROWS))


def summed(dim):
    for ids, grads in batches(dim):
        total = np.zeros((ROWS, dim), np.float32)
        np.add.at(total, ids, grads)
        yield np.unique(ids), total


@pytest.mark.filterwarnings("ignore:Sparse invariant")
@pytest.mark.parametrize("dim", [1, 16, 21])
@pytest.mark.parametrize(
    ("ours", "theirs", "settings"),
    [
        (et.Adam, torch.optim.SparseAdam, {}),
        (et.Adam, torch.optim.SparseAdam, {"lr": 0.1, "betas": (0.5, 0.9), "eps": 0.1}),
        (et.Adagrad, torch.optim.Adagrad, {}),
        (et.Adagrad, torch.optim.Adagrad, {"initial_accumulator_value": 2, "eps": 0.1}),
        (et.SGD, torch.optim.SGD, {}),
    ],
)
def test_matches_pytorchs_sparse_optimizers(level, dim, ours, theirs, settings):
    start, end = train(ours(**settings), dim)
    layer = torch.nn.Embedding.from_pretrained(torch.tensor(start), freeze=False, sparse=True)
    optimizer = theirs(layer.parameters(), **settings)
    for ids, grads in batches(dim):
        optimizer.zero_grad()
        layer(torch.tensor(ids)).backward(torch.tensor(grads))
        optimizer.step()
    np.testing.assert_allclose(end, layer.weight.detach(), atol=2e-6)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (et.SGD(0.1, 0.9, l2=0.1), lambda p: torch.optim.SGD(p, 0.1, 0.9, weight_decay=0.1)),
        (et.SGD(0.1, 0.9, nesterov=True), lambda p: torch.optim.SGD(p, 0.1, 0.9, nesterov=True)),
        (et.Adagrad(0.1, l2=0.5), lambda p: torch.optim.Adagrad(p, 0.1, weight_decay=0.5)),
        (et.Adam(0.1, l2=0.5), lambda p: torch.optim.Adam(p, 0.1, eps=1e-12, weight_decay=0.5)),
        (et.AdamW(0.1, eps=0.1), lambda p: torch.optim.AdamW(p, 0.1, eps=0.1)),
    ],
)
def test_matches_a_dense_optimizer_that_sees_only_the_touched_rows(level, ours, theirs):
    start, end = train(ours, 5)
    rows = [torch.tensor(row, requires_grad=True) for row in start]
    optimizer = theirs(rows)
    for row in rows if isinstance(ours, et.Adam) else []:
        optimizer.state[row] = {"exp_avg": torch.zeros(5), "exp_avg_sq": torch.zeros(5)}
    for step, (touched, total) in enumerate(summed(5)):
        optimizer.zero_grad()
        for i in touched:
            rows[i].grad = torch.tensor(total[i])
            optimizer.state[rows[i]]["step"] = torch.tensor(float(step))  # one clock a table
        optimizer.step()
    np.testing.assert_allclose(end, torch.stack(rows).detach(), atol=2e-5)


def test_rowwise_adagrad_follows_its_formula(level):
    start, end = train(et.RowWiseAdagrad(0.1, initial_accumulator_value=0.5, l2=0.2), 19)
    w, squares = start.astype(float), np.full((ROWS, 1), 0.5)
    for i, total in summed(19):
        g = total[i] + 0.2 * w[i]
        squares[i] += (g**2).mean(axis=1, keepdims=True)
        w[i] -= 0.1 * g / np.sqrt(squares[i])
    np.testing.assert_allclose(end, w, atol=1e-6)


@pytest.mark.parametrize("dim", [1, 16, 39])
def test_rowwise_adam_follows_its_formula(level, dim):
    start, end = train(et.RowWiseAdam(0.1, (0.8, 0.95), eps=0.01, l2=0.2), dim)
    w, mean, square = start.astype(float), np.zeros(start.shape), np.zeros((ROWS, 1))
    for step, (i, total) in enumerate(summed(dim), 1):
        g = total[i] + 0.2 * w[i]
        mean[i] = 0.8 * mean[i] + 0.2 * g
        square[i] = 0.95 * square[i] + 0.05 * (g**2).mean(axis=1, keepdims=True)
        rate = 0.1 * np.sqrt(1 - 0.95**step) / (1 - 0.8**step)
        w[i] -= rate * mean[i] / (np.sqrt(square[i]) + 0.01)
    np.testing.assert_allclose(end, w, atol=2e-6)


def test_ftrl_follows_the_papers_algorithm(level):
    start, end = train(et.FTRL(0.3, beta=0.5, l1=2, l2=0.7), 19)
    w, z, n = start.astype(float), np.zeros(start.shape), np.zeros(start.shape)
    for i, total in summed(19):
        g = total[i]
        z[i] += g - (np.sqrt(n[i] + g**2) - np.sqrt(n[i])) / 0.3 * w[i]
        n[i] += g**2
        shrunk = np.sign(z[i]) * np.maximum(np.abs(z[i]) - 2, 0)
        w[i] = -shrunk / ((0.5 + np.sqrt(n[i])) / 0.3 + 0.7)
    assert 0.1 < (end == 0).mean() < 0.9
    np.testing.assert_allclose(end, w, atol=1e-5)


@pytest.mark.parametrize(
    ("initializer", "distribution"),
    [
        (et.Uniform(-1, 3), scipy.stats.uniform(-1, 4)),
        (et.Normal(1, 2), scipy.stats.norm(1, 2)),
        (et.TruncatedNormal(1, 2), scipy.stats.truncnorm(-2, 2, 1, 2)),
    ],
)
def test_initializers_draw_independent_values(level, initializer, distribution):
    rows = et.Store().table("t", 10, initializer=initializer).lookup(np.arange(20_000))
    assert scipy.stats.kstest(rows.ravel(), distribution.cdf).pvalue > 0.001
    neighbours = np.hstack([rows[:-1], rows[1:]])
    assert np.abs(np.corrcoef(neighbours.T) - np.eye(20)).max() < 0.035


def test_constant_rows():
    assert et.Store().table("t", 3, initializer=et.Constant(0.5)).lookup(7).tolist() == [0.5] * 3


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: et.Adam(lr=-1), "lr"),
        (lambda: et.Adam(lr=float("nan")), "lr"),
        (lambda: et.Adam(betas=(0.9, 1)), "betas"),
        (lambda: et.Adagrad(eps=0), "eps"),
        (lambda: et.SGD(nesterov=True), "momentum"),
        (lambda: et.FTRL(lr=0), "lr"),
        (lambda: et.Uniform(1, 0), "low"),
    ],
)
def test_bad_settings_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
