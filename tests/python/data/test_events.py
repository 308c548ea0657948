import datetime
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import embertide as et
from embertide._data.events import log, sorting
from event_logs import COLUMNS, as_table, sorted_lists, walks


def events_in(folder, text, *columns, **options):
    (path := folder / "events.csv").write_text(text, encoding="utf-8")
    return et.Events(path, *(columns or COLUMNS), **options)


def test_rows_in_any_order_and_with_ties_are_sorted_as_a_stable_sort_does(tmp_path, monkeypatch):
    monkeypatch.setattr(sorting, "BATCH_ROWS", 7)
    monkeypatch.setattr(log, "GROUP_USERS", 9)
    rng = np.random.default_rng(0)
    rows = np.stack([rng.zipf(1.3, 3000) % 40, *rng.integers(-5, 20, (2, 3000))], 1).tolist()
    table = pa.table(dict(zip(COLUMNS, zip(*rows, strict=True), strict=True)))
    pq.write_table(table[:1000], tmp_path / "a.parquet")
    pyarrow.csv.write_csv(table[1000:], tmp_path / "b.csv")
    files = [tmp_path / "a.parquet", tmp_path / "b.csv"]
    for time, ordered in [("ts", sorted(rows, key=lambda row: row[2])), (None, rows)]:
        wanted = {}
        for user, item, _ in ordered:
            wanted.setdefault(user, []).append(item)
        assert sorted_lists(et.Events(files, "user", "item", time)) == wanted


@pytest.mark.parametrize(
    "times",
    [
        ["9", "10", "100"],
        ["0.25", "0.5", "1e3"],
        ["1700000000000000001", "1700000000000000002", "1700000000000000100"],
        ["2024-03-01 09:00:00.25", "2024-03-01 09:00:00.5", "2024-03-01T09:00:01"],
        ["2024-03-01T10:00:00+02:00", "2024-03-01T09:00:00Z", "2024-03-02"],
        ["30/01/2024", "02/02/2024", "01/03/2024"],
        ["12/31/2023 23:00:00", "01/01/2024 01:00:00", "01/13/2024 00:00:00"],
    ],
)
def test_times_sort_however_they_are_written(tmp_path, times):
    text = "user,item,ts\n" + "".join(f"u,i{i},{times[i]}\n" for i in (2, 1, 0))
    assert sorted_lists(events_in(tmp_path, text)) == {"u": ["i0", "i1", "i2"]}


@pytest.mark.parametrize(
    "times",
    [
        pa.array([10**18 + 2, 10**18 + 1, -5], pa.timestamp("ns")),
        pa.array([10**18 + 2, 10**18 + 1, -5]),
        pa.array([datetime.date(2024, 3, day) for day in (9, 2, 1)]),
        pa.array(["3", "2", "1"]).dictionary_encode(),
    ],
)
def test_typed_times_sort_to_their_last_digit(times):
    table = pa.table({"user": [1] * 3, "item": [7, 8, 9], "ts": times})
    assert sorted_lists(et.Events(table, *COLUMNS)) == {1: [9, 8, 7]}


def test_dates_that_read_two_ways_need_a_format(tmp_path):
    text = "user,item,ts\nu,a,01/02/2024\nu,b,02/01/2024\n"
    with pytest.raises(ValueError, match=r"fit both .* give --time-format"):
        _ = events_in(tmp_path, text).schema
    assert sorted_lists(events_in(tmp_path, text, time_format="%d/%m/%Y")) == {"u": ["b", "a"]}


@pytest.mark.parametrize(
    "ids",
    [
        ["007", "B00X", "=1+1", "\u017c\u00f3\u0142w"],
        [2**64 - 1, 0, 2**63],
        [-(2**63), -1, 5],
        ["007", "010"],
    ],
)
def test_ids_keep_their_spelling(tmp_path, ids):
    text = "user,item,ts\n" + "".join(f"{ids[0]},{each},1\n" for each in ids)
    assert sorted_lists(events_in(tmp_path, text)) == {ids[0]: ids}


def test_typed_ids_keep_their_type():
    table = {"user": np.array([4, 4], np.int32), "item": ["1", "2"], "ts": [1, 2]}
    events = et.Events(table, *COLUMNS)
    assert sorted_lists(events) == {4: ["1", "2"]}
    assert events._inner.log(events.schema).users.table["id"].type == pa.int32()
    assert sorted_lists(et.Events(table | {"item": [1.0, 1e15]}, *COLUMNS)) == {4: [1, 10**15]}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (",b,2", "column 'user' is empty"),
        ("u,,2", "column 'item' is empty"),
        ("u,b,", "column 'ts' is empty"),
        ("u,b,soon", "column 'ts' has 'soon', which is neither a number nor a time"),
        ("u,b,2,3,4", "5 "),
    ],
)
def test_a_bad_event_is_named_or_skipped(tmp_path, row, message):
    text = f"user,item,ts\nu,a,1\n{row}\nu,c,3\n"
    with pytest.raises(ValueError, match=rf"events.csv, row 2: .*{message}"):
        sorted_lists(events_in(tmp_path, text))
    events = events_in(tmp_path, text, skip_bad_rows=True)
    assert sorted_lists(events) == {"u": ["a", "c"]}
    assert events._inner.skipped.counts()["skipped_rows"] == 1


def test_columns_and_side_tables_are_checked(tmp_path):
    text = "user,item,ts\nu,a,1\n"
    with pytest.raises(ValueError, match="did you mean 'item'"):
        events_in(tmp_path, text, "user", "itme")
    with pytest.raises(ValueError, match="a column each"):
        events_in(tmp_path, text, "user", "user")
    for join, message in [
        ({"item": ["a", "a"], "size": [1, 2]}, "'a' more than once"),
        ({"shop": ["a"], "size": [1]}, "must be 'user' or 'item', not 'shop'"),
        ({"item": ["a"], "ts": [1]}, "'ts' twice"),
    ]:
        with pytest.raises(ValueError, match=message):
            _ = events_in(tmp_path, text, join=join).schema


def test_a_stream_and_a_pickle_give_the_same_lists():
    table = as_table(lists := walks(20))
    assert sorted_lists(et.Events(iter(table.to_batches(16)), *COLUMNS)) == lists
    assert sorted_lists(events := et.Events(table, *COLUMNS)) == lists
    assert sorted_lists(pickle.loads(pickle.dumps(events))) == lists
