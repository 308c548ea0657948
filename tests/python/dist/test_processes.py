"""Jobs of the native trainer and of bare stores, on both engines, against one process."""

import os
import sys
import time
import types

import cloudpickle
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import embertide as et
from embertide._dist import cores, engines, group
from helpers import assert_all_end, contents

cloudpickle.register_pickle_by_value(sys.modules[__name__])

IGNORED = "buy,spend,shelf"
EDGES = [0, -1, -2, 2**63 - 1, -(2**63)]


@pytest.fixture(scope="module")
def files(visits, tmp_path_factory):
    """Of very unequal sizes."""
    folder = tmp_path_factory.mktemp("visits")
    for number, (start, end) in enumerate([(0, 2000), (2000, 2001), (2001, 2900), (2900, 3200)]):
        pq.write_table(visits[start:end], folder / f"{number}.parquet")
    return folder


def native_runs(table, folder, thorough):
    """By name: what `fit` returns, and the scores."""
    results = {}

    def run(name, kind, data, fit=None, **options):
        model = kind(data.schema, 4, [16], optimizer=et.Adam(0.01, eps=1e-4), **options)
        result = model.fit(data, eval=folder, verbose=False, group="user_id", **fit or {})
        results[name] = result, model.predict(table)
        return model

    def data(source=table, batch_size=32, **options):
        return et.Dataset(source, "click", batch_size, ignore=IGNORED, **options)

    model = run("100 steps", et.models.DIN, data(), attention=[])
    if not thorough:
        return results, model
    run("a process has no row", et.models.DeepFM, data(table[:41], 2), dropout=0.3)
    run("admission", et.models.DCN, data(), min_count=90, expire_after=3)
    run("streams", et.models.MLP, data(folder, streams=3))
    recipe = {"accumulate": 3, "clip_norm": 0.05, "eval_every": 10, "patience": 5}
    frozen = et.TableOptions(pretrained={"key": [3, 4], "vector": np.eye(2, 4)}, frozen=True)
    run("recipe", et.models.MLP, data(), recipe, tables={"item_id": frozen})
    return results, model


def store_calls():
    """Each process has its own bags. Returns what they looked up, and the store."""
    rank, ranks = et.rank(), et.world_size()
    store = et.Store(seed=5 + rank)
    used, idle = (store.table(name, 3, et.Adam(0.1)) for name in ("used", "idle"))
    used.assign([7, 8], np.ones((2, 3)))
    bags = [EDGES, [], [7, 8, 7, *range(100, 120)], [-1]]
    pooled = []
    for step in range(3):
        own = bags[rank::ranks]
        ids, offsets = [i for bag in own for i in bag], np.cumsum([0, *map(len, own)])
        pooled.append(used.lookup(ids, offsets, "mean"))
        used.add_gradients(ids, np.cos(pooled[-1]), offsets, "mean")
        if step != 1 and rank == ranks - 1:
            idle.add_gradients(range(step, 20), np.ones((20 - step, 3)))
        store.step()
    used.add_gradients([rank], np.full((1, 3), np.nan if rank == ranks - 1 else 1))
    with pytest.raises(ValueError, match="refused whole"):
        store.step()
    used.remove([100])
    return np.stack(pooled)[:, 0], store


def everything(table, folder, thorough=True):
    return native_runs(table, folder, thorough), store_calls(), os.sched_getaffinity(0)


@pytest.fixture(scope="module")
def alone(visits, files):
    return everything(visits, files)


def rows_of(table):
    found = contents(table)
    return sorted(found), [np.frombuffer(found[key], np.float32) for key in sorted(found)]


def assert_same_tables(store, wanted):
    assert store.steps == wanted.steps
    for name in wanted:
        (keys, rows), (wanted_keys, wanted_rows) = rows_of(store[name]), rows_of(wanted[name])
        assert keys == wanted_keys
        assert_allclose(rows, wanted_rows, atol=1e-4)


