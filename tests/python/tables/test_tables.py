import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import embertide as et
from helpers import contents


def new_table(optimizer=None, dim=4, **options):
    store = et.Store(**options)
    return store, store.table("t", dim, optimizer)


def ones(rows, dim=4):
    return np.ones((rows, dim), np.float32)


def test_no_id_is_reserved():
    _, table = new_table()
    ids = np.array([0, -1, -2, 1, 2**63 - 1, -(2**63)])
    rows = table.lookup(ids)
    assert len(table) == len(np.unique(rows, axis=0)) == 6
    assert set(contents(table)) == set(ids.tolist())


@pytest.mark.parametrize("shape", [(), (0,), (5,), (2, 0), (2, 3, 4)])
def test_any_shape(shape):
    store, table = new_table()
    rows = table.lookup(np.zeros(shape, int))
    assert (rows.shape, rows.dtype) == ((*shape, 4), np.float32)
    assert rows.size == 0 or rows.ctypes.data % 64 == 0
    table.add_gradients(np.zeros(shape, int), rows)
    store.step()


def test_a_new_row_depends_only_on_seed_name_and_key():
    row = new_table(seed=1)[1].lookup([7])
    store = et.Store(seed=1, threads=3)
    assert (store.table("other", 4).lookup([7]) != row).all()
    assert (store.table("t", 4, et.SGD()).lookup(np.arange(20_000))[7] == row).all()
    assert (new_table(seed=2)[1].lookup([7]) != row).all()


def test_reading_changes_nothing():
    _, table = new_table()
    row = table.lookup(["known"])[0]
    assert table.lookup(["known", "new"], train=False).tolist() == [row.tolist(), [0] * 4]
    assert (len(table), "known" in table, "new" in table) == (1, True, False)


@given(
    bags=st.lists(st.lists(st.integers(0, 9), max_size=5), min_size=1, max_size=8),
    pool=st.sampled_from(["sum", "mean", "sqrtn"]),
    weighted=st.booleans(),
)
def test_pooling_and_its_gradient_match_autograd(bags, pool, weighted):
    store, table = new_table(et.SGD(1))
    start = torch.tensor(table.lookup(np.arange(10)), requires_grad=True)
    ids = [id for bag in bags for id in bag]
    offsets = np.cumsum([0, *map(len, bags)])
    rng = np.random.default_rng(0)
    weights = rng.uniform(0.5, 2, len(ids)) if weighted else None
    pooled = []
    for bag, w in zip(
        bags, np.split(weights if weighted else np.ones(len(ids)), offsets[1:-1]), strict=True
    ):
        divisor = {"sum": 1, "mean": w.sum(), "sqrtn": np.sqrt((w**2).sum())}[pool] or 1
        pooled.append(torch.tensor(w / divisor).float() @ start[bag])
    wanted = torch.stack(pooled)
    np.testing.assert_allclose(
        table.lookup(ids, offsets, pool, weights), wanted.detach(), atol=1e-6
    )

    grads = rng.standard_normal(wanted.shape, np.float32)
    wanted.backward(torch.tensor(grads))
    table.add_gradients(ids, grads, offsets=offsets, pool=pool, weights=weights)
    store.step()
    np.testing.assert_allclose(
        table.lookup(np.arange(10)), (start - start.grad).detach(), atol=1e-5
    )


def test_calls_larger_than_a_slice():
    _, table = new_table()
    ids = np.random.default_rng(0).integers(0, 1000, 500_000)
    rows = table.lookup(np.arange(1000))
    assert (table.lookup(ids) == rows[ids]).all()
    offsets = [0, 0, 10, 200_000, *range(200_001, 500_001)]
    pooled = table.lookup(ids, offsets, "mean")
    np.testing.assert_allclose(pooled[2], rows[ids[10:200_000]].mean(0, float), atol=1e-6)
    assert (pooled[3:] == rows[ids[200_000:]]).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"offsets": [0, 2, 1, 3]}, "backwards"),
        ({"offsets": [0, 2]}, "must end at the number of ids, 3"),
        ({"offsets": [0, 4]}, "must end at"),
        ({"offsets": [1, 3]}, "start at 0"),
        ({"offsets": []}, "n \\+ 1"),
        ({"offsets": [0, 3], "pool": "max"}, "pool"),
        ({"offsets": [0, 3], "weights": []}, "weights"),
        ({"offsets": [0, 3], "weights": [1, np.nan, 1]}, "NaN"),
        ({"weights": [1, 1, 1]}, "need offsets"),
    ],
)
def test_bad_bags_change_nothing(arguments, message):
    _, table = new_table()
    with pytest.raises(ValueError, match=message):
        table.lookup([1, 2, 3], **arguments)
    assert len(table) == 0


