import gzip
import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import embertide as et
from helpers import rows_of

ROWS = 99_999


@pytest.fixture
def parts(tmp_path):
    """Files of three kinds, whose ids number the rows."""
    for i, ids in enumerate(np.array_split(np.arange(ROWS), 9)):
        text = "".join(["y,id\n", *(f"{each % 2},{each}\n" for each in ids)]).encode()
        if i % 3 == 0:
            pq.write_table(pa.table({"y": ids % 2, "id": ids}), tmp_path / str(i), 3000)
        else:
            (tmp_path / str(i)).write_bytes(gzip.compress(text) if i % 3 == 1 else text)
    return tmp_path


def dataset(source, **options):
    return et.Dataset(source, "y", 1000, sparse="id", **{"shuffle_window": 20_000} | options)


def batches_of(batches):
    return [batch.keys("id").tolist() for batch in batches]


@pytest.mark.parametrize("shuffle", [False, True])
def test_threads_change_nothing(parts, shuffle):
    wanted = batches_of(dataset(parts, threads=1, shuffle=shuffle))
    assert sorted(np.concatenate(wanted)) == list(range(ROWS))
    for threads in (2, 7):
        assert batches_of(dataset(parts, threads=threads, shuffle=shuffle)) == wanted


@pytest.mark.parametrize("shuffle", [False, True])
def test_ranks_take_slices_of_each_batch(parts, shuffle):
    shares = [batches_of(dataset(parts, rank=i, world_size=3, shuffle=shuffle)) for i in range(3)]
    assert [a + b + c for a, b, c in zip(*shares, strict=True)] == batches_of(
        dataset(parts, shuffle=shuffle)
    )
    one_row = {"y": [1], "id": [5]}
    assert [batches_of(dataset(one_row, rank=i, world_size=2)) for i in (0, 1)] == [[[5]], [[]]]


def test_a_position_goes_on_with_exactly_the_batches_not_yet_taken(parts):
    wanted = batches_of(dataset(parts).batches(3))
    with dataset(parts).batches(3) as batches:
        first = batches_of(next(batches) for _ in range(47))
    assert batches.position == {"epoch": 3, "start": 47}
    assert first + batches_of(dataset(parts).batches(**batches.position)) == wanted


@pytest.mark.parametrize("size", ["lots", "9" * 400, float("inf"), float("nan"), 0])
def test_what_is_no_size_is_refused_by_its_name(parts, size):
    with pytest.raises(ValueError, match=r"^cache must be"):
        dataset(parts, cache=size)
    with pytest.raises(ValueError, match=r"^memory must be"):
        et.Store(memory=size)


@pytest.mark.parametrize(("cache", "fits"), [(True, True), ("500KB", False)])
def test_the_cache_holds_what_fits(parts, cache, fits, caplog):
    wanted = [rows_of(dataset(parts), epoch=epoch) for epoch in range(3)]
    data = dataset(parts, cache=cache)
    next(iter(data))
    assert rows_of(data) == wanted[0]
    assert rows_of(data, epoch=1) == wanted[1]
    assert ("outgrows its cache" in caplog.text) != fits
    for path in parts.iterdir():
        os.remove(path)
    if fits:
        assert rows_of(data, epoch=2) == wanted[2]
    else:
        assert 0 < data._inner.cached[1].bytes <= 500_000
        with pytest.raises(FileNotFoundError):
            list(data)


def test_arrays_are_aligned_and_outlive_the_reader():
    ids = np.arange(10_000)
    columns = {"y": ids % 2, "id": [[i] * (i % 3) for i in ids], "x": ids / 7, "z": ids / 3}
    data = et.Dataset(columns, "y", 33, shuffle=False)
    held = [(b.labels, b.dense, b.values("z"), b.offsets("id"), b.keys("id")) for b in data]
    assert {array.ctypes.data % 64 for arrays in held for array in arrays} == {0}
    assert (
        np.concatenate([arrays[-1] for arrays in held]).tolist() == np.repeat(ids, ids % 3).tolist()
    )


def test_prefetching_is_bounded():
    made = []

    def endless():
        while True:
            made.append(1)
            yield {"y": np.zeros(1000), "id": np.arange(1000)}

    data = dataset(endless, shuffle=False, threads=2)
    assert data.schema.sparse == ("id",)
    with data.batches() as batches:
        for _ in range(300):
            next(batches)
    assert 300 <= len(made) <= 320


def test_an_evaluation_that_stops_early_leaves_nothing_to_train_on(parts):
    data = dataset(parts)
    model = et.models.MLP(data.schema, 2, [])

    def stop():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        model._inner.scoring(data, labelled=True, verbose=False).evaluate(stop)
    assert model.fit({"y": [1, 0], "id": [-1, -2]}, verbose=False)["keys"] == 2


def test_nullability_may_differ_and_a_row_group_may_be_all_null(tmp_path):
    required = pa.schema([("y", pa.int8()), pa.field("id", pa.int32(), nullable=False)])
    pq.write_table(pa.table({"y": [1], "id": [4]}, required), tmp_path / "a")
    pq.write_table(
        pa.table({"y": [0, 0, 1, 1], "id": [None, None, 2**62 + 1, None]}), tmp_path / "b", 2
    )
    assert rows_of(dataset(tmp_path, shuffle=False))["id"] == [[4], [], [], [2**62 + 1], []]
