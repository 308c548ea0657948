import bz2
import csv
import decimal
import gzip
import lzma
import subprocess
import sys
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import embertide as et
from embertide._data.formats import text_file
from helpers import bags_of

CLEAN = "click,price,item\n1,2.5,61e43922\n0,,00000123\n1,-4,123\n0,0.5,\n"
ITEMS = [[key] for key in et.keys(["61e43922", "00000123", 123]).tolist()] + [[]]


def read(path, label="click", **options):
    return et.Dataset(path, label, shuffle=False, **options)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.rstrip().encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("\n", "\n\n").encode(),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", ";").encode(),
        CLEAN.replace(",", ", ").encode(),
        CLEAN.replace("price", '"price"').replace("61e43922", '"61e43922"').encode(),
        CLEAN.replace(",", ";").replace(".", ",").replace("-", "\u2212").encode(),
        ("sep=|\n" + CLEAN.replace(",", "|")).encode("utf-16-le"),
        ("Clicks of March\nby,hand\n\n" + CLEAN).encode(),
        ("Report,,\n,,\n" + CLEAN.replace("\n1,-4", "\n,,\n  \n1,-4") + ",,\n").encode(),
        CLEAN.replace("\n", ",\n").encode(),
        CLEAN.replace("\n", ",\n").replace("item,", "item").encode(),
        CLEAN.replace("click", " CLICK").replace("-4", "(4.00)").replace("2.5", "$2.50").encode(),
        zlib.compress(CLEAN.encode()),
        gzip.compress(CLEAN[:20].encode()) + gzip.compress(CLEAN[20:].encode()),
        bz2.compress(CLEAN.encode()),
        lzma.compress(CLEAN.encode()),
        pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    ],
    ids=range(21),  # not the content, in which gzip writes the time
)
def test_text_files_as_people_save_them(tmp_path, content):
    (tmp_path / "data").write_bytes(content)
    data = read(tmp_path / "data")
    assert (data.schema.dense, data.schema.sparse) == (("price",), ("item",))
    assert bags_of(data, "item") == ITEMS
    batch = next(iter(data))
    prices = np.array([2.5, 0.5, -4, 0.5])  # the median fills the gap
    np.testing.assert_allclose(batch.dense[:, 0], (prices - prices.mean()) / prices.std(), 1e-6)
    assert batch.labels[:, 0].tolist() == [1, 0, 1, 0]


def test_columns_of_a_file_with_no_header_are_numbered(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN.split("\n", 1)[1])
    assert bags_of(read(tmp_path / "a.csv", "c0"), "c2") == ITEMS


@given(st.lists(st.text('ab,"\n;é', min_size=1, max_size=6), min_size=1, max_size=40))
def test_quoted_cells_survive_any_block_boundary(tmp_path_factory, cells):
    path = tmp_path_factory.mktemp("quoted") / "a.csv"
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("click", "item"), *((1, cell) for cell in cells)])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_file, "BLOCK_BYTES", 37)
        assert bags_of(read(path), "item") == [[key] for key in et.keys(cells).tolist()]


@pytest.mark.parametrize(
    "column",
    [
        *(pa.array([7, None, 9], kind) for kind in ("int8", "uint64", "float32", "float64")),
        *(
            pa.array(["7", None, "9"], kind)
            for kind in ("string", "large_binary", pa.string_view())
        ),
        pa.array([7, np.nan, 9]),
        pa.array(["7", None, "9"]).dictionary_encode(),
        pa.array([decimal.Decimal(7), None, decimal.Decimal(9)]),
        pa.array([[7, None], None, [9]]),
        pa.array([["7"], [], ["9"]], pa.large_list(pa.string())),
        pa.array([[7], None, [9]], pa.list_(pa.int32(), 1)),
        pa.array([[1, 2], [7], [], [9]])[1:],
    ],
    ids=lambda column: str(column.type),
)
def test_every_arrow_form_of_an_id(column):
    table = pa.table({"click": [True, False, True], "item": column})
    assert bags_of(read(table, sparse="item"), "item") == [[7], [], [9]]


def test_files_match_by_name_whatever_their_types(tmp_path):
    pq.write_table(pa.table({"click": [1], "id": pa.array([5], "int32")}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"id": [2**40, None], "click": [0.0, 1.0]}), tmp_path / "b.parquet")
    (tmp_path / "c.csv").write_text("extra,id,click\nx,5,true\n")
    (tmp_path / "_SUCCESS").touch()
    for source in (tmp_path, str(tmp_path / "*")):
        assert bags_of(read(source), "id") == [[5], [2**40], [], [5]]


