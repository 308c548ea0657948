import json
import pickle
import threading

import numpy as np
import pytest

import embertide as et
from helpers import contents, folder_bytes

OPTIMIZERS = [et.SGD(), et.SGD(0.1, 0.9), et.Adagrad(), et.RowWiseAdagrad(), et.AdamW(), et.FTRL()]


def train(store, seed):
    rng = np.random.default_rng(seed)
    for name in store:
        ids = rng.integers(-50, 50 + seed * 20, 200)
        store[name].add_gradients(ids, rng.standard_normal((200, store[name].dim)))
        store[name].remove(ids[:5])
    store.step()
    return {name: contents(store[name]) for name in store}


@pytest.fixture
def store():
    store = et.Store(seed=2**64 - 1)
    for i, optimizer in enumerate(OPTIMIZERS):
        store.table(f"../täble {i}", 1 + i % 3, optimizer, et.Normal())
    train(store, 0)
    return store


def test_a_loaded_store_goes_on_as_the_original(store, tmp_path):
    store.save(tmp_path / "a" / "b")
    (tmp_path / "a" / "b").rename(tmp_path / "moved")
    loaded = et.Store.load(tmp_path / "moved", threads=1)
    assert loaded.steps == 1
    assert train(loaded, 1) == train(store, 1)


def test_saving_again_replaces_only_its_own_files(store, tmp_path):
    store.save(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    et.Store().save(tmp_path)
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".blob", ".json", ".txt"]
    assert list(et.Store.load(tmp_path)) == []


@pytest.mark.parametrize("name", ["thesis.txt", "embertide.json"])
def test_other_folders_are_refused(store, tmp_path, name):
    (tmp_path / name).write_text("{}")
    for action in (store.save, et.Store.load):
        with pytest.raises(ValueError, match=str(tmp_path)):
            action(tmp_path)
    assert folder_bytes(tmp_path) == {name: b"{}"}


def test_a_newer_format_is_neither_read_nor_replaced(store, tmp_path):
    store.save(tmp_path)
    manifest = tmp_path / "embertide.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 99}))
    for action in (store.save, et.Store.load):
        with pytest.raises(ValueError, match=r"version 99.*upgrade"):
            action(tmp_path)


def test_a_missing_folder_or_segment_is_named(store, tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        et.Store.load(tmp_path / "nowhere")
    store.save(tmp_path)
    segment = next(tmp_path.glob("*.seg"))
    segment.unlink()
    with pytest.raises(FileNotFoundError, match=segment.name):
        et.Store.load(tmp_path)


def test_a_save_during_training_holds_one_step(tmp_path):
    store, ids = et.Store(), np.arange(20_000)
    table = store.table("t", 2, et.SGD(1), et.Constant(0))
    table.lookup(ids)

    def work():
        for _ in range(300):
            table.add_gradients(ids, np.ones((len(ids), 2)))
            store.step()

    worker = threading.Thread(target=work)
    worker.start()
    for _ in range(5):
        store.save(tmp_path)
        loaded = et.Store.load(tmp_path)
        assert (loaded["t"].lookup(ids) == -loaded.steps).all()
    worker.join()


def test_pickling_fails_loudly(store):
    with pytest.raises(TypeError, match="use save"):
        pickle.dumps(store)
