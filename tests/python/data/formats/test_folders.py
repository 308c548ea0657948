"""A folder gives exactly its live rows."""

import glob
import io
import json
import os
import struct
import sys
import uuid
import zlib
from pathlib import Path

import deltalake
import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq
import pytest

import embertide as et
from embertide._data.formats import columnar
from helpers import bags_of, rows_of


@pytest.fixture(autouse=True)
def within_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["local", "remote"])
def where(request, tmp_path):
    system = pyarrow.fs.SubTreeFileSystem(str(tmp_path), pyarrow.fs.LocalFileSystem())
    return {"filesystem": system} if request.param == "remote" else {}


def log(ids, **columns):
    return pa.table({"click": [i % 2 for i in ids], "id": list(ids), **columns})


def write(path, ids):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(log(ids), path)


def read(source, **options):
    return et.Dataset(source, "click", sparse="id", shuffle=False, **options)


def ids_of(source, **options):
    return [bag[0] for bag in bags_of(read(source, **options), "id")]


NAMES = ["a/1.parquet", "a/b/2.parquet", "a/b/c/3.pq", "a1/4.parquet", "b5.parquet", "c6.pq"]


@pytest.mark.parametrize(
    "pattern", ["*.parquet", "**/*.parquet", "a/**/*.pq", "*/*.parquet", "[bc]?.p*", "a*/b/*.p*"]
)
def test_a_glob_matches_what_python_matches(where, pattern):
    for number, name in enumerate(NAMES):
        write(name, [number])
    assert ids_of(pattern, **where) == sorted(map(NAMES.index, glob.glob(pattern, recursive=True)))


@pytest.mark.parametrize("source", ["logs", "logs/**", "logs/**/*.parquet", "logs/*/*", "l*"])
def test_drafts_and_books_are_not_data(where, caplog, source):
    write("logs/_day=0/a.parquet", [1])
    write("logs/_day=1/a.parquet", [2])
    for name in ("_temporary/0/a.parquet", ".a.parquet", "b.parquet._COPYING_", "_SUCCESS"):
        write(f"logs/{name}", [9])
        write(f"logs/_day=1/{name}", [9])
    assert ids_of(source, **where) == [1, 2]
    assert bags_of(read(source, **where), "_day") == [[0], [1]]
    assert "underscore" not in caplog.text


def test_data_under_an_underscore_is_named_and_can_be_given(where, caplog):
    write("logs/_old/a.parquet", [1])
    write("logs/_b.parquet", [2])
    with pytest.raises(FileNotFoundError, match=r"underscore.*_b\.parquet.*_old"):
        read("logs", **where)
    write("logs/c.parquet", [3])
    assert ids_of("logs", **where) == [3]
    assert "logs/_old" in caplog.text
    assert ids_of(["logs/_old", "logs/_*.parquet"], **where) == [1, 2]


def test_a_spark_stream_has_only_the_files_that_it_committed(where):
    Path("out/_spark_metadata").mkdir(parents=True)
    for number in range(5):
        write(f"out/part {number}.parquet", [number])
    for name, numbers in {"8": [0], "9.compact": [1, 2], "10": [4]}.items():
        entries = (json.dumps({"path": f"s3://old/part%20{n}.parquet"}) for n in numbers)
        Path("out/_spark_metadata", name).write_text("\n".join(["v1", *entries]))
    assert ids_of("out", **where) == ids_of("out/*.parquet", **where) == [1, 2, 4]


