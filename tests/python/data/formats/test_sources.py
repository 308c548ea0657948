import gzip
import json
import urllib.parse

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.fs
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
from moto.server import ThreadedMotoServer

import embertide as et
from helpers import bags_of, raw, rows_of, run, run_json
from records import write_records


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    rows = 3000

    def gaps(values):
        return pa.array(values, mask=rng.random(rows) < 0.1)

    return pa.table(
        {
            "price": gaps(rng.lognormal(size=rows).astype(np.float32).astype(float)),
            "click": rng.integers(0, 2, rows),
            "views": gaps(rng.geometric(0.1, rows)),
            "user": gaps(rng.integers(-(2**40), 2**40, 200)[rng.integers(0, 200, rows)]),
            "city": gaps(rng.choice(["Zürich", "007", "a,b", "61e43922"], rows)),
            "member": rng.random(rows) < 0.5,
            "history": [rng.integers(0, 50, n).tolist() for n in rng.integers(0, 4, rows)],
            "vector": (rng.integers(-99, 99, (rows, 3)) / 8).tolist(),
            "seen_at": rng.integers(1_600_000_000, 1_700_000_000, rows),
        }
    )


def with_times(table):
    times = table["seen_at"].cast(pa.timestamp("s", "UTC")).cast(pa.timestamp("us", "UTC"))
    return table.set_column(table.num_columns - 1, "seen_at", times)


def frame(table):
    return (
        with_times(table)
        .to_pandas()
        .assign(history=table["history"].to_pylist(), vector=table["vector"].to_pylist())
    )


def json_lines(table, path):
    lines = (
        json.dumps({k: v for k, v in row.items() if v is not None}) for row in table.to_pylist()
    )
    path.write_bytes(gzip.compress("\n".join(lines).encode()))


def records(compression):
    def write(table, path):
        rows = [row | {"member": int(row["member"])} for row in table.to_pylist()]
        write_records(path, rows, compression)

    return write


def arrow_file(table, path):
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table, 700)


FILES = {
    "parquet": lambda table, path: pq.write_table(with_times(table), path, 700),
    "orc": lambda table, path: pyarrow.orc.write_table(with_times(table), path),
    "arrow": arrow_file,
    "csv": lambda table, path: frame(table).to_csv(path, index=False),
    "european csv": lambda table, path: frame(table).to_csv(
        path, index=False, sep=";", decimal=",", encoding="cp1252"
    ),
    "json lines": json_lines,
    "tfrecord": records(""),
    "gzip tfrecord": records("GZIP"),
    "zlib tfrecord": records("ZLIB"),
}
IN_MEMORY = {
    "pandas": frame,
    "polars": lambda table: pl.from_arrow(table).with_columns(pl.col("city").cast(pl.Categorical)),
    "lazy polars": lambda table: pl.from_arrow(table).lazy(),
    "duckdb": lambda table: duckdb.connect().from_arrow(table),
    "dict": lambda table: table.to_pydict() | {"vector": np.array(table["vector"].to_pylist())},
    "arrow stream": lambda table: table.to_reader(77),
    "arrow data set": pyarrow.dataset.dataset,
    "generator": lambda table: (batch.to_pydict() for batch in table.to_batches(500)),
    "function": lambda table: lambda: (batch.to_pandas() for batch in table.to_batches(999)),
}


def scores(source, table):
    data = et.Dataset(source, "click", 100)
    model = et.models.DCN(data.schema, 4, [8])
    assert model.fit(data, verbose=False)["rows"] == len(table)
    return model.predict(table).tolist()


@pytest.fixture(scope="module")
def wanted(table):
    schema = et.Dataset(table, "click").schema
    assert schema.dense == ("price", "views", "vector")
    assert schema.sparse == ("user", "city", "member", "history", "seen_at.hour", "seen_at.weekday")
    return scores(table, table)


@pytest.mark.parametrize("name", FILES)
def test_the_same_rows_give_the_same_model_in_every_file_format(table, wanted, tmp_path, name):
    FILES[name](table, tmp_path / "data")
    assert scores(tmp_path / "data", table) == wanted
    assert et.convert(tmp_path / "data", tmp_path / "out")["rows"] == len(table)
    assert pq.read_table(tmp_path / "out")["user"].to_pylist() == table["user"].to_pylist()
    assert scores(tmp_path / "out", table) == wanted


@pytest.mark.parametrize("name", IN_MEMORY)
def test_the_same_rows_give_the_same_model_from_memory(table, wanted, tmp_path, name):
    assert scores(IN_MEMORY[name](table), table) == wanted
    et.convert(IN_MEMORY[name](table), tmp_path / "out")
    assert scores(tmp_path / "out", table) == wanted