def test_bad_rows_change_nothing():
    _, table = new_table()
    with pytest.raises(ValueError, match=r"shape \(2, 4\), not \(4, 2\)"):
        table.add_gradients([1, 2], ones(4, 2))
    with pytest.raises(ValueError, match="row 1 holds NaN"):
        table.assign([1, 2], [[0] * 4, [np.nan] * 4])
    assert len(table) == 0


@pytest.mark.parametrize("pieces", [1, 2, 50])
@pytest.mark.parametrize("threads", [1, 2, 7])
def test_threads_and_pieces_of_a_batch_change_no_bit(threads, pieces):
    def train(threads, pieces):
        store, table = new_table(threads=threads)
        rng = np.random.default_rng(0)
        for _ in range(3):
            ids, grads = rng.zipf(1.3, 40_000), rng.standard_normal((40_000, 4), np.float32)
            for part in np.array_split(np.arange(40_000), pieces):
                table.lookup(ids[part])
                table.add_gradients(ids[part], grads[part])
            store.step()
        return contents(table)

    assert train(threads, pieces) == train(1, 1)


def test_ids_changed_in_place_after_a_lookup_get_the_gradient():
    store, table = new_table(et.SGD(1))
    ids = np.arange(1000)
    before = table.lookup(ids)
    ids[-1] = 0
    table.add_gradients(ids, ones(1000))
    store.step()
    moved = before - table.lookup(np.arange(1000))
    assert moved[[0, 1, 999], 0].round().tolist() == [2, 1, 0]


def test_an_unused_table_keeps_its_clock():
    def train(idle_steps):
        store, table = new_table()
        other = store.table("other", 4)
        for _ in range(idle_steps):
            other.add_gradients([1], ones(1))
            store.step()
        table.add_gradients([1], ones(1))
        store.step()
        return contents(table)

    assert train(5) == train(0)


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e30])
def test_a_bad_gradient_refuses_the_whole_step(bad):
    store, table = new_table()
    other = store.table("other", 4)
    table.lookup([1])
    before = contents(table)
    table.add_gradients([1, 2], ones(2))
    other.add_gradients([5], [[0, bad, 0, 0]])
    with pytest.raises(ValueError, match="key 5 in table 'other'"):
        store.step()
    assert (contents(table), len(other), store.steps) == (before, 0, 0)
    store.step()
    assert contents(table) == before


def test_a_removed_key_starts_afresh():
    store, table = new_table()
    fresh = table.lookup([1, 2])
    for _ in range(2):
        table.add_gradients([1, 2], ones(2))
        table.remove([1, 99])
        store.step()
    assert list(contents(table)) == [2]
    assert (table.lookup([1]) == fresh[0]).all()


def test_chunks_survive_changes():
    _, table = new_table()
    table.lookup(np.arange(5000))
    seen = []
    for keys, rows in table.chunks(50):
        assert 0 < len(keys) <= 50
        assert (rows == table.lookup(keys)).all()
        seen += keys[keys < 5000].tolist()
        table.lookup(keys[keys < 5000] + 5000)
        table.remove(keys)
    assert sorted(seen) == list(range(5000))


def test_tables_by_name():
    store, table = new_table()
    assert store["t"] is table is store.table("t", 4)
    assert list(store) == ["t"]
    with pytest.raises(ValueError, match="exists already"):
        store.table("t", 8)
    with pytest.raises(KeyError, match="no table 'u'"):
        store["u"]


def test_python_threads_lose_nothing():
    store, table = new_table(et.SGD(1))
    table.assign([0], 0 * ones(1))

    def work(number):
        own = store.table(f"own{number}", 2)
        for i in range(50):
            own.lookup(np.arange(i * 100, i * 100 + 100))
            table.add_gradients([0], ones(1))
            store.step()
        return len(own)

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(6))) == [5000] * 6
    assert table.lookup([0]).tolist() == [[-300] * 4]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_can_use_the_store():
    _, table = new_table(threads=2)
    wanted = table.lookup(np.arange(50_000))

    def child():
        assert (table.lookup(np.arange(100_000))[:50_000] == wanted).all()

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0
