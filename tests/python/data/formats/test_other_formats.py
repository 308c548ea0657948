"""Formats that could pass for CSV are read as what they are, or named."""

import datetime
import decimal
import gzip
import io
import json
import pickle
import sqlite3
import sys
import tarfile
import zipfile

import fastavro
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

import embertide as et
from embertide._data.formats import text_file
from helpers import bags_of, rows_of

ROWS = [
    {"click": i % 2, "user": f"u{i % 9}],", "item_id": 10**12 + i % 5, "price": i / 8}
    for i in range(300)
]


def read(source, **options):
    return rows_of(et.Dataset(source, "click", shuffle=False, **options))


def avro(path, rows, fields, codec="null"):
    fields = [{"name": name, "type": kind} for name, kind in fields.items()]
    with path.open("wb") as file:
        schema = {"type": "record", "name": "row", "fields": fields}
        fastavro.writer(file, schema, rows, codec, sync_interval=500)
    return path


def plain_avro(codec):
    kinds = {"click": "int", "user": ["null", "string"], "item_id": "long", "price": "double"}
    return lambda path: avro(path, ROWS, kinds, codec)


def workbook(path, sheets):
    with xlsxwriter.Workbook(path) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return path


def arrow_stream(path):
    table = pa.Table.from_pylist(ROWS)
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, 70)


CELLS = [list(ROWS[0]), *(list(row.values()) for row in ROWS)]
WRITERS = {
    "json array": lambda path: path.write_text(json.dumps(ROWS)),
    "indented array": lambda path: path.write_text(json.dumps(ROWS, indent=2), "utf-16"),
    "gzip array": lambda path: path.write_bytes(gzip.compress(json.dumps(ROWS).encode())),
    "jq": lambda path: path.write_text("\n".join(json.dumps(row, indent=1) for row in ROWS)),
    "avro": plain_avro("null"),
    "snappy avro": plain_avro("snappy"),
    "xlsx": lambda path: workbook(path, {"log": CELLS}),
    "xlsx with a title": lambda path: workbook(path, {"a": [["b"]], "log": [["May"], [], *CELLS]}),
    "arrow stream": arrow_stream,
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_format_gives_the_rows_that_were_written(tmp_path, monkeypatch, name):
    monkeypatch.setattr(text_file, "BLOCK_BYTES", 1000)
    WRITERS[name](tmp_path / "data")
    wanted = read(pa.Table.from_pylist(ROWS))
    assert read(tmp_path / "data") == wanted
    assert et.convert(tmp_path / "data", tmp_path / "out")["rows"] == 300
    assert read(tmp_path / "out") == wanted


@pytest.mark.parametrize("name", ["json array", "avro", "xlsx", "arrow stream"])
def test_a_file_that_is_cut_off_is_refused(tmp_path, name):
    path = tmp_path / "cut"
    WRITERS[name](path)
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(ValueError, match="cut"):
        read(path)


def test_rows_in_memory_may_be_dicts_but_not_a_series():
    assert read(ROWS) == read(pa.Table.from_pylist(ROWS))
    with pytest.raises(TypeError, match="Series"):
        et.Dataset(pd.DataFrame(ROWS).iloc[0])


def test_avro_types_are_those_of_parquet(tmp_path):
    kinds = {
        "click": "boolean",
        "at": {"type": "long", "logicalType": "timestamp-millis"},
        "cost": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
        "seen": {"type": "array", "items": "long"},
        "shop": {"type": "record", "name": "shop", "fields": [{"name": "id", "type": "string"}]},
        "tag": ["null", "long", "string"],
    }
    start = datetime.datetime(2024, 3, 1, tzinfo=datetime.UTC)
    rows = [
        {
            "click": i % 2 == 0,
            "at": start + datetime.timedelta(hours=7 * i),
            "cost": decimal.Decimal(i) / 4,
            "seen": list(range(i % 4)),
            "shop": {"id": f"s{i % 3}"},
            "tag": [None, 7, "a"][i % 3],
        }
        for i in range(50)
    ]
    table = pa.Table.from_pylist([row | {"tag": row["tag"] and str(row["tag"])} for row in rows])
    assert read(avro(tmp_path / "a", rows, kinds)) == read(table)


def test_a_sheet_keeps_its_times_its_text_and_its_whole_numbers(tmp_path, caplog):
    times = [datetime.datetime(2024, 3, 1) + datetime.timedelta(hours=5 * i) for i in range(40)]
    frame = pd.DataFrame({"click": [0, 1] * 20, "at": times, "code": ["007", 'a,"\nb'] * 20})
    with pd.ExcelWriter(tmp_path / "a.xlsx", engine="xlsxwriter") as writer:
        frame[:3].to_excel(writer, sheet_name="summary", index=False)
        frame.to_excel(writer, sheet_name="log", index=False)
    assert read(tmp_path / "a.xlsx") == read(frame)
    assert "'log', is read, and not 'summary'" in caplog.text


def test_a_sheet_that_spans_too_many_cells_is_refused(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a") as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, 1)
        sheet.write(1_000_000, 16_000, 1)
    with pytest.raises(ValueError, match="limit of 50,000,000 cells"):
        et.Dataset(tmp_path / "a")


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("avro", "fastavro", "avro"), ("xlsx", "python_calamine", "excel")],
)
def test_a_missing_library_names_its_extra(tmp_path, monkeypatch, name, module, extra):
    WRITERS[name](tmp_path / "a")
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(RuntimeError, match=rf"embertide\[{extra}\]"):
        et.Dataset(tmp_path / "a", skip_bad_rows=True)