@pytest.mark.parametrize("source", ["t", "t/data", "t/**/*.parquet", "*"])
@pytest.mark.parametrize(
    ("mark", "kind"), [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/a.commit", "Hudi")]
)
def test_other_tables_are_named_with_the_way_to_pass_them(where, source, mark, kind):
    write("t/data/a.parquet", [1])
    write(f"t/{mark}", [1])
    with pytest.raises(ValueError, match=f"t is an? {kind} table.* as Arrow"):
        read(source, **where)


def test_a_delta_table_has_the_rows_that_deltalake_reads(where, caplog):
    first = log(range(30), site=["a/b", "c d", None] * 10)
    deltalake.write_deltalake("my t", first, partition_by="site")
    deltalake.DeltaTable("my t").delete("id % 4 = 0")
    deltalake.DeltaTable("my t").create_checkpoint()
    more = log(range(30, 40), site=["100%"] * 10, shop_id=[7] * 10)
    deltalake.write_deltalake("my t", more, mode="append", schema_mode="merge")
    deltalake.DeltaTable("my t").update(new_values={"id": 99}, predicate="id = 31")

    def rows(source, **options):
        found = rows_of(read(source, **options))
        return sorted(zip(*(found[name] for name in sorted(found)), strict=True))

    query = deltalake.QueryBuilder().register("t", deltalake.DeltaTable("my t"))
    wanted = rows(pa.table(query.execute("select * from t")))
    assert len(wanted) == 32 and len(wanted[0]) == 4
    for source in ("my t", "my t/*", "my t/**/*.parquet", "m*"):
        assert rows(source, **where) == wanted
    folder = glob.glob("my t/site=c*")[0]
    assert sorted(ids_of(folder, **where)) == [i for i in range(1, 30, 3) if i % 4]
    assert et.convert("my t", "all.parquet", **where)["rows"] == 32
    assert rows("all.parquet") == wanted
    assert "underscore" not in caplog.text
    read(glob.glob(f"{folder}/*")[0])
    assert "my t is a Delta Lake table" in caplog.text


def test_mapped_columns_have_the_names_of_the_table(where):
    table = log(range(6), shop=[{"id": i % 2, "tags": [{"x": 5}]} for i in range(6)])
    deltalake.write_deltalake("t", table, configuration={"delta.columnMapping.mode": "name"})
    assert "id" not in pq.read_schema(glob.glob("t/**/*.parquet", recursive=True)[0]).names
    assert rows_of(read("t", **where)) == rows_of(read(table))


def commit(version, *actions):
    Path(f"t/_delta_log/{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


def with_features(*features):
    versions = {"minReaderVersion": 3, "minWriterVersion": 7}
    return {"protocol": versions | {"readerFeatures": features, "writerFeatures": features}}


def deletion_vector(rows):
    """A file with a Roaring bitmap of one array container, whose name is a UUID of zeros."""
    bitmap = struct.pack(f"<IIHHI{len(rows)}H", 12346, 1, 0, len(rows) - 1, 16, *rows)
    data = struct.pack("<IQI", 1681511377, 1, 0) + bitmap
    framed = b"\1" + struct.pack(">I", len(data)) + data + struct.pack(">I", zlib.crc32(data))
    Path(f"t/deletion_vector_{uuid.UUID(int=0)}.bin").write_bytes(framed)
    place = {"storageType": "u", "pathOrInlineDv": "0" * 20, "offset": 1}
    return place | {"sizeInBytes": len(data), "cardinality": len(rows)}


def test_a_deletion_vector_takes_out_its_rows(where, monkeypatch):
    monkeypatch.setattr(columnar, "_rows_at_once", lambda *_: 7)
    deltalake.write_deltalake("t", log(range(200)))
    first = Path(f"t/_delta_log/{0:020}.json").read_text().splitlines()
    add = next(json.loads(line)["add"] for line in first if line.startswith('{"add"'))
    dead = [0, 6, 7, 8, 100, 150]
    commit(
        1,
        with_features("deletionVectors"),
        {"remove": {"path": add["path"], "dataChange": True, "deletionTimestamp": 1}},
        {"add": add | {"deletionVector": deletion_vector(dead)}},
    )
    assert ids_of("t", **where) == [i for i in range(200) if i not in dead]
    os.symlink("t", "latest")
    assert et.inspect("latest", **where)["rows"] == 194


def test_a_delta_table_that_cannot_be_read_says_why(monkeypatch):
    deltalake.write_deltalake("t", log([1]))
    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match=r"embertide\[delta\]"):
        patch.setitem(sys.modules, "deltalake", None)
        read("t")
    commit(1, with_features("teleporting"))
    with pytest.raises(ValueError, match=r"Delta Lake log of t: .*teleporting"):
        read("t", skip_bad_rows=True)
    os.remove(f"t/_delta_log/{1:020}.json")
    os.remove(glob.glob("t/*.parquet")[0])
    with pytest.raises(FileNotFoundError, match=r"t/part-.*parquet"):
        read("t")


@pytest.mark.parametrize("cache", [False, True])
def test_each_fit_reads_the_files_as_they_are_then(tmp_path, caplog, monkeypatch, cache):
    write("logs/tuesday.parquet", range(10))
    data = read("logs", cache=cache)
    model = et.models.MLP(data.schema)
    assert model.fit(data, verbose=False)["rows"] == 10
    write("logs/monday.parquet", range(10, 30))
    monkeypatch.chdir("logs")
    assert sum(map(len, data)) == 10 and "added: 'logs/monday.parquet'" in caplog.text
    assert model.fit(data, verbose=False)["rows"] == 30
    assert len(model.store["id"]) == 30
    write("tuesday.parquet", range(5))
    assert model.evaluate(data)["rows"] == 25
    os.remove("monday.parquet")
    assert model.predict(data).tolist() == model.predict(log(range(5))).tolist()


class Counted(pyarrow.fs.FSSpecHandler):
    """Notes the size of each read."""

    def __init__(self):
        super().__init__(fsspec.filesystem("file"))
        self.reads = []

    def open_input_file(self, path):
        reads = self.reads

        class File(io.FileIO):
            def read(self, size=-1):
                reads.append(len(data := super().read(size)))
                return data

        return pa.PythonFile(File(path))


def test_remote_parquet_takes_few_requests_and_keeps_to_a_size(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    table = log(range(20_000), **{f"x{i}": rng.random(20_000) for i in range(18)})
    pq.write_table(table, "a.parquet", 5000)

    def reads_of_a_pass():
        handler = Counted()
        data = read(str(tmp_path / "a.parquet"), filesystem=pyarrow.fs.PyFileSystem(handler))
        assert data.schema.dense
        handler.reads.clear()
        assert bags_of(data, "id") == [[i] for i in range(20_000)]
        return handler.reads

    assert len(reads_of_a_pass()) == 2
    for limit, most_reads in [(1 << 20, 5), (1 << 19, 81)]:
        monkeypatch.setattr(columnar, "FETCHED_BYTES", dict.fromkeys([True, False], limit))
        reads = reads_of_a_pass()
        assert max(reads) <= limit and len(reads) <= most_reads
