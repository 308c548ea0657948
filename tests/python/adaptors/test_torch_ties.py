"""Weights that are used twice train as PyTorch trains them, in a table or left alone."""

import pytest
import torch
from torch import nn, optim
from torch.testing import assert_close

import embertide.torch as ett
from torch_models import batch, seeded

pytestmark = pytest.mark.filterwarnings("ignore:Sparse invariant", "ignore:optimizer contains a")


class NextItem(nn.Module):
    def __init__(self, tie=lambda _: None):
        super().__init__()
        self.items, self.users = nn.Embedding(50, 4), nn.Embedding(50, 4)
        self.out = nn.Linear(4, 50)
        self.kept = {}
        tie(self)

    def forward(self, ids):
        mixed = self.items(ids[:, 0]) * self.users(ids[:, 1])
        return self.out(mixed) + sum(mixed @ each for each in self.kept.values())


def by_parameter(model):
    model.out.weight = model.items.weight


def by_data(model):
    model.out.weight.data = model.items.weight.data


def by_view(model):
    model.kept["decoder"] = model.items.weight.detach()[:, :4].t()


def trained(model, optimizer):
    for step in range(6):
        ids = batch(step)[0]
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(ids), ids[:, 2]).backward()
        optimizer.step()
    return model(batch(99)[0]).detach()


def adagrad(model):
    return optim.Adagrad(model.parameters(), 0.2, initial_accumulator_value=0.1)


def doubled(model):
    return optim.SGD([*model.parameters(), model.items.weight], 0.5)


@pytest.mark.parametrize(
    ("tie", "make", "reason"),
    [
        (by_parameter, adagrad, "is shared with 'out'"),
        (by_data, adagrad, "shares its memory with 'out.weight'"),
        (by_view, adagrad, "shares its memory with 'kept'"),
        (lambda _: None, doubled, "given to an optimizer twice"),
    ],
)
def test_a_weight_that_is_needed_whole_stays(tie, make, reason, caplog):
    plain, fast = seeded(NextItem, tie), seeded(NextItem, tie)
    fast, ours = ett.accelerate(fast, make(fast))
    assert "left 'items' alone" in caplog.text
    assert reason in caplog.text
    assert list(ett.store_of(fast)) == ["users"]
    assert_close(trained(fast, ours), trained(plain, make(plain)))


def test_neighbours_in_one_buffer_are_not_tied():
    model = NextItem()
    flat = nn.utils.parameters_to_vector(model.parameters()).detach()
    nn.utils.vector_to_parameters(flat, model.parameters())
    ett.accelerate(model, adagrad(model))
    assert list(ett.store_of(model)) == ["items", "users"]


@pytest.mark.parametrize("fresh", [False, True])
def test_an_output_layer_that_is_tied_afterwards(fresh, caplog):
    plain, fast = seeded(NextItem), seeded(NextItem)
    sides = [(plain, adagrad(plain)), ett.accelerate(fast, adagrad(fast))]
    for model, _ in sides:
        by_parameter(model)
    assert_close(*(trained(m, adagrad(m) if fresh else optimizer) for m, optimizer in sides))
    assert "looks up all of its rows" in caplog.text


class Towers(nn.Module):
    def __init__(self, sparse):
        super().__init__()
        self.left = nn.Sequential(nn.Embedding(50, 50, sparse=sparse), nn.Tanh())
        self.right = nn.Sequential(self.left[0], nn.Softsign())
        self.third = nn.Embedding(50, 50, padding_idx=-1, sparse=sparse)
        self.third.weight = self.left[0].weight

    def forward(self, ids):
        return self.left(ids[:, 0]) * self.right(ids[:, 1]) + self.third(ids[:, 3])


@pytest.mark.parametrize("shown", [lambda model: model, lambda model: model.left])
def test_lookups_share_one_table_also_from_outside_the_model(shown, caplog):
    plain, fast = seeded(Towers, True), seeded(Towers, True)
    own, ours = (optim.SparseAdam(each.parameters(), 0.1) for each in (plain, fast))
    ett.accelerate(shown(fast), ours)
    assert len(list(ett.store_of(fast))) == 1
    assert_close(trained(fast, ours), trained(plain, own), atol=1e-4, rtol=1e-4)
    assert not caplog.text


def test_a_sparse_bag_outside_the_model_is_refused():
    inside, outside = nn.Embedding(5, 2, sparse=True), nn.EmbeddingBag(5, 2, sparse=True)
    outside.weight = inside.weight
    ett.accelerate(inside, optim.SparseAdam(inside.parameters()))
    with pytest.raises(ValueError, match="give accelerate both"):
        outside(torch.tensor([[1, 2]]))
