"""Delimited text gives every row, or a refusal with its place."""

import csv
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import embertide as et
from embertide._data.formats import text_file
from helpers import bags_of, run, run_json

NAMES = ["click", "user", "query"]
ROWS = [[str(i % 2), f"u{i % 11}", f"shoes{i % 7}"] for i in range(400)]


def keys(cells):
    return [[key] for key in et.keys(list(cells)).tolist()]


def joined(path, rows, separator, encoding="utf-8"):
    path.write_text("".join(separator.join(row) + "\n" for row in rows), encoding)
    return path


def with_queries(queries):
    return [[*row[:2], queries.get(i, row[2])] for i, row in enumerate(ROWS)]


def column(path, name="query", label="click", **options):
    return bags_of(et.Dataset(path, label, sparse=name, shuffle=False, **options), name)


def names(path, label=None):
    return [each["name"] for each in et.inspect(path, label=label)["columns"]]


STRAYS = [
    {220: '"red', 260: '"blue'},
    {0: '"red', 1: '"blue', 399: '"'},
    {3: '"red', 300: 'wide 5"'},
    {398: '"red'},
]


@pytest.mark.parametrize("block", [200, 1 << 20])
@pytest.mark.parametrize("queries", STRAYS, ids=range(len(STRAYS)))
@pytest.mark.parametrize("separator", ["\t", "\x01", "::"], ids=["tab", "hive", "colons"])
def test_a_stray_quote_in_text_that_is_not_quoted_is_a_character(
    tmp_path, monkeypatch, caplog, separator, queries, block
):
    monkeypatch.setattr(text_file, "BLOCK_BYTES", block)
    rows = with_queries(queries)
    assert column(joined(tmp_path / "a", [NAMES, *rows], separator)) == keys(r[2] for r in rows)
    assert "quotes that do not close" in caplog.text


@pytest.mark.parametrize("queries", STRAYS, ids=range(len(STRAYS)))
def test_a_stray_quote_in_csv_is_one_bad_row(tmp_path, queries):
    rows = with_queries(queries)
    path = joined(tmp_path / "a", [NAMES, *rows], ",")
    with pytest.raises(ValueError, match=f"row {min(queries) + 1}: it opens a quote.*--no-quotes"):
        column(path)
    good = [row[2] for row in rows if not row[2].startswith('"')]
    assert column(path, skip_bad_rows=True) == keys(good)
    assert column(path, quotes=False) == keys(row[2] for row in rows)


def test_a_cell_that_holds_what_looks_like_rows_needs_the_flag(tmp_path):
    rows = with_queries({5: "first\n0,u1,second\n1,u2,third"})
    with (tmp_path / "a").open("w", newline="") as file:
        csv.writer(file).writerows([NAMES, *rows])
    with pytest.raises(ValueError, match=r"row 6: .* --quotes"):
        column(tmp_path / "a")
    assert column(tmp_path / "a", quotes=True) == keys(row[2] for row in rows)
    assert run_json("convert", tmp_path / "a", "--quotes", "--out", tmp_path / "b")["rows"] == 400


@given(st.lists(st.sampled_from(['5" wide', "a\nb", "c, d\ne, f, g\nh", 'say "a"', "x"])))
def test_quotes_within_cells_do_not_upset_quoted_line_breaks(tmp_path_factory, cells):
    text = io.StringIO()
    csv.writer(text).writerows([NAMES, *(["1", "u", cell] for cell in ["x", *cells])])
    path = tmp_path_factory.mktemp("inches") / "a"
    path.write_text(text.getvalue().replace('"5"" wide"', '5" wide'), newline="")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_file, "BLOCK_BYTES", 41)
        assert column(path) == keys(["x", *cells])


@pytest.mark.parametrize(
    ("separator", "cell", "header"),
    [
        ("\t", "0.1,0.2,0.3,0.4,0.5", False),
        ("\t", "a|b|c|d|e", False),
        (";", "0.1,0.2,0.3,0.4,0.5", True),
        (";", "a,b,c,d,e", False),
        (",", "a|b|c|d|e", False),
        (",", "a::b", False),
        (",\t", "007", False),
        (",\t", "007", True),
        ("::", "Heat, The (1995)", False),
        (" ", "a::b", False),
    ],
)
def test_the_separator_is_found_among_others_that_cut_evenly(tmp_path, separator, cell, header):
    rows = [["c0", "c1", "c2"]] * header + [[*row[:2], cell] for row in ROWS]
    assert names(joined(tmp_path / "a", rows, separator), "c0") == ["c0", "c1", "c2"]
    assert column(tmp_path / "a", "c1", "c0", ignore="c2") == keys(row[1] for row in ROWS)