@pytest.mark.parametrize("processes", [2, pytest.param(3, marks=pytest.mark.slow)])
@pytest.mark.parametrize("engine", ["mpi", "torch"])
def test_a_job_gives_what_one_process_gives(visits, files, alone, engine, processes):
    (results, model), (pooled, store), own_cores = et.parallel(processes, engine=engine)(
        everything
    )(visits, files, thorough=engine == "mpi")
    (wanted, wanted_model), (wanted_pooled, wanted_store), all_cores = alone
    assert wanted["100 steps"][0]["steps"] == 100
    for name, (result, scores) in results.items():
        assert wanted[name][1].std() > 0.005, name
        assert_allclose(scores, wanted[name][1], atol=1e-4, err_msg=name)
        for figure in ("rows", "steps", "keys", "loss", "auc", "gauc", "logloss"):
            assert result[figure] == pytest.approx(wanted[name][0][figure], abs=2e-4), name
    assert_allclose(model.predict(visits), results["100 steps"][1], atol=1e-6)
    assert_same_tables(model.store, wanted_model.store)
    assert_allclose(pooled, wanted_pooled, atol=1e-6)
    assert_same_tables(store, wanted_store)
    assert len(own_cores) == (len(all_cores) // processes or len(all_cores))


@pytest.mark.slow
def test_a_checkpoint_goes_from_two_processes_to_three_and_to_one(visits, tmp_path):
    def train(steps, folder):
        data = et.Dataset(visits, "click", 32, ignore=IGNORED)
        options = {"memory": "6MB", "path": folder}
        if et.checkpoints(folder):
            model = et.load(folder, **options)
        else:
            optimizer = et.Adam(0.01, eps=1e-4)
            model = et.models.MLP(data.schema, 8, [8], optimizer=optimizer, min_count=20, **options)
        result = model.fit(
            data,
            epochs=2,
            max_steps=steps,
            checkpoint_dir=folder,
            checkpoint_every=10,
            resume=True,
            verbose=False,
        )
        return result["rows"], model.predict(visits)

    wanted = train(130, tmp_path / "one")
    for processes, steps in [(2, 30), (3, 110), (3, 120), (1, 130)]:
        rows, scores = et.parallel(processes)(train)(steps, tmp_path / "many")
        assert rows == 32 * steps
        assert et.inspect(tmp_path / "many")["checksums"] == "verified"
    assert_allclose(scores, wanted[1], atol=1e-4)


def test_spilled_shards_fetch_ahead_and_change_no_bit(tmp_path):
    ids = np.random.default_rng(0).integers(0, 60_000, 120_000)
    table = pa.table({"ad": ids, "click": ids % 2})

    @et.parallel(2)
    def train():
        data, found = et.Dataset(table, "click", 500, sparse="ad"), []
        for options in ({}, {"memory": "8MB", "path": tmp_path}):
            model = et.models.MLP(data.schema, 32, [8], **options)
            found.append((model.fit(data, verbose=False), model.predict(table[:5000])))
        return found, sorted(os.listdir(tmp_path))

    ((_, wanted), (result, scores)), folders = train()
    assert_array_equal(scores, wanted)
    assert folders == ["embertide-spill-0", "embertide-spill-1"]
    assert result["hit_rate"] < 0.8
    assert result["fetched_ahead_rate"] > 0.8


def test_data_is_shared_out_and_a_model_goes_there_and_back(visits, files, capsys):
    def pairs():
        for size in (5, 1):
            yield {"x": np.arange(size)}, np.arange(size) * 2

    def tables():
        yield from visits[:50].to_batches(7)

    @et.parallel(2)
    def job(model, data, pairs, tables):
        print(f"hello from {et.rank()}")
        streamed = et.Dataset(files, "click", 100, ignore=IGNORED, streams=2, shuffle=False)
        own = [len(batch) for batch in streamed]
        # One process has two batches of its own, and the other none.
        uneven = et.Dataset(visits[: 64 * et.rank()], "click", 32, world_size=1)
        assert model.evaluate(uneven)["rows"] == model.fit(uneven, verbose=False)["rows"] == 64
        with pytest.raises(ValueError, match="processes 0 and 1 have different data"):
            model.fit(visits[et.rank() :], verbose=False)
        with et.alone():
            whole = sum(map(len, data))
        generated = sum(map(len, et.Dataset(tables, "click", 10, ignore=IGNORED)))
        return model, own, whole, generated, [(x["x"].tolist(), y.tolist()) for x, y in pairs()]

    data = et.Dataset(visits, "click", 32, ignore=IGNORED)
    model = et.models.MLP(data.schema, 4, [8])
    model.fit(data, max_steps=3, verbose=False)
    trained, own, whole, generated, slices = job(model, data, pairs, tables)
    assert (model.store.steps, trained.store.steps) == (3, 5)
    assert own == [50] * 57 + [49]
    assert (whole, generated) == (3200, 25)
    assert slices == [([0, 1, 2], [0, 2, 4]), ([0], [0])]
    assert sorted(capsys.readouterr().out.splitlines()) == ["hello from 0", "hello from 1"]


class OddError(Exception):
    pass


def test_a_job_ends_well_when_gloos_threads_lag_behind():
    @et.parallel(2, engine="torch")
    def lag():
        for thread in set(map(int, os.listdir("/proc/self/task"))) - {os.getpid()}:
            os.sched_setscheduler(thread, os.SCHED_IDLE, os.sched_param(0))
        return et.world_size()

    assert lag() == 2


@pytest.mark.parametrize("engine", ["mpi", "torch"])
@pytest.mark.parametrize("fault", ["raises", "dies"])
def test_a_fault_in_one_process_ends_the_job(engine, fault, tmp_path):
    @et.parallel(2, engine=engine)
    def job():
        (tmp_path / str(os.getpid())).touch()
        table = et.Store().table("t", 2)
        table.lookup([1])
        if et.rank() == 1 and fault == "raises":
            raise OddError("a bad day")
        if et.rank() == 1:
            os.kill(os.getpid(), 9)
        table.lookup([1])
        time.sleep(600)

    kind, text = (OddError, "a bad day") if fault == "raises" else (ChildProcessError, "SIGKILL")
    with pytest.raises(kind, match=text) as caught:
        job()
    assert fault == "dies" or "raised in process 1" in caught.value.__notes__[0]
    assert len(os.listdir(tmp_path)) == 2
    assert_all_end(os.listdir(tmp_path))


def test_what_cannot_work_is_refused_before_any_process_starts(monkeypatch):
    with pytest.raises(TypeError, match="pass the function that makes it"):
        et.parallel(2)(print)(each for each in "ab")
    monkeypatch.setattr(engines, "installed", lambda _: False)
    with pytest.raises(RuntimeError, match=r"pip install 'embertide\[mpi\]'"):
        et.parallel(2)(print)()


def test_cores_are_shared_by_node_and_keep_their_siblings(tmp_path):
    for core in range(8):
        (tmp_path / f"cpu{core}/node{core % 2}").mkdir(parents=True)
        (tmp_path / f"cpu{core}/topology").mkdir()
        (tmp_path / f"cpu{core}/topology/thread_siblings_list").write_text(
            f"{core % 4},{core % 4 + 4}"
        )
    shares = [cores.share(range(8), place, 4, tmp_path) for place in range(4)]
    assert shares == [[0, 4], [2, 6], [1, 5], [3, 7]]


def test_open_mpis_binding_is_noted_only_if_it_leaves_cores_idle(monkeypatch, caplog):
    before = os.sched_getaffinity(0)
    assert cores._allowed() >= before == os.sched_getaffinity(0)
    monkeypatch.setattr(cores, "_allowed", lambda: set(range(8)))
    monkeypatch.delenv("OMPI_COMM_WORLD_SIZE", raising=False)
    cores.note_binding({0, 1})
    monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "2")
    cores.note_binding(range(8))
    assert not caplog.text
    cores.note_binding({0, 1})
    assert "only 2 of the machine's 8 cores" in caplog.text
    assert "--bind-to none" in caplog.text


def test_our_launcher_tells_open_mpi_not_to_bind():
    names = ["OMPI_MCA_hwloc_base_binding_policy", "PRTE_MCA_hwloc_default_binding_policy"]
    assert et.parallel(2)(lambda: list(map(os.getenv, names)))() == ["none", "none"]


@pytest.mark.parametrize(
    ("work", "kind", "message"),
    [
        (lambda: os.listdir("no such folder"), FileNotFoundError, "no such folder"),
        (b"\xff".decode, UnicodeError, "0xff"),
    ],
)
def test_the_leaders_error_is_made_again_with_its_cause(work, kind, message):
    job = types.SimpleNamespace(rank=0, gather=lambda value: [value])
    with pytest.raises(kind, match=message):
        group.by_leader(job, work)