def lines(line_of):
    return lambda path: path.write_text("".join(f"{line_of(row)}\n" for row in ROWS))


def written(write):
    def to(path):
        with path.open("wb") as file:
            write(file)

    return to


def tar(path):
    with tarfile.open(path, "w:gz") as archive:
        archive.addfile(tarfile.TarInfo("log.csv"), io.BytesIO())


def two_in_a_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a.csv", "click\n1\n")
        archive.writestr("b.csv", "click\n0\n")


FOREIGN = {
    "Python dicts": lines(repr),
    "printed lists": lines(lambda row: tuple(row.values())),
    "Vowpal Wabbit": lines("{click} |u a{item_id} |p price:{price}".format_map),
    "Vowpal Wabbit's": lines("{click} 2.5 'tag| a{item_id} b".format_map),
    "fastText": lines("__label__{click} red shoes".format_map),
    "label:weight": lines("{click}:2.5 3:{price}".format_map),
    "orient='records'": lambda path: pd.DataFrame(ROWS).to_json(path),
    r"NumPy archive": written(lambda file: np.savez(file, click=[1])),
    r"NumPy array": written(lambda file: np.save(file, [1])),
    "pickle": written(lambda file: pickle.dump(ROWS, file)),
    "SQLite": lambda path: sqlite3.connect(path).execute("create table t (a)").connection.close(),
    "tar archive": tar,
    "zip archive of 2": two_in_a_zip,
    "Git LFS": lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\nsize 1\n"),
    "JSON below a comment": lambda path: path.write_text("// May\n" + json.dumps(ROWS, indent=1)),
    "HTML": lambda path: path.write_text("<!DOCTYPE html>\n<title>Sign in</title>\n"),
}


@pytest.mark.parametrize("name", FOREIGN)
def test_a_format_that_is_not_read_is_named(tmp_path, name):
    FOREIGN[name](tmp_path / "data")
    with pytest.raises(ValueError) as refusal:
        list(et.Dataset(tmp_path / "data", "c0"))
    assert name in str(refusal.value).replace(str(tmp_path), "")


@pytest.mark.parametrize("skip", [False, True])
@pytest.mark.parametrize(
    ("line", "cause"),
    [('{"click":' * 40 + "1" + "}" * 40, "limit of 32 levels"), ('{"click": 1,}', "not JSON")],
    ids=["deep", "comma"],
)
def test_json_lines_that_are_all_bad_say_why(tmp_path, line, cause, skip):
    (tmp_path / "a").write_text(f"{line}\n" * 3)
    with pytest.raises(ValueError, match=f"a, row 1: .*{cause}"):
        et.Dataset(tmp_path / "a", "click", skip_bad_rows=skip)


def spark_vectors(matrix, is_sparse):
    def vector(row, sparse):
        at = np.flatnonzero(row)
        form = {"type": 0, "size": len(row), "indices": at, "values": row[at]}
        return form if sparse else {"type": 1, "size": None, "indices": None, "values": row}

    vectors = [vector(row, is_sparse(i)) for i, row in enumerate(matrix)]
    return pa.table({"click": np.arange(len(matrix)) % 2, "v": vectors})


def test_a_spark_vector_is_its_numbers_in_either_form(tmp_path):
    rng = np.random.default_rng(0)
    matrix = rng.random((200, 6)) * (rng.random((200, 6)) < 0.5)
    pq.write_table(spark_vectors(matrix, lambda i: i % 3), tmp_path / "a")
    plain = read({"click": np.arange(200) % 2, "v.values": matrix})
    assert read(tmp_path / "a") == plain
    model = et.models.MLP(et.Dataset(tmp_path / "a", "click").schema)
    model.export(tmp_path / "served")
    served, wanted = et.Predictor(tmp_path / "served"), model.predict({"v": matrix})
    for rows in (spark_vectors(matrix, bool), spark_vectors(matrix, lambda i: False).to_pylist()):
        np.testing.assert_allclose(served.predict(rows), wanted, atol=1e-6)
    one = spark_vectors(matrix, lambda i: True).to_pylist()[0]
    np.testing.assert_allclose(served.predict(one), wanted[:1], atol=1e-6)
    beyond = {"v": [{"type": 0, "size": 6, "indices": [6], "values": [1.0]}]}
    with pytest.raises(ValueError, match="index beyond its size"):
        model.predict(beyond)


def test_sparse_spark_vectors_are_ids_with_weights():
    matrix = np.array([[0, 2.0, 0], [0.5, 0, 3.0]] * 5)
    schema = et.Dataset(spark_vectors(matrix, lambda i: True), "click").schema
    found = rows_of(et.Dataset(spark_vectors(matrix[:2], bool), shuffle=False), schema=schema)
    assert found == {"click": [0, 1], "v.indices": [[(0, 0), (1, 2), (2, 0)], [(0, 0.5), (2, 3)]]}


def test_times_in_int96_do_not_wrap_around(tmp_path):
    # Before 1970, older releases of pyarrow write only midnight rightly.
    times = [datetime.datetime(year, 12, 31, 23 * (year > 1970)) for year in (1500, 2024, 9999)]
    table = pa.table({"at": times})
    pq.write_table(table, tmp_path / "a", use_deprecated_int96_timestamps=True, store_schema=False)
    parts = [et.features.Hour("at"), et.features.Weekday("at")]
    data = et.Dataset(tmp_path / "a", features=parts, shuffle=False)
    assert bags_of(data, "at.hour") == [[0], [23], [23]]
    assert bags_of(data, "at.weekday") == [[time.weekday()] for time in times]