@pytest.mark.parametrize("place", [0, 1, 50])
def test_a_ragged_row_does_not_change_the_separator(tmp_path, place):
    rows = [[*row[:2], "town, north"] for row in ROWS]
    rows[place] = ["1", "town, north"]
    path = joined(tmp_path / "a", rows, "\t")
    with pytest.raises(ValueError, match=f"row {place + 1}: it has 2 cells, not 3"):
        column(path, "c1", "c0")
    assert column(path, "c1", "c0", skip_bad_rows=True) == keys(r[1] for r in rows if len(r) == 3)


def test_a_doubtful_separator_is_named(tmp_path, caplog):
    et.Dataset(joined(tmp_path / "a", [[*row[:2], "a,b"] for row in ROWS], ";"))
    assert "cut at ';'; --separator chooses ','" in caplog.text


def test_a_long_separator_may_be_quoted_and_its_stand_in_is_data(tmp_path):
    rows = [NAMES, ["1", "u", '"a|~|b"'], ["0", "u", "c\x1fd"], ["0", "u", "e|f"]]
    path = joined(tmp_path / "a", rows, "|~|")
    assert column(path, separator="|~|") == keys(["a|~|b", "c\x1fd", "e|f"])
    assert "up to 8" in run("inspect", path, "--separator", "123456789").stderr


def test_names_above_numbers_are_a_header_though_some_are_years(tmp_path, caplog):
    rows = [["click", "2023", "2024"], *([str(i % 2), f"{i}.5", "7"] for i in range(20))]
    path = joined(tmp_path / "a", rows, ",")
    assert names(path) == rows[0]
    assert "--no-header" in caplog.text
    rows[0] = ["NA", "2023", "2024"]
    assert sum(map(len, et.Dataset(joined(path, rows, ",")))) == 21


@pytest.mark.parametrize(
    "again", ["click,user,query", '"click","user","query"', "\ufeffClick, User, Query\r"]
)
def test_the_headers_of_joined_files_are_left_out(tmp_path, caplog, again):
    path = joined(tmp_path / "a", [NAMES, *ROWS, [again], *ROWS, [again]], ",")
    assert column(path) == keys(row[2] for row in ROWS) * 2
    assert "repeats its header" in caplog.text
    model = et.models.MLP(et.Dataset(path, "click").schema)
    assert len(model.predict(path)) == 800


def test_a_second_header_in_another_order_is_refused(tmp_path):
    path = joined(tmp_path / "a", [NAMES, *ROWS, ["click", "query", "user"], *ROWS], ",")
    with pytest.raises(ValueError, match=r"row 401: .* another order"):
        column(path)
    assert column(path, skip_bad_rows=True) == keys(row[2] for row in ROWS)


def test_cells_that_are_also_names_are_data(tmp_path):
    rows = [["event", "click"], *[["click", "1"], ["view", "0"]] * 9]
    assert column(joined(tmp_path / "a", rows, ","), "event") == keys(["click", "view"] * 9)


@pytest.mark.parametrize("seed", range(3))
def test_nul_bytes_lose_no_row_and_change_no_key(tmp_path, caplog, seed):
    places = np.random.default_rng(seed).integers(0, 400, 12).tolist()
    rows = with_queries({i: "x" * (i % 40) + "\0" + "y" * (i % 23) + "é" for i in places})
    path = joined(tmp_path / "a", [NAMES, *rows], ",", "cp1252")
    assert column(path) == keys(row[2] for row in rows)
    assert "NUL" in caplog.text


@pytest.mark.parametrize(
    ("encoding", "word"), [("cp1251", "туфли"), ("shift_jis", "靴表"), ("utf-16-be", "é靴")]
)
def test_a_named_encoding_gives_the_keys_of_unicode(tmp_path, monkeypatch, encoding, word):
    monkeypatch.setattr(text_file, "BLOCK_BYTES", 101)
    path = joined(tmp_path / "a", [NAMES, *([*row[:2], word] for row in ROWS)], ",", encoding)
    assert column(path, encoding=encoding) == keys([word] * 400)
    run_json("convert", path, "--encoding", encoding, "--out", tmp_path / "b")
    assert column(tmp_path / "b") == keys([word] * 400)


def test_a_wrong_encoding_is_refused(tmp_path):
    path = joined(tmp_path / "a", [NAMES, ["1", "u", "café"]], ",", "cp1252")
    with pytest.raises(ValueError, match=r"not text in utf-8, at .*caf\\xe9"):
        column(path, encoding="utf-8")
    with pytest.raises(ValueError, match="encoding must be one such as"):
        column(path, encoding="zip")


def test_text_that_mixes_utf8_and_windows_keeps_its_keys(tmp_path):
    (tmp_path / "a").write_bytes(b"click,query\n1,caf\xc3\xa9\n0,caf\xe9\n1,\x80\x81\n")
    assert column(tmp_path / "a") == keys(["café", "café", "€\x81"])