def test_an_epoch_is_a_seeded_permutation(tmp_path):
    for i, ids in enumerate(np.array_split(np.arange(99_999), 7)):
        pq.write_table(pa.table({"y": ids % 2, "id": ids}), tmp_path / f"{i}.parquet", 3000)

    def order(epoch=0, **options):
        data = et.Dataset(tmp_path, "y", 1000, sparse="id", shuffle_window=20_000, **options)
        batches = list(data.batches(epoch))
        assert all((batch.keys("id") % 2 == batch.labels[:, 0]).all() for batch in batches)
        assert {len(batch) for batch in batches[:99]} == {1000}
        return np.concatenate([batch.keys("id") for batch in batches]).tolist()

    assert order(shuffle=False) == sorted(order()) == list(range(99_999))
    assert order() == order() != order(seed=1) != order(epoch=1) != order()
    assert order(drop_remainder=True) == order()[:99_000]


def test_roles_are_inferred_and_can_be_given(caplog):
    rng = np.random.default_rng(0)
    rows = 20_000
    ranked = rng.zipf(1.3, rows) % 300
    table = {
        "y": rng.random(rows) < rng.random(300)[ranked],
        "price": rng.random(rows),
        "views": rng.geometric(0.05, rows),
        "userId": rng.geometric(0.05, rows),
        "shop": rng.integers(0, 500, rows),
        "item": ranked,
        "zip": [f"{n:05}" for n in rng.geometric(0.05, rows)],
        "cents": rng.lognormal(9, 1, rows).round(),
        "slot": rng.choice([0, 1, 4], rows, p=[0.7, 0.25, 0.05]),
        "request": rng.permutation(rows) + 10**12,
        "nothing": pa.nulls(rows),
        "clock": pa.array(np.zeros(rows, np.int32), pa.time32("s")),
    }
    schema = et.Dataset(table, "y").schema
    assert schema.dense == ("price", "views", "cents")
    assert schema.sparse == ("userId", "shop", "item", "zip", "slot")
    assert schema.ignored == ("request", "nothing", "clock")
    assert "left out: 'request' (unique in each row)" in caplog.text
    assert "left out: 'clock' (type time32[s] cannot be a feature)" in caplog.text
    given = {"dense": "userId..item", "sparse": ["v*", "request"], "ignore": "price,zip..slot"}
    schema = et.Dataset(table, "y", **given).schema
    assert (schema.dense, schema.sparse) == (("userId", "shop", "item"), ("views", "request"))


def test_statistics_come_from_across_the_files(tmp_path):
    for i in range(3):
        pq.write_table(pa.table({"x": np.full(150_000, i + 0.5)}), tmp_path / f"{i}.parquet")
    found = et.inspect(tmp_path)
    assert (found["rows"], found["sampled_rows"]) == (450_000, 100_000)
    assert found["columns"][0]["mean"] == pytest.approx(1.5, abs=1e-3)


def test_a_sample_of_long_lists_is_bounded():
    lists = pa.ListArray.from_arrays(
        np.arange(9000, dtype=np.int32) * 1001, np.zeros(10**7, np.int8)
    )
    assert et.inspect({"history": lists})["sampled_rows"] == 4000


LONG = "click,price,item\n" + "1,2.5,a\n" * 200_000


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LONG + "2,1,a\n", r"a\.csv, row 200001, column 'click': a label .* not '2'"),
        (LONG + ",1,a\n", "row 200001, column 'click'.*an empty cell"),
        (LONG + "1,abc,a\n", "row 200001, column 'price': 'abc' is not a finite number"),
        (LONG + "1,1\n", "row 200001: it has 2 cells, not 3"),
        (CLEAN + "1,1,a,b\n", "row 5: it has 4 cells"),
        (gzip.compress(LONG.encode())[:-100], r"a\.csv, row \d+: the file is cut off"),
        (b"PAR1\x15\x04 and no more", r"cannot read .*a\.csv"),
        (bytes(range(256)), "not Parquet, ORC, Arrow, Avro, TFRecord or text"),
        ("", "is empty"),
        ("click,price\n-,$\n" + "1,2.5\n" * 9, "row 1, column 'click'"),
        ('// made up\n{"click": 1}\n{"click": 0}\n', "row 1: it is not JSON"),
        ("click,price\n", "has no rows"),
        ("clicks,price\n1,2\n", "no column 'click' .did you mean 'clicks'"),
        (CLEAN + '1,1,"a\n0,2,b\n', "row 5: it opens a quote that is never closed"),
        ("click;n\n1;1,234\n0;2,500\n", "row 1, column 'n': '1,234' depends on the decimal mark"),
        ("click,a,a\n1,2,3\n", "2 columns named 'a'"),
        ("click,a\n1," + "x" * 18_000_000, "limit of 16 MiB"),
    ],
    ids=range(17),
)
def test_bad_files_name_the_place_and_the_cause(tmp_path, content, message):
    (tmp_path / "a.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(ValueError, match=message):
        list(read(tmp_path / "a.csv"))


def test_a_float_id_that_lost_digits_is_refused():
    with pytest.raises(ValueError, match=r"row 2, column 'id'.*2\^53"):
        list(read({"click": [0, 1], "id": [1.0, 1e17]}))


def test_an_abandoned_iterator_does_not_hold_up_the_exit(clicks):
    code = f"import embertide as et; it = iter(et.Dataset({str(clicks)!r}, 'click', 2)); next(it)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")
