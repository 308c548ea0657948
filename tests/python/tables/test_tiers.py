import multiprocessing
import os
import re
import subprocess
import sys

import numpy as np
import pytest

import embertide as et
from helpers import contents

EDGE_IDS = [0, -1, -2, 2**63 - 1, -(2**63)]


def train(store, steps, first=0):
    def ids_of(step):
        rng = np.random.default_rng(step)
        return np.append(rng.zipf(1.1, 1000) % 100_000, EDGE_IDS if step % 40 == 0 else [7])

    for step in range(first, first + steps):
        store.prefetch(dict.fromkeys(store, ids_of(step + 1)))
        for name in store:
            rows = store[name].lookup(ids_of(step))
            store[name].add_gradients(ids_of(step), np.sin(rows * 100 + step))
        store.step()
    return {name: contents(store[name]) for name in store}


def new_store(**options):
    store = et.Store(**options)
    store.table("user", 32, et.Adam())
    store.table("ad", 8, et.Adagrad(), min_count=2, expire_after=50)
    return store


def test_placement_never_changes_a_bit(tmp_path):
    wanted = train(new_store(), 120)
    tight = new_store(memory="6MB", path=tmp_path / "spill", threads=3)
    train(tight, 70)
    stats = tight.stats()
    assert stats["keys_on_disk"] > stats["keys_in_memory"]
    assert stats["fetched_ahead"] > 1000
    tight.save(tmp_path / "saved")
    for options in ({}, {"memory": 7_000_000, "path": tmp_path / "spill"}, {"memory": "6.5 mib"}):
        assert train(et.Store.load(tmp_path / "saved", **options), 50, first=70) == wanted
    assert train(tight, 50, first=70) == wanted


def test_calls_larger_than_the_budget_are_sliced():
    ids = np.arange(150_000) % 60_000
    tight, roomy = (et.Store(memory).table("t", 16, min_count=3) for memory in ("5MB", None))
    assert (tight.lookup(ids) == roomy.lookup(ids)).all()
    assert len(tight) == len(roomy) == 30_000
    tight.remove(ids)
    assert (len(tight), tight.lookup([]).shape, tight.lookup(ids, train=False).any()) == (
        0,
        (0, 16),
        False,
    )


def test_admission_counts_training_lookups_only():
    store = et.Store()
    table = store.table("t", 2, et.SGD(1), et.Constant(5), min_count=3)
    for _ in range(2):
        store.prefetch({"t": [1]})
        table.lookup([1], train=False)
        assert table.lookup([1]).tolist() == [[0, 0]]
        table.add_gradients([1], [[1, 1]])
        store.step()
    assert len(table) == 0
    assert table.lookup([1, 2, 2, 2, 3])[:, 0].tolist() == [5, 5, 5, 5, 0]


def test_a_row_expires_after_its_last_training():
    store = et.Store()
    table = store.table("t", 1, et.SGD(1), et.Constant(5), expire_after=3)
    table.add_gradients([1], [[1]])
    sizes = []
    for _ in range(4):
        store.step()
        table.lookup([1], train=False)
        sizes.append(len(table))
    assert sizes == [1, 1, 1, 0]
    assert table.lookup([1]).tolist() == [[5]]


def needed(error):
    return re.search(r"at least (\S+) is needed", str(error.value))[1]


def test_a_budget_that_is_too_small_says_what_is_needed(tmp_path):
    def step(memory):
        store = et.Store(memory)
        store.table("t", 16).add_gradients(np.arange(300_000), np.ones((300_000, 16)))
        store.step()
        return store

    with pytest.raises(ValueError, match="1KB is too small"):
        et.Store("1KB")
    with pytest.raises(ValueError, match="a batch of 300000 keys") as error:
        step("10MB")
    step(needed(error)).save(tmp_path)
    with pytest.raises(ValueError, match="10 bytes for each of 300000 keys") as error:
        et.Store.load(tmp_path, "3MB")
    assert len(et.Store.load(tmp_path, needed(error))["t"]) == 300_000
    with pytest.raises(ValueError, match="such as 512MB"):
        et.Store("lots")


def test_a_spill_folder_has_one_process_and_is_cleaned_after_a_kill(tmp_path):
    code = f"""import embertide as et, numpy as np
table = et.Store("4MB", {str(tmp_path)!r}).table("t", 16)
table.lookup(np.arange(50_000))
print(flush=True)
input()"""
    with subprocess.Popen([sys.executable, "-c", code], stdin=-1, stdout=-1) as other:
        other.stdout.readline()
        with pytest.raises(OSError, match="in use by another process"):
            et.Store(path=tmp_path)
        other.kill()
    assert list(tmp_path.rglob("*.seg"))
    store = et.Store(path=tmp_path)
    assert not list(tmp_path.rglob("*.seg"))
    del store
    assert not list(tmp_path.iterdir())


def test_a_damaged_spill_file_is_named(tmp_path):
    table = et.Store("4MB", tmp_path).table("t", 16)
    table.lookup(np.arange(50_000))
    for segment in tmp_path.rglob("*.seg"):
        with segment.open("r+b") as file:
            file.write(b"damage")
    with pytest.raises(ValueError, match=r"\.seg is damaged"):
        table.lookup(np.arange(50_000))


@pytest.mark.skipif(not os.path.ismount("/dev/shm"), reason="needs a tmpfs")
def test_tmpfs_gets_a_warning_and_saves_cross_file_systems(tmp_path, capfd):
    folder = f"/dev/shm/embertide-test-{os.getpid()}"
    try:
        store = new_store(memory="6MB", path=folder)
        assert "tmpfs" in capfd.readouterr().err
        wanted = train(store, 60)
        store.save(tmp_path)
        store = et.Store.load(tmp_path, "6MB", folder)
        store.save(tmp_path)
        assert train(store, 0) == wanted == train(et.Store.load(tmp_path), 0)
        del store
    finally:
        os.rmdir(folder)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_cannot_touch_the_parents_disk():
    table = et.Store("4MB").table("t", 16)
    wanted = table.lookup(np.arange(50_000))

    def child():
        with pytest.raises(ValueError, match="after a fork"):
            table.lookup(np.arange(50_000))

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0
    assert (table.lookup(np.arange(50_000)) == wanted).all()
