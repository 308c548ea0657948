"""What users do to PyTorch's own layers works on a table too, or is refused."""

import copy
from collections import defaultdict

import pytest
import torch
from torch import nn, optim
from torch.testing import assert_close

import embertide as et
import embertide.torch as ett

EVERY_ID = torch.arange(6).view(2, 3)
ROWS = torch.arange(18.0).view(6, 3) / 10


def adam(model):
    return optim.Adam(model.parameters(), 0.1)


def train(model, optimizer, steps=3, before_step=lambda layer: None):
    """Each id comes in each batch, so that a table's optimizers equal PyTorch's."""
    for _ in range(steps):
        model.zero_grad()
        (model(EVERY_ID) * 3).sin().sum().backward()
        before_step(model[0])
        optimizer.step()


def swapped(make=adam, kind=nn.Embedding):
    model = nn.Sequential(kind.from_pretrained(-ROWS, freeze=False))
    return ett.accelerate(model, make(model))


def both(habit, make=adam, kind=nn.Embedding):
    """Holds a swapped layer to the original, after the habit and after further steps."""
    plain, seen = nn.Sequential(kind.from_pretrained(-ROWS, freeze=False)), []
    for model, optimizer in ((plain, make(plain)), swapped(make, kind)):
        train(model, optimizer)
        torch.manual_seed(0)
        result = habit(model, optimizer)
        after = model(EVERY_ID).detach()
        train(model, result if isinstance(result, optim.Optimizer) else optimizer)
        seen.append([after, model(EVERY_ID).detach(), model[0].weight.detach().clone()])
    assert_close(seen[1], seen[0], atol=2e-5, rtol=1e-4)


def only(model):
    [parameter] = model.parameters()
    return parameter


def initialise(layer):
    if isinstance(layer, nn.Embedding):
        nn.init.xavier_normal_(layer.weight)


def write_later(model, optimizer):
    data = model[0].weight.data
    train(model, optimizer)
    data[1] *= 2


def zero_each_row(model, _):
    for row in model[0].weight.data:
        row.zero_()


def add_in_place(model, _):
    with torch.no_grad():
        model[0].weight += 1
    model[0].weight.data -= ROWS
    model[0].weight.data[2:4] /= 2


def new_weight(model, _):
    model[0].weight = nn.Parameter(ROWS.clone())
    return adam(model)


def go_back(model, optimizer):
    saved = copy.deepcopy([model.state_dict(), optimizer.state_dict()])
    train(model, optimizer)
    model.load_state_dict(saved[0])
    optimizer.load_state_dict(saved[1])


def hand_over(model, optimizer):
    new = adam(model)
    saved = copy.deepcopy(optimizer.state_dict())
    train(model, optimizer)
    new.load_state_dict(saved)
    return new


def frozen_row(layer):
    layer.weight.grad[2] = 0


HABITS = {
    "weight.data =": lambda m, _: setattr(m[0].weight, "data", ROWS.clone()),
    "parameter.data =": lambda m, _: setattr(only(m), "data", ROWS.clone()),
    "parameter.data.copy_": lambda m, _: only(m).data.copy_(ROWS),
    "state_dict copy_": lambda m, _: m.state_dict()["0.weight"].copy_(ROWS),
    "load with assign": lambda m, _: (
        m.load_state_dict({"0.weight": ROWS.clone()}, assign=True),
        adam(m),
    )[1],
    "out=": lambda m, _: torch.mul(ROWS, 2, out=m[0].weight.data),
    "index_fill_": lambda m, _: m[0].weight.data.index_fill_(0, torch.tensor([1]), 3),
    "orthogonal_": lambda m, _: nn.init.orthogonal_(m[0].weight),
    "apply": lambda m, _: m.apply(initialise),
    "reset_parameters": lambda m, _: m[0].reset_parameters(),
    "set_": torch.no_grad()(lambda m, _: m[0].weight.set_(ROWS.clone())),
    "state.clear": lambda _, o: o.state.clear(),
    "state =": lambda _, o: setattr(o, "state", defaultdict(dict)),
    "blank state_dict": lambda m, o: o.load_state_dict(adam(m).state_dict()),
    "optimizer of the weight": lambda m, _: optim.Adam([m[0].weight], 0.1),
} | {
    each.__name__: each
    for each in (write_later, zero_each_row, add_in_place, new_weight, go_back, hand_over)
}


@pytest.mark.parametrize("name", HABITS)
def test_a_habit_has_the_originals_effect(name):
    both(HABITS[name])


def test_a_weights_gradient_has_a_row_for_each_id():
    both(lambda m, o: train(m, o, 2, frozen_row), lambda m: optim.SGD(m.parameters(), 0.1))


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (nn.Embedding, "padding_idx", -2),
        (nn.EmbeddingBag, "padding_idx", 1),
        (nn.EmbeddingBag, "mode", "max"),
        (nn.EmbeddingBag, "mode", "sum"),
    ],
)
def test_a_layers_settings_can_change(kind, name, value):
    both(lambda m, _: setattr(m[0], name, value), lambda m: optim.Adagrad(m.parameters()), kind)