def test_a_stream_is_read_once_unless_it_is_cached(table):
    data = et.Dataset(table.to_reader(100), "click")
    with pytest.raises(ValueError, match="only once"):
        et.models.MLP(data.schema).fit(data, epochs=2)
    first = rows_of(data)
    with pytest.raises(ValueError, match="only once"):
        list(data)
    cached = et.Dataset(table.to_reader(100), "click", cache=True)
    assert rows_of(cached) == rows_of(cached) == first


def test_a_generator_may_reuse_its_arrays_and_its_errors_pass_through():
    def batches():
        ids = np.zeros(10, np.int64)
        for number in range(20_000):
            ids[:] = number % 100
            yield {"id": ids}
            if number == 10_050:
                raise KeyError("mine")

    seen = []
    with pytest.raises(KeyError, match="mine"):
        for batch in et.Dataset(batches(), batch_size=10, shuffle=False):
            seen.append(set(batch.keys("id").tolist()))
    assert seen == [{number % 100} for number in range(10_051)]


@pytest.mark.parametrize("write", [pq.write_table, pyarrow.orc.write_table, json_lines])
def test_structs_maps_and_nested_lists(tmp_path, write):
    table = pa.table(
        {
            "user": [{"id": 1, "geo": {"x": 0.5}}, None, {"id": 3, "geo": None}],
            "visits": [[[1, 2], [], [3]], None, [None, [4, None]]],
            "cart": [[{"sku": "a"}, {"sku": None}, None], [], [{"sku": "7"}]],
        }
    )
    write(table, tmp_path / "data")
    assert rows_of(et.Dataset(tmp_path / "data", features=[raw("user.geo")], shuffle=False)) == {
        "user.geo.x": [[0.5], [-7777], [-7777]],
        "user.id": [[1], [], [3]],
        "visits": [[1, 2, 3], [], [4]],
        "cart.sku": [et.keys(["a"]).tolist(), [], [7]],
    }
    tags = pa.array([[(5, 0.5), (6, 2.0)], None, [(7, 1.0)]], pa.map_(pa.int32(), pa.float32()))
    found = rows_of(et.Dataset({"tags": tags}, shuffle=False))
    assert found == {"tags.key": [[(5, 0.5), (6, 2.0)], [], [(7, 1.0)]]}


def test_only_the_columns_needed_are_read(tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"id": [1, 2], "s": [{"a": 3, "b": 4}, {"a": 5, "b": 6}]}), path)
    chunk = pq.read_metadata(path).row_group(0).column(2)
    with path.open("r+b") as file:
        file.seek(chunk.dictionary_page_offset)
        file.write(b"\xff" * chunk.total_compressed_size)
    assert bags_of(et.Dataset(path, ignore="s.b", shuffle=False), "s.a") == [[3], [5]]
    with pytest.raises(ValueError, match=r"a\.parquet, row 1"):
        list(et.Dataset(path))


def test_hive_partitions_are_columns(tmp_path):
    root = tmp_path / "run=1"
    table = pa.table({"id": [1, 2, 3], "day": [5, 6, None], "site": ["a/b", "c", "c"]})
    pq.write_to_dataset(table, root, ["day", "site"])
    wanted = {
        "id": [[1], [2], [3]],
        "day": [[5], [6], []],
        "site": [[k] for k in et.keys(["a/b", "c", "c"]).tolist()],
    }
    for source in (root, f"{root}/*/*/*.parquet"):
        assert rows_of(et.Dataset(source, shuffle=False)) == wanted
    one_day = rows_of(et.Dataset(root / "day=6"), schema=et.Dataset(root).schema)
    assert one_day["day"] == [[6]]
    et.convert(root, tmp_path / "all.parquet")
    assert rows_of(et.Dataset(tmp_path / "all.parquet", shuffle=False)) == wanted


