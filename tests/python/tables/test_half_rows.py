"""Tables with rows="fp16", against NumPy's halves and against tables of floats."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import embertide as et
from embertide import _core
from embertide._base.face import inner
from helpers import contents

OPTIMIZERS = {
    "sgd": et.SGD(0.1, l2=0.1),
    "momentum": et.SGD(0.1, 0.9, nesterov=True),
    "adagrad": et.Adagrad(0.1, initial_accumulator_value=0.1),
    "rowwise_adagrad": et.RowWiseAdagrad(0.1, l2=0.1),
    "adam": et.Adam(0.01, l2=0.1),
    "adamw": et.AdamW(0.01),
    "rowwise_adam": et.RowWiseAdam(0.01, l2=0.1),
    "ftrl": et.FTRL(0.3, l1=0.5),
}
DEVICES = ["cpu", *filter(None, [_core.device_kind()])]


def whole_rows(table, ids):
    """With their optimizer state."""
    return inner(table).present(np.array(ids, np.uint64), inner(table).width)[1]


def one_step(store, table, ids, grads):
    table.add_gradients(ids, np.broadcast_to(np.float32(grads), (len(ids), table.dim)))
    store.step()


def neighbours(values, kind):
    """The values of that kind just below and just above, which are the same if it holds them."""
    every = np.arange(2**16, dtype=np.uint32)
    held = every.astype(np.uint16).view(np.float16) if kind == "half" else (every << 16).view("f4")
    held = np.unique(held[np.isfinite(held)].astype(np.float32))
    return held[np.searchsorted(held, values, "right") - 1], held[np.searchsorted(held, values)]


@pytest.mark.parametrize("dim", [1, 16, 39])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_step_is_that_of_floats_rounded_to_a_neighbour(level, name, dim):
    rng, ids, store = np.random.default_rng(dim), np.arange(50), et.Store()
    half, full = (store.table(rows, dim, OPTIMIZERS[name], rows=rows) for rows in ("fp16", "fp32"))
    half.lookup(ids)
    narrow = dim if name == "ftrl" else inner(half).width - name.startswith("rowwise")
    for _ in range(3):
        inner(full).assign(ids.astype(np.uint64), whole_rows(half, ids))
        grads = rng.standard_normal((50, dim)) * 10 ** rng.uniform(-9, 1, (50, 1))
        half.add_gradients(ids, grads)
        one_step(store, full, ids, grads)
        found, exact = whole_rows(half, ids), whole_rows(full, ids)
        for kind, part in {"half": np.s_[:, :dim], "bfloat": np.s_[:, dim:narrow]}.items():
            below, above = neighbours(exact[part], kind)
            assert ((found[part] == below) | (found[part] == above)).all()
        assert_array_equal(found[:, narrow:], exact[:, narrow:])


@pytest.mark.parametrize(("start", "spacing"), [(1, 2**-10), (-300, 0.25), (2**-20, 2**-24)])
def test_changes_too_small_for_a_half_add_up_independently(start, spacing):
    store, ids, steps = et.Store(), np.arange(2000), 40
    table = store.table("t", 16, et.SGD(1), et.Constant(start), rows="fp16")
    for _ in range(steps):
        one_step(store, table, ids, -spacing / 16)
    moves = (table.lookup(ids).astype(float) - start) / spacing
    assert moves.mean() == pytest.approx(steps / 16, abs=0.03)
    assert moves.var() == pytest.approx(steps / 16 * 15 / 16, rel=0.04)
    pairs = np.corrcoef(np.hstack([moves[:-1], moves[1:]]).T)
    assert np.abs(pairs - np.eye(32)).max() < 0.09


@pytest.mark.parametrize("size", [1e-12, 1, 1e14])
@pytest.mark.parametrize("kind", [et.Adam, et.RowWiseAdam, et.Adagrad])
def test_moments_follow_those_of_floats_for_gradients_of_any_size(kind, size):
    rng, ids, store = np.random.default_rng(0), np.arange(20), et.Store()
    half, full = (
        store.table(rows, 16, kind(1e-3, eps=1e-20), et.Constant(0), rows=rows)
        for rows in ("fp16", "fp32")
    )
    for _ in range(1500):
        grads = size * (1 + rng.standard_normal((20, 16)) / 2)
        half.add_gradients(ids, grads)
        one_step(store, full, ids, grads)
    ratios = whole_rows(half, ids) / whole_rows(full, ids)
    assert_allclose(ratios, 1, atol=0.35)
    assert_allclose([ratios[:, :16].mean(), ratios[:, 16:].mean()], 1, atol=0.015)


@pytest.mark.parametrize("dim", [1, 7, 16, 37])
def test_rows_start_are_assigned_and_are_pooled_as_numpys_halves(level, dim):
    rng, ids = np.random.default_rng(dim), np.arange(3000)
    half, full = (et.Store().table("t", dim, rows=rows) for rows in ("fp16", "fp32"))
    assert_array_equal(half.lookup(ids), full.lookup(ids).astype(np.float16))
    rows = np.float32(rng.standard_normal((3000, dim)) * 10 ** rng.uniform(-9, 4, (3000, 1)))
    rows[0], rows[1], rows[2], rows[3] = 0, -65504, 1 + 2**-11, 3 * 2**-25
    half.assign(ids, rows)
    full.assign(ids, rows.astype(np.float16))
    assert contents(half) == contents(full)
    bags = ids + 5, np.arange(0, 3001, 6), "sqrtn", rng.random(3000)
    assert_array_equal(half.lookup(*bags, train=False), full.lookup(*bags, train=False))


def trained(store, steps):
    """A table of floats has rows of the same size as the first, and so shares its tiers."""
    tables = [
        store.table("user", 16, et.RowWiseAdam(), rows="fp16"),
        store.table("ad", 5, et.Adam(), rows="fp16", min_count=2, expire_after=20),
        store.table("floats", 17, et.SGD()),
    ]
    for step in steps:
        ids = np.random.default_rng(step).zipf(1.05, 2000) % 10**6
        for table in tables:
            table.add_gradients(ids, np.sin(table.lookup(ids) * 100 + step))
        store.step()
    return [contents(table) for table in tables]


def test_placement_never_changes_a_bit(level, tmp_path):
    on_device = {"device": DEVICES[-1], "device_memory": "400kB"} if DEVICES[1:] else {}
    tight = et.Store("8MB", tmp_path / "spill", threads=3, **on_device)
    trained(tight, range(25))
    assert tight.stats()["keys_on_disk"] > 10_000
    tight.save(tmp_path / "saved")
    found = trained(et.Store.load(tmp_path / "saved"), range(25, 30))
    _core.use_level("baseline")
    assert found == trained(et.Store(threads=1), range(30))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", [et.SGD, et.RowWiseAdagrad, et.Adam, et.RowWiseAdam])
def test_an_overflow_is_refused_and_changes_nothing(kind, device):
    optimizer, ids, found = kind(100), np.arange(40), []
    for refused in (False, True):
        store = et.Store(device=device, device_memory=None if device == "cpu" else "1MB")
        other = store.table("other", 3, expire_after=2)
        table = store.table("t", 19, optimizer, rows="fp16")
        one_step(store, table, ids, 0.01)
        table.assign([33], [[0] * 18 + [-65504]])
        if refused:
            other.add_gradients([1], np.ones((1, 3)))
            with pytest.raises(ValueError, match=r"key 33 in table 't' would overflow.*refused"):
                one_step(store, table, np.arange(50), [0] * 18 + [100])
            assert (store.steps, len(other), len(table)) == (1, 0, 40)
        one_step(store, table, ids[:30], 0.02)
        found.append(whole_rows(table, ids))
    assert_array_equal(*found)


def test_what_a_half_cannot_hold_is_refused_at_once():
    store = et.Store()
    with pytest.raises(ValueError, match=r"initializer of table 't' can pass 65504"):
        store.table("t", 2, initializer=et.Normal(std=20_000), rows="fp16")
    with pytest.raises(ValueError, match="rows must be one of 'fp32', 'fp16'"):
        store.table("t", 2, rows="int8")
    table = store.table("t", 2, rows="fp16")
    with pytest.raises(ValueError, match=r"row 1 .* 65504"):
        table.assign([1, 2], [[0, 0], [0, 65505]])
    assert len(table) == 0
    with pytest.raises(ValueError, match="other settings"):
        store.table("t", 2)


@pytest.mark.parametrize(
    ("optimizer", "rows", "size", "version"),
    [
        (et.Adam(), "fp32", 192, 1),
        (et.Adam(), "fp16", 96, 2),
        (et.RowWiseAdam(), "fp32", 132, 2),
        (et.RowWiseAdam(), "fp16", 68, 2),
        (et.RowWiseAdagrad(), "fp16", 36, 2),
        (et.FTRL(), "fp16", 160, 2),
    ],
)
def test_a_saved_row_has_its_size_and_the_oldest_version(optimizer, rows, size, version, tmp_path):
    store = et.Store()
    store.table("t", 16, optimizer, rows=rows).lookup([1])
    store.save(tmp_path)
    assert et.inspect(tmp_path)["tables"][0]["bytes_in_memory"] == size + 20
    assert json.loads((tmp_path / "embertide.json").read_text())["version"] == version
