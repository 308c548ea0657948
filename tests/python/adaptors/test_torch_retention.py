"""A table that is loaded from a `state_dict` admits and expires ids as the original goes on to."""

import numpy as np
import pytest
import torch
from torch import nn, optim
from torch.testing import assert_close

import embertide as et
import embertide.torch as ett

BOTH = {"min_count": 3, "expire_after": 6}


def made(store=None, optimizer=None, **settings):
    store = store or et.Store(seed=1)
    tables = [store.table(name, 2, optimizer or et.Adagrad(0.1), **settings) for name in "ab"]
    return nn.ModuleList(map(ett.Embedding, tables))


def train(model, steps):
    """Returns the ids that have rows after each step."""
    optimizer, found = optim.SGD(model.parameters(), 1), []
    for step in steps:
        ids = torch.from_numpy(np.random.default_rng(step).integers(-30, 30, (2, 20)))
        sum(layer(own).sin().sum() for layer, own in zip(model, ids, strict=True)).backward()
        optimizer.step()
        found.append([(len(e.table), e.state_dict()["keys"].tolist()) for e in model])
    return found


@pytest.mark.parametrize("steps_taken", [0, 4, 25])
@pytest.mark.parametrize(
    "settings",
    [{"min_count": 3}, {"expire_after": 4}, BOTH, BOTH | {"optimizer": et.SGD(0.1, row_decay=1)}],
    ids=["counts", "ages", "both", "decay"],
)
def test_it_goes_on_alike(settings, steps_taken):
    original, loaded = made(**settings), made(**settings)
    train(original, range(10))
    train(loaded, range(100, 100 + steps_taken))
    loaded.load_state_dict(original.state_dict())
    assert train(loaded, range(10, 22)) == train(original, range(10, 22))
    assert_close(loaded.state_dict()["0.weight"], original.state_dict()["0.weight"])


def test_counts_and_ages_are_those_of_the_ids_given():
    [layer, _] = model = made(**BOTH)
    optimizer = optim.SGD(model.parameters(), 1)
    for ids in ([7, 7, 7, 8], [9, 9, 9, 5, 5], [9]):
        layer(torch.tensor(ids)).sum().backward()
        optimizer.step()
    state = {name: each.tolist() for name, each in layer.state_dict().items()}
    assert (state["keys"], state["row_ages"], state["store_steps"]) == ([7, 9], [2, 0], 3)
    waiting = [state[f"waiting_{name}"] for name in ("keys", "counts", "ages")]
    assert waiting == [[5, 8], [2, 1], [2, 3]]


def test_loading_one_table_ages_no_other():
    original, loaded = made(**BOTH), made(**BOTH)
    train(original, range(40))
    train(loaded, range(5))
    before = loaded[1].state_dict()
    loaded[0].load_state_dict(original[0].state_dict())
    assert len(before["keys"]) > 0
    assert_close(loaded[1].state_dict(), before | {"store_steps": torch.tensor(40)})


def test_rows_on_disk_keep_theirs_and_can_be_saved(tmp_path):
    ids = torch.arange(150_000)
    original, loaded = (made(et.Store("12MB"), min_count=2, expire_after=9) for _ in "ab")
    optimizer = optim.SGD(original.parameters(), 1)
    for part in ids.chunk(15):
        original[0](torch.cat([part, part, -part - 1])).sum().backward()
        optimizer.step()
    loaded.load_state_dict(state := original.state_dict())
    assert state["0.row_ages"].unique().tolist() == list(range(9))
    ett.save(tmp_path, loaded)
    ett.load(tmp_path, loaded)
    assert_close(loaded.state_dict(), state, atol=0, rtol=0)


def test_other_settings_and_earlier_releases_load():
    train(original := made(**BOTH), range(10))
    state = original.state_dict()
    (plain := made()).load_state_dict(state)
    assert len(plain[0].table) == len(state["0.keys"])
    (shorter := made(expire_after=2)).load_state_dict(state)
    assert len(shorter[0].table) == (state["0.row_ages"] < 2).sum() < len(state["0.keys"])
    original.load_state_dict(plain.state_dict())
    state = original.state_dict()
    assert (len(state["0.waiting_keys"]), state["0.row_ages"].max()) == (0, 0)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("row_ages", lambda each: each + 11, "from 0 to 10"),
        ("row_ages", lambda each: each[1:], "must be int64 of shape"),
        ("waiting_counts", lambda each: each * 0, "from 1 to"),
        ("store_steps", lambda _: None, "must come with its store_steps"),
    ],
)
def test_a_faulty_state_changes_nothing(name, change, message):
    train(model := made(**BOTH), range(10))
    before = model[0].state_dict()
    faulty = {n: v for n, v in (before | {name: change(before[name])}).items() if v is not None}
    with pytest.raises(RuntimeError, match=message):
        model[0].load_state_dict(faulty)
    assert_close(model[0].state_dict(), before)