def test_libsvm_and_libffm_values_become_weights(tmp_path):
    (tmp_path / "svm").write_text(
        "# made up\n+1 qid:4 3:0.5 10:2 # why\r\n\n-1 qid:4\n-1 qid:5\t7:-1e0 \n"
    )
    (tmp_path / "ffm").write_text("1 0:3:0.5 2:9:1 0:4:2\n0 2:8:0.25\n")
    assert rows_of(et.Dataset(tmp_path / "svm", "label", shuffle=False)) == {
        "label": [1, 0, 0],
        "ids": [[(3, 0.5), (10, 2)], [], [(7, -1)]],
        "qid": [[4], [4], [5]],
    }
    wanted = {
        "label": [1, 0],
        "field0.ids": [[(3, 0.5), (4, 2)], []],
        "field2.ids": [[(9, 1)], [(8, 0.25)]],
    }
    run_json("convert", tmp_path / "ffm", "--out", tmp_path / "ffm.parquet")
    assert rows_of(et.Dataset(tmp_path / "ffm", "c0", shuffle=False)) == wanted
    assert rows_of(et.Dataset(tmp_path / "ffm.parquet", "label", shuffle=False)) == wanted
    assert "would overwrite the input" in run("convert", tmp_path, "--out", tmp_path / "ffm").stderr


@pytest.mark.parametrize("name", ["csv", "json", "tfrecord"])
def test_a_type_that_changes_far_down_the_file_loses_nothing(tmp_path, name, caplog):
    ids = [i % 7 for i in range(150_000)] + ["abc", str(2**64 - 1), 5]
    rows = [{"id": each, "x": 1 if i < 150_000 else 0.5} for i, each in enumerate(ids)]
    path = tmp_path / "data"
    if name == "csv":
        pd.DataFrame(rows, dtype=object).to_csv(path, index=False)
    elif name == "json":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        write_records(path, [*rows[:-1], rows[-1] | {"late": 1}])
    et.convert(path, tmp_path / "out")
    for source in (path, tmp_path / "out"):
        found = rows_of(et.Dataset(source, features=[raw("x")], shuffle=False))
        assert found["id"] == [[key] for key in et.keys(ids).tolist()]
        assert found["x"] == [[row["x"]] for row in rows]
    assert ("only later rows have 'late'" in caplog.text) == (name == "tfrecord")


@pytest.fixture
def s3(monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "testing")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    system = pyarrow.fs.S3FileSystem(endpoint_override=endpoint, allow_bucket_creation=True)
    system.create_dir("logs")
    yield system, endpoint
    server.stop()


def test_files_on_s3(s3, table, tmp_path):
    system, endpoint = s3
    (tmp_path / "all" / "day=1").mkdir(parents=True)
    for name in ("parquet", "orc", "csv", "gzip tfrecord"):
        FILES[name](table, tmp_path / "all" / "day=1" / name)
    (tmp_path / "all" / "_SUCCESS").touch()
    for path in filter(lambda each: each.is_file(), tmp_path.rglob("*")):
        with system.open_output_stream(f"logs/{path.relative_to(tmp_path)}", None) as stream:
            stream.write(path.read_bytes())
    wanted = rows_of(et.Dataset(tmp_path / "all", "click"))
    assert len(wanted["day"]) == 4 * len(table)
    query = urllib.parse.urlencode({"endpoint_override": endpoint[7:], "scheme": "http"})
    for source in ("s3://logs/all/", "s3://logs/all/day=*/*", f"s3://me:secret@logs/all?{query}"):
        assert rows_of(et.Dataset(source, "click")) == wanted
    assert rows_of(et.Dataset("logs/all", "click", filesystem=system)) == wanted

    uri = "s3://me:secret@logs/all/day=1/gzip tfrecord"
    flags = "--label", "click", "--epochs", 1, "--out", tmp_path / "m"
    assert run_json("train", uri, *flags)["rows"] == len(table)
    missing = run("inspect", "s3://me:secret@logs/nothing").stderr
    assert "no data files at s3://logs/nothing" in missing
    assert "secret" not in missing + (tmp_path / "m" / "embertide.json").read_text()


def test_inspect_counts_rows_gaps_and_distinct_ids(tmp_path):
    rng = np.random.default_rng(0)
    ids = rng.integers(0, 200_000, 300_000)
    x = np.where(np.arange(300_000) < 240_000, 0.5, np.nan)
    pd.DataFrame({"user_id": ids, "x": x, "tag": ids % 9}).to_csv(tmp_path / "a.csv", index=False)
    found = run_json("inspect", tmp_path / "a.csv")
    user, number, tag = found["columns"]
    assert (found["rows"], found["rows_estimated"]) == (300_000, False)
    assert (user["role"], number["role"], number["empty"], tag["distinct"]) == (
        "sparse",
        "dense",
        0.2,
        9,
    )
    assert user["distinct"] == pytest.approx(len(np.unique(ids)), rel=0.03)
    assert "20.0% missing" in run("inspect", tmp_path / "a.csv").stdout
    part = et.inspect(tmp_path / "a.csv", max_rows=1000)
    assert part["rows_estimated"] and part["rows"] == pytest.approx(300_000, rel=0.1)
