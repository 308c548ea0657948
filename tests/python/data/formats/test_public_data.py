"""Files that other programs wrote, against pyarrow, TensorFlow and pandas."""

import decimal
import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import roc_auc_score

import embertide as et
from embertide.features import Ids
from helpers import raw, rows_of, run_json
from records import read_records


def flat(value, path):
    """A Python value's leaves under the names of struct fields, a map being pairs."""
    if isinstance(value, list):
        return [leaf for item in value for leaf in flat(item, path)]
    if isinstance(value, tuple):
        value = dict(zip(("key", "value"), value, strict=True))
    if isinstance(value, dict):
        return flat(value[path[0]], path[1:])
    return [] if value is None or value != value else [value]


def check(path, columns, rows):
    """`columns` has a list for each row. Floats are read as numbers, and all else as ids."""
    features, wanted = [], {}
    for name, cells in columns.items():
        values = [value for cell in cells for value in cell]
        if any(isinstance(value, float | np.float16 | decimal.Decimal) for value in values):
            width = max(map(len, cells))
            if {len(cell) for cell in cells} <= {0, width} and np.isfinite(
                np.array(values, float)
            ).all():
                features.append(raw(name, width=width))
                wanted[name] = [np.float32(cell or [-7777] * width).tolist() for cell in cells]
        else:
            features.append(Ids(name))
            wanted[name] = [et.keys(cell).tolist() for cell in cells]
    unchecked = [name for name in columns if name not in wanted]
    data = et.Dataset(path, features=features, ignore=unchecked, shuffle=False)
    assert sum(map(len, data)) == rows, path
    if rows:
        found = rows_of(data)
        for name, cells in wanted.items():
            assert found[name] == cells, (path, name)


def test_parquet_files(public_data):
    index = pd.read_csv(public_data / "parquet" / "INDEX.tsv", sep="\t")
    assert len(index) > 70
    for name, rows in zip(index["file"], index["rows_read"], strict=True):
        path = public_data / "parquet" / name
        try:
            # In nanoseconds, the year 9999 of one file would wrap around.
            table, columns = pq.ParquetFile(path, coerce_int96_timestamp_unit="us").read(), {}
        except OSError:
            assert pa.__version__.startswith("19."), f"only the oldest pyarrow may refuse {path}"
            with pytest.raises(ValueError, match=path.name):
                list(et.Dataset(path))
            continue
        assert sum(map(len, et.Dataset(path))) == et.inspect(path)["rows"] == rows, path
        for leaf in et.Dataset(path)._inner.choices.first.leaves:
            column = table[leaf.path[0]]
            if pa.types.is_timestamp(column.type):
                seconds = column.to_numpy().astype("datetime64[s]").astype(np.int64)
                column = pa.array(seconds, mask=column.is_null().to_numpy())
            if leaf.name.startswith("ul_observation_date"):
                continue  # beyond Python's years
            columns[leaf.name] = [flat(cell, leaf.path[1:]) for cell in column.to_pylist()]
        check(path, columns, rows)


@pytest.mark.parametrize("name", ["nvtabular/output_nvt_tmp", "spark/data1.parquet"])
def test_parquet_folders(public_data, name):
    path = public_data / "parquet" / name
    table = pq.read_table(path)
    check(
        path,
        {n: [flat(cell, ()) for cell in table[n].to_pylist()] for n in table.column_names},
        len(table),
    )


def test_tfrecord_files(public_data):
    paths = [path for path in (public_data / "tfrecord").iterdir() if path.suffix != ".json"]
    assert len(paths) == 9
    for path in paths:
        rows = read_records(path, "GZIP" if path.suffix == ".gz" else "")
        names = {name for row in rows for name in row}
        check(path, {name: [row.get(name, []) for row in rows] for name in names}, len(rows))
        assert sum(map(len, et.Dataset(path))) == len(rows)


@pytest.mark.parametrize(
    ("name", "separator", "header"),
    [
        ("criteo/test.tsv.gz", "\t", None),
        ("criteo/deepctr_criteo_sample.csv", ",", 0),
        ("avazu/train_head_10k.csv.gz", ",", 0),
        ("avazu/test_head_10k_unlabelled.csv.gz", ",", 0),
        ("taobao/fuxictr_train_sample.csv", ",", 0),
        ("adult/adult_test.csv.gz", ",", None),
    ],
)
def test_delimited_files(public_data, name, separator, header):
    path = public_data / name
    frame = pd.read_csv(
        path, sep=separator, header=header, dtype=str, na_filter=False, skipinitialspace=True
    )
    columns = {}
    for column, cells in frame.items():
        kind = float if cells.str.fullmatch(r"(-?\d+\.\d+)?").all() else str
        columns[column if header == 0 else f"c{column}"] = [[kind(c)] if c else [] for c in cells]
    check(path, columns, len(frame))


def test_libsvm_and_libffm_files(public_data):
    path = public_data / "criteo" / "duboya_va.libsvm.gz"
    with gzip.open(path, "rt") as file:
        lines = [[token.split(":") for token in line.split()] for line in file]
    assert rows_of(et.Dataset(path, "label", shuffle=False)) == {
        "label": [int(line[0][0]) for line in lines],
        "ids": [[(int(i), np.float32(v)) for i, v in line[1:]] for line in lines],
    }

    path = public_data / "criteo" / "xlearn_small_train.libffm"
    lines = [
        [token.split(":") for token in line.split()[1:]] for line in path.read_text().splitlines()
    ]
    found = rows_of(et.Dataset(path, "label", shuffle=False))
    for field in range(18):
        assert found[f"field{field}.ids"] == [
            [(int(i), np.float32(v)) for f, i, v in line if int(f) == field] for line in lines
        ]


@pytest.mark.parametrize(
    ("train", "label", "test", "rows", "epochs", "least_auc"),
    [
        ("adult/adult_train.csv.gz", "c14", "adult/adult_test.csv.gz", 32_561, 1, 0.9),
        # The others are too small to hold rows out, so the model must learn its own.
        ("avazu/train_head_10k.csv.gz", "click", None, 9999, 1, 0.6),
        ("criteo/xlearn_small_train.libffm", "label", None, 200, 40, 0.9),
        ("taobao/fuxictr_train_sample.csv", "clk", None, 100, 40, 0.9),
    ],
)
def test_files_train_as_they_stand(
    public_data, tmp_path, train, label, test, rows, epochs, least_auc
):
    train, test = public_data / train, public_data / (test or train)
    flags = "--label", label, "--eval", test, "--epochs", epochs, "--out", tmp_path
    result = run_json("train", train, *flags)
    assert result["rows"] == rows * epochs
    if label == "c14":
        labels = pd.read_csv(test, header=None)[14].str.contains(">")
    elif label == "label":
        labels = np.loadtxt(test, usecols=0)
    else:
        labels = pd.read_csv(test)[label]
    auc = roc_auc_score(labels, et.load(tmp_path).predict(test))
    assert result["auc"] == pytest.approx(auc, abs=1e-4) and auc > least_auc
