"""`row_decay`, against tables whose every row is decayed in every step."""

import dataclasses
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import embertide as et
from embertide import _core
from embertide._base.face import inner
from helpers import contents

OPTIMIZERS = {
    "sgd": et.SGD(0.1, l2=0.1, row_decay=0.3),
    "momentum": et.SGD(0.1, 0.9, row_decay=0.3),
    "adagrad": et.Adagrad(0.1, row_decay=0.3),
    "rowwise_adagrad": et.RowWiseAdagrad(0.1, l2=0.1, row_decay=0.3),
    "adam": et.Adam(0.01, l2=0.1, row_decay=3),
    "adamw": et.AdamW(0.01, weight_decay=1, row_decay=3),
    "rowwise_adam": et.RowWiseAdam(0.01, l2=0.1, row_decay=3),
}
DEVICES = ["cpu", *filter(None, [_core.device_kind()])]


def step_at(store, table, rate):
    inner(store).core.step_groups([([inner(table).number], rate, "")])


@pytest.mark.parametrize(("dim", "rows"), [(1, "fp32"), (16, "fp32"), (7, "fp32"), (19, "fp16")])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_it_equals_scaling_every_row_before_each_step(level, name, dim, rows):
    rng, every, store = np.random.default_rng(dim), np.arange(40), et.Store()
    lazy = store.table("lazy", dim, OPTIMIZERS[name], rows=rows)
    eager = store.table("eager", dim, dataclasses.replace(OPTIMIZERS[name], row_decay=0))
    eager.assign(every, lazy.lookup(every))
    for _ in range(30):
        eager.assign(every, eager.lookup(every) * 0.97)
        ids, grads = rng.zipf(1.5, 6) % 40, rng.standard_normal((6, dim))
        lazy.add_gradients(ids, grads)
        eager.add_gradients(ids, grads)
        store.step()
    close = {"rtol": 1e-4, "atol": 1e-5} if rows == "fp32" else {"rtol": 0.03, "atol": 0.02}
    assert_allclose(lazy.lookup(every), eager.lookup(every), **close)
    bags = {"offsets": [0, 3, 3, 40], "weights": rng.random(40)}
    assert_allclose(lazy.lookup(every, **bags), eager.lookup(every, **bags), **close)
    assert contents(lazy) == {i: row.tobytes() for i, row in enumerate(lazy.lookup(every))}


@pytest.mark.parametrize("rows", ["fp32", "fp16"])
def test_a_long_schedule_is_followed_with_a_short_record(rows, tmp_path):
    store, steps = et.Store(threads=1), 6000
    table = store.table("t", 2, et.SGD(1, row_decay=1e-3), et.Constant(1), rows=rows)
    rates = (1 + np.cos(np.linspace(0, 3, steps))) / 2
    for step, rate in enumerate(rates):
        table.lookup([step])
        table.add_gradients([-1], [[0, 0]])
        step_at(store, table, rate)
    wanted = np.cumprod(1 - rates[::-1] * 1e-3)[::-1]
    assert_allclose(table.lookup(np.arange(steps))[:, 0], wanted, rtol=1e-3)
    assert_allclose(table.lookup(np.arange(steps))[-60:, 0], wanted[-60:], rtol=1e-6)
    # This row is rounded in every step, by less than a half can tell.
    assert_allclose(table.lookup([-1]), wanted[0], rtol=1e-3 if rows == "fp32" else 0.08)
    store.save(tmp_path)
    saved = json.loads((tmp_path / "embertide.json").read_text())
    assert saved["version"] == 2 and len(saved["content"]["store"]["tables"][0]["decay"]) < 600


def test_only_a_tables_own_steps_decay_it():
    store = et.Store()
    half = et.SGD(1, row_decay=0.5)
    a, b = (store.table(name, 1, half, et.Constant(1), rows="fp16") for name in "ab")
    a.lookup([0])
    for table in (a, b, b, a, b):
        table.add_gradients([1], [[0]])
        store.step()
    for gradient, message in [(np.nan, "is NaN"), (1e9, "would overflow")]:
        a.add_gradients([1], [[gradient]])
        with pytest.raises(ValueError, match=message):
            store.step()
    a.assign([2], [[1]])
    assert_allclose(a.lookup([0, 2, 3])[:, 0], [0.25, 1, 1], rtol=1e-6)
    for _ in range(50):
        a.add_gradients([1], [[0]])
        store.step()
    assert_array_equal(a.lookup([0, 2, 3]), 0)


def trained(folder, reopen=(), read=False, **place):
    rng, store = np.random.default_rng(0), et.Store(**place)
    store.table("a", 80, et.Adam(0.01, row_decay=0.5), min_count=2, expire_after=200)
    store.table("b", 16, et.RowWiseAdam(0.01, row_decay=0.2), rows="fp16")
    store.table("c", 1, et.Adagrad(0.1, row_decay=0.1))
    for step in range(300):
        if step in reopen:
            store.save(folder)
            store = et.Store.load(folder, **place)
        table = store["abc"[step % 7 % 3]]
        ids = rng.zipf(1.05, 400) % 30000
        table.add_gradients(ids[::2], table.lookup(ids)[::2] - 1)
        step_at(store, table, rng.random())
        if read:
            table.lookup(np.arange(step, 30000, 100), train=False)
    return {name: contents(store[name]) for name in store}, store.stats()


@pytest.mark.parametrize("device", DEVICES)
def test_placement_reading_and_reloading_change_no_bit(device, tmp_path):
    wanted, _ = trained(tmp_path, threads=1)
    room = {} if device == "cpu" else {"device": device, "device_memory": "400kB"}
    found, stats = trained(tmp_path, (100, 257, 258), True, threads=2, memory="8MB", **room)
    assert found == wanted and stats["disk_hits"] > 0


def test_without_it_settings_and_folders_are_those_of_version_1(tmp_path):
    store = et.Store()
    assert "row_decay" not in inner(store.table("t", 2, et.Adam())).settings["optimizer"]
    store.save(tmp_path)
    assert json.loads((tmp_path / "embertide.json").read_text())["version"] == 1


def test_a_decay_that_erases_rows_is_refused():
    with pytest.raises(ValueError, match="would erase every row"):
        et.Adam(0.1, row_decay=10)
    with pytest.raises(ValueError, match="row_decay"):
        et.SGD(row_decay=-1)