@pytest.mark.parametrize(
    ("kind", "first", "second"),
    [
        (optim.Adam, {}, {"betas": (0.5, 0.9)}),
        (optim.Adagrad, {"lr_decay": 0.5}, {"lr_decay": 0.5, "initial_accumulator_value": 2}),
        (optim.SGD, {"momentum": 0.9}, {"momentum": 0.5}),
    ],
)
def test_a_fresh_optimizer_has_no_state(kind, first, second):
    both(
        lambda m, _: kind(m.parameters(), 0.05, **second),
        lambda m: kind(m.parameters(), 0.05, **first),
    )


def test_a_fresh_optimizer_takes_its_state_from_a_folder(tmp_path):
    def resume(model, optimizer):
        if not hasattr(model[0], "table"):
            return optimizer
        ett.save(tmp_path, model, optimizer)
        train(model, optimizer)
        ett.load(tmp_path, model, new := adam(model))
        return new

    both(resume)


def test_state_that_cannot_follow_the_optimizer_is_named(caplog):
    model, first = swapped()
    train(model, first)
    train(model, adam(model))
    assert "state" not in caplog.text
    train(model, first)
    assert "holds one optimizer's state" in caplog.text
    with pytest.raises(ValueError, match="room for the state of Adam"):
        train(model, optim.Adagrad(model.parameters()))

    model = nn.Sequential(ett.Embedding(et.Store().table("own", 3, et.Adam())))
    train(model, adam(model))
    assert "goes on" not in caplog.text
    train(model, adam(model))
    assert "'own' has an optimizer of its own, whose state goes on" in caplog.text


def test_layers_can_be_tied_after_they_are_swapped():
    model = nn.Sequential(nn.Embedding(6, 3), nn.Embedding(6, 3))
    ett.accelerate(model, optimizer := adam(model))
    model[1].weight = model[0].weight
    train(model[1:], optimizer)
    assert len(list(model.parameters())) == 1
    assert_close(model[1](EVERY_ID), model[0](EVERY_ID))


@pytest.mark.parametrize(
    "habit",
    [
        lambda m: nn.init.normal_(only(m)),
        lambda m: nn.init.zeros_(only(m)),
        lambda m: only(m).data.mul_(2),
        lambda m: only(m).detach().__setitem__(0, 1),
        lambda m: setattr(only(m), "data", only(m).data * 2),
        lambda m: setattr(m[0].weight, "data", ROWS[:5]),
        lambda m: setattr(m[0], "weight", ROWS),
        lambda m: setattr(m[0], "max_norm", 1.0),
        lambda m: m[0].weight.register_hook(torch.zeros_like),
        lambda m: m[0].weight.data.resize_(8, 3),
        lambda m: m[0].weight.detach().numpy().fill(0),
    ],
)
def test_what_would_miss_the_rows_is_refused(habit):
    model, _ = swapped()
    with pytest.raises((RuntimeError, TypeError, ValueError), match=r"table|read-only"):
        habit(model)
    assert_close(model(torch.arange(6)), -ROWS)


def test_a_write_that_cannot_be_refused_is_reported(caplog):
    model, optimizer = swapped()
    train(model, optimizer)
    assert "changed no row" not in caplog.text
    with torch.no_grad():
        torch._foreach_mul_(list(model.parameters()), 0.5)
    train(model, optimizer)
    assert "changed no row" in caplog.text


def test_a_layer_over_a_table_takes_its_settings_and_refuses_a_weight():
    table = et.Store().table("t", 3)
    table.assign(range(6), ROWS.numpy())
    layer = ett.EmbeddingBag(table)
    layer.mode, layer.padding_idx = "sum", 4
    wanted = nn.functional.embedding_bag(EVERY_ID, ROWS, mode="sum", padding_idx=4)
    assert_close(layer(EVERY_ID), wanted)
    for name in ("weight", "rows"):
        with pytest.raises(AttributeError, match="table's assign"):
            setattr(layer, name, nn.Parameter(ROWS))
    with pytest.raises(RuntimeError, match=r"assign\(ids, rows\)"):
        only(layer).data = ROWS


def test_accelerating_again_keeps_the_tables(caplog):
    model = nn.Sequential(nn.Embedding.from_pretrained(ROWS.clone(), freeze=False))
    ett.accelerate(model, adam(model))
    store = ett.store_of(model)
    _, optimizer = ett.accelerate(model, adam(model))
    assert "in tables already" in caplog.text
    assert_close(model(EVERY_ID), ROWS[EVERY_ID])
    train(model, optimizer)
    assert store.steps == 3
