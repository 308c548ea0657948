"""What is inferred of columns, and what the user is told of them."""

import datetime
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import embertide as et
from embertide._base.face import inner
from embertide._data.schema.sample import ColumnSample
from embertide.features import Hour, Ids, Label, Weekday
from helpers import raw, rows_of

ROWS = 400
WORDS = ["jazz", "hip hop", "folk", "blues", "opera", "techno", "soul", "punk", "ska"]
MOMENTS = [
    datetime.datetime(2023, 11, 5) + datetime.timedelta(minutes=int(each))
    for each in np.random.default_rng(0).integers(0, 90 * 24 * 60, ROWS)
]


def read(columns, **options):
    return rows_of(et.Dataset(columns, shuffle=False, **options))


def keys(bags):
    return [et.keys(list(bag)).tolist() for bag in bags]


def drawn(items, least=1, most=5):
    rng = np.random.default_rng(0)
    sizes = rng.integers(least, most + 1, ROWS)
    return [rng.choice(items, size, replace=False).tolist() for size in sizes]


@pytest.fixture
def csv(tmp_path):
    def write(columns, **options):
        pd.DataFrame(columns).to_csv(tmp_path / "a.csv", **{"index": False} | options)
        return tmp_path / "a.csv"

    return write


PRINTERS = {
    "python": str,
    "json": json.dumps,
    "tuple": lambda bag: str(tuple(bag)),
    "numpy": lambda bag: str(np.array(bag)),
    "numpy repr": lambda bag: repr(np.array(bag)),
    "numpy scalars": lambda bag: str(list(np.array(bag))),
    "postgres": lambda bag: "{" + json.dumps(bag, separators=",:")[1:-1] + "}",
    "r": lambda bag: f"c({json.dumps(bag)[1:-1]})",
}


@pytest.mark.parametrize("printer", PRINTERS)
@pytest.mark.parametrize(
    "bags",
    [drawn(range(-1, 90_000), 0, 40), drawn([*WORDS, "a, b", "it's", "café [live]"], 0)],
    ids=["numbers", "phrases"],
)
def test_printed_lists_have_the_keys_of_their_items(csv, printer, bags):
    assert read(csv({"seen": list(map(PRINTERS[printer], bags))})) == {"seen": keys(bags)}


@given(st.lists(st.lists(st.text(st.characters(codec="utf-8")), min_size=1), min_size=1))
def test_any_text_survives_printing(bags):
    columns = {"a": list(map(str, bags)), "b": list(map(json.dumps, bags))}
    assert read(columns, features=[Ids("a,b", split=",")]) == dict.fromkeys("ab", keys(bags))


def test_printed_vectors_and_gaps():
    vectors = np.random.default_rng(0).integers(-400, 400, (ROWS, 30)) / 4
    columns = {"v": list(map(str, vectors)), "ones": list(map(str, np.sign(vectors)))}
    assert read(columns, features=[raw("v")])["v"] == vectors.tolist()
    assert et.Dataset(columns).schema.dense == ("v", "ones")
    cells = ["[1, None, 2]", "nan", "[3 4]", "[]", None]
    assert read({"a": cells}) == {"a": [[1, 2], [], [3, 4], [], []]}


def test_a_list_that_numpy_cut_short_is_refused():
    with pytest.raises(ValueError, match=r"row 2, column 'a': the list was cut short"):
        read({"a": ["[1 2]", str(np.arange(2000))]})


@pytest.mark.parametrize(
    ("separator", "bags"),
    [
        (",", drawn(WORDS)),
        (", ", [sorted(bag) for bag in drawn(WORDS)]),
        (";", drawn(WORDS, 3, 3)),
        (" ", drawn(WORDS[2:])),
        (" ", drawn([f"B{i:06}" for i in range(50_000)])),
        (",", drawn(range(100, 1000))),
        (",", drawn(range(-1, 50), 4, 4)),
        (",", drawn(range(1, 500), 1, 2)),
        (" ", [[f"1:{a}", f"2:{b}"] for a, b in drawn(range(30), 2, 2)]),
    ],
    ids=range(9),
)
def test_joined_items_are_cut_with_a_message(csv, caplog, separator, bags):
    path = csv({"tags": [separator.join(map(str, bag)) for bag in bags]}, sep="\t")
    assert read(path, separator="\t") == {"tags": keys(bags)}
    assert "'tags' (lists of ids, split at" in caplog.text and "--sparse" in caplog.text


@pytest.mark.parametrize(
    "form",
    [
        "Town{}, State{}",
        "{}00x{}50",
        "(not set {}{})",
        "{{a{}-b{}}}",
        "Model {} Mark{}",
        "1.{}.1{}",
    ],
)
def test_ordinary_text_stays_whole_without_a_message(caplog, form):
    cells = [form.format(a + 1, b) for a, b in drawn(range(9), 2, 2)]
    assert read({"a": cells}) == {"a": keys([cell] for cell in cells)}
    assert not caplog.text


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (['{"os": "ios", "v": 3}', "{}"], {}, "dicts, each read as one text"),
        (["(9,[1,4],[1.0,2.0])"], {}, "sparse vectors"),
        (["3:0.5,4:0.25", "7:1.0"], {}, "id:weight pair"),
        ([f"a{i},b{i},c{i}" for i in range(50)], {}, "Ids(split=',')"),
        (list(map("/".join, drawn(WORDS))), {}, "Ids(split='/')"),
        (list(map("|".join, drawn(WORDS, 2, 2))), {}, "Ids(split='|')"),
        (["[1, 2, 3...", "[4]"], {}, "cut off"),
        (["Mar  9 02:14:00"], {}, "no one known format"),
        (["[1, 2]", "[3]"], {"sparse": "a"}, "Ids(split=',')"),
        (["3 janv. 2024", "4 mars 2024"], {}, "no one known format"),
        (["13/01/2024", "01/14/2024"], {}, "no one known format"),
        (["01/02/2024 10:00", "01/03/2024 11:00"], {}, "'%d/%m/%Y %X' fits too"),
        ([86_400, 90_000], {"features": [Hour("a")]}, "since 1970"),
        ([1_700_000_000 + 3600 * i for i in range(30)], {}, "may be times"),
        (["4.71235E+12", "4.71236E+12"], {}, "rounded, such as 4.71235E+12"),
        (["B00X", "B00Y", "9,78E+12"], {}, "rounded"),
        (["1.2345678901234568e+18"], {"sparse": "a"}, "rounded"),
        (np.float32([2**24 + 2, 5]).tolist(), {"sparse": "a"}, None),
        (list(np.float32([2**24 + 2, 5])), {"sparse": "a"}, "32-bit floats"),
    ],
    ids=range(19),
)
def test_doubtful_values_are_named(caplog, cells, options, message):
    assert et.Dataset({"a": cells * 20, "b": ["x"] * len(cells) * 20}, **options).schema
    assert ("'a'" in caplog.text and message in caplog.text) if message else not caplog.text


@pytest.mark.parametrize("form", ["{:.2f}", "{:g}", "{:,.0f}"])
def test_numbers_with_commas_are_no_lists(csv, form):
    amounts = np.random.default_rng(0).lognormal(5, 2, ROWS).round(2).clip(0, 9000)
    swap = {ord("."): ","}
    path = csv({"y": 0, "a": [form.format(x).translate(swap) for x in amounts]}, sep=";")
    found = read(path, decimal="." if "," in form else ",")
    assert set(map(len, found["a"])) == {1} and "a" in et.Dataset(path).schema.dense


def test_exact_exponents_are_their_integers(caplog):
    cells = ["1e+05", "100000", "1.2345678E7", "7"]
    assert read({"shop_id": cells}) == {"shop_id": [[100_000], [100_000], [12_345_678], [7]]}
    assert not caplog.text


def test_types_in_a_header(csv):
    bags = drawn(WORDS[2:], 2, 2)
    columns = {
        "label:float": np.arange(ROWS) % 2,
        "age:token": np.random.default_rng(0).geometric(0.2, ROWS),
        "stars:float": np.arange(ROWS) % 5,
        "tags:token_seq": list(map(" ".join, bags)),
        "place:float_seq": ["1 2", "3 5", "0 0", "1 1", "7 2"] * (ROWS // 5),
    }
    data = et.Dataset(csv(columns, sep="\t"), "label", shuffle=False)
    assert data.schema.dense == ("stars:float", "place:float_seq")
    assert data.schema.sparse == ("age:token", "tags:token_seq")
    assert rows_of(data)["tags:token_seq"] == keys(bags)


@pytest.mark.parametrize(
    "form",
    [
        "%m/%d/%Y %H:%M",
        "%-m/%-d/%y %-I:%M %p",
        "%d/%m/%Y %H:%M:%S",
        "%d.%m.%Y, %H.%M",
        "%Y-%m-%d %I:%M:%S %p",
        "%d-%b-%y %H:%M",
        "%B %-d, %Y %I:%M %p",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%a %b %d %H:%M:%S +0000 %Y",
        "%d/%b/%Y:%H:%M:%S +0000",
        "%c",
        "%H:%M %d/%m/%Y",
        "%Y%m%dT%H%M%SZ",
        "%y%m%d%H",
        "%Y%m%d%H",
        "%Y%m%d%H%M%S",
    ],
)
def test_times_in_any_usual_format(caplog, form):
    cells = [each.strftime(form) for each in MOMENTS]
    wanted = {
        "time.hour": [[each.hour] for each in MOMENTS],
        "time.weekday": [[each.weekday()] for each in MOMENTS],
    }
    for column in [cells, *([list(map(int, cells))] if cells[0].isdigit() else [])]:
        assert read({"time": column}) == wanted
        assert read({"time": column}, features=[Hour("time"), Weekday("time")]) == wanted
    assert not caplog.text


def test_a_schema_made_from_timestamps_reads_unix_times():
    schema = et.Dataset({"t": MOMENTS}, features=[Hour("t")]).schema
    assert rows_of(et.Dataset({"t": [1_709_285_400]}), schema=schema) == {"t.hour": [[9]]}


def test_a_log_that_starts_at_midnight_has_hours():
    assert et.Dataset({"hour": [14102100] * 9}).schema.sparse == ("hour.hour", "hour.weekday")


def test_dates_and_times_of_day_give_what_they_hold():
    columns = {
        "a": [f"{each:%d %b %Y}" for each in MOMENTS],
        "b": [f"{each:%H:%M:%S}" for each in MOMENTS],
        "day": [int(f"{each:%Y%m%d}") for each in MOMENTS],
    }
    days = [[each.weekday()] for each in MOMENTS]
    hours = [[each.hour] for each in MOMENTS]
    assert read(columns) == {"a.weekday": days, "b.hour": hours, "day.weekday": days}


@pytest.mark.parametrize("unit", [1, 1000, 1.0000000001])
def test_unix_times_need_no_name(caplog, unit):
    counts = [int(each.replace(tzinfo=datetime.UTC).timestamp()) * unit for each in MOMENTS]
    found = read({"c3": counts, "order_id": list(map(int, counts[:100])) * 4})
    assert found["c3.hour"] == [[each.hour] for each in MOMENTS] and "order_id" in found
    assert "'c3' (numbers that look like Unix times)" in caplog.text


def test_a_given_format_settles_the_order():
    found = read({"t": ["01/02/2024"]}, features=[Weekday("t", format="%d/%m/%Y")])
    assert found == {"t.weekday": [[datetime.date(2024, 2, 1).weekday()]]}
    with pytest.raises(ValueError, match="'02/13/2024' is not a time in the format '%d/%m/%Y'"):
        read({"t": ["02/13/2024"]}, features=[Weekday("t", format="%d/%m/%Y")])
    with pytest.raises(ValueError, match="unlike 'dd/MM'"):
        Hour("t", format="dd/MM")


@pytest.mark.parametrize(
    ("form", "at"),
    [
        ("%d.%m.%Y %H:%M", "2024-01-01"),
        ("%y%m%d%H", "2024-01-01"),
        ("%y%m%d%H", 24010100),
        ("%Y%m%d%H", 2024010100),
        ("%Y%m%d%H%M%S", 20240101000000),
    ],
)
def test_rows_are_held_out_by_such_times(form, at):
    data = et.Dataset({"time": [each.strftime(form) for each in MOMENTS]})
    held = data.split(column="time", at=at)[1]
    assert sum(map(len, held)) == sum(each.year == 2024 for each in MOMENTS)


def test_a_schema_without_the_notations_reads_as_it_always_did():
    columns = {"a": ["['New York']"], "b": ["1e+05"], "t": [14102109]}
    data = et.Dataset(columns, features=[Ids("a", split=" "), Ids("b"), Hour("t")])
    settings = data.schema._inner.settings
    assert rows_of(data) == {"a": keys([["New York"]]), "b": [[100_000]], "t.hour": [[9]]}
    for each in settings["sparse"]:
        for name in ("printed", "exponents", "format"):
            each.pop(name, None)
    assert rows_of(data, schema=et.Schema(settings)) == {
        "a": keys([["'New", "York'"]]),
        "b": keys([["1e+05"]]),
        "t.hour": [[14102109 // 3600 % 24]],
    }
    assert "format" not in settings["choices"]["features"][2]


@pytest.mark.parametrize("name", ["", "Unnamed: 0", "index"])
def test_row_numbers_are_no_feature(csv, name):
    frame = pd.DataFrame({"y": np.arange(ROWS) >= 300, "shop": ["a", "b"] * (ROWS // 2)})
    if name != "index":
        frame.index = np.arange(ROWS) % 300
    schema = et.Dataset(csv(frame, index=True, index_label=name), "y").schema
    assert (schema.dense, schema.sparse, schema.ignored) == ((), ("shop",), (name or "c0",))


def test_leaks_are_named_and_strong_features_are_not(caplog):
    rng = np.random.default_rng(0)
    rows = 6000
    y = rng.random(rows) < 0.1
    leaks = {
        "dwell": np.where(y, rng.random(rows), np.nan),
        "spent": np.where(y & (rng.random(rows) < 0.2), rng.random(rows), 0),
        "reason": pa.array(rng.choice(WORDS, rows), mask=y),
        "state": np.where(y, rng.choice(WORDS[:4], rows), rng.choice(WORDS[4:], rows)),
        "score": y + rng.random(rows),
        "basket": [[1, 2] if each else [] for each in y],
    }
    fair = {
        "signal": y + rng.normal(0, 0.5, rows),
        "user": rng.integers(0, 3000, rows),
        "blocked": ~y & (rng.random(rows) < 0.3),
        "seldom": np.where(rng.random(rows) < 0.01 + 0.3 * y, 0.5, np.nan),
    }
    assert et.Dataset({"y": y} | leaks | fair, "y").schema
    assert [name for name in leaks | fair if f"{name!r} may leak" in caplog.text] == list(leaks)
    assert "--ignore" in caplog.text
    price = rng.lognormal(size=rows)
    columns = {"price": price, "taxed": price * 1.2, "area": price + rng.normal(0, 0.3, rows)}
    assert et.Dataset(columns, Label("price", task="regression")).schema
    assert "'taxed' may leak" in caplog.text and "'area'" not in caplog.text


@pytest.mark.parametrize("share", [1, 0.2])
@pytest.mark.parametrize("distinct", [6, 60, 20_000])
def test_ids_numbered_in_order_are_fed_as_ids(distinct, share):
    rng = np.random.default_rng(0)
    weights = 1 / np.arange(1, distinct + 1) ** 1.1
    ids = pd.Series(rng.choice(distinct, 40_000, p=weights / weights.sum()))
    by_frequency = ids.map({each: i for i, each in enumerate(ids.value_counts().index)})
    frame = pd.DataFrame(
        {"a": ids.factorize()[0], "b": by_frequency * 1.0, "c": by_frequency + 900}
    )
    frame = frame.sample(frac=share, random_state=0)
    found = read(frame.reset_index(drop=True))
    for name in frame:
        assert found.get(f"{name}.id", found[name]) == [[each] for each in frame[name]]


def test_the_ids_beside_a_count_give_way_to_a_column():
    counts = np.repeat(np.arange(5), [200, 100, 50, 30, 20])
    assert et.Dataset({"a": counts}).schema.sparse == ("a.id",)
    assert read({"a": counts, "a.id": [7] * ROWS})["a.id"] == [[7]] * ROWS


@pytest.mark.parametrize(
    ("pairs", "doubted"),
    [("1:{0} 2:1{0}", True), ("7{0}:88123{0}", True), ("1{0}:{0} 2{0}:1", False)],
)
def test_ids_in_the_place_of_weights_are_named(tmp_path, caplog, pairs, doubted):
    (tmp_path / "a.txt").write_text("".join(f"1 {pairs.format(i % 9)}\n" for i in range(90)))
    assert et.Dataset(tmp_path / "a.txt").schema
    assert ("slot:id" in caplog.text) == doubted


def test_a_range_that_differs_from_its_numbers_is_named(caplog):
    columns = dict.fromkeys(["f1", "f10", "f2", "f4", "f5", "f3", "g"], ("a",))
    assert et.Dataset(columns, ignore="f2..g").schema.sparse == ("f1", "f10")
    assert not caplog.text
    schema = et.Dataset(columns, ignore="f1..f4").schema
    assert "takes in 'f10' and leaves out 'f3'" in caplog.text
    assert "ignored f1, f10, f2, f4 " in str(schema)


@pytest.mark.parametrize("term", ["C1", "C1..C2", "C*"])
def test_capitals_on_a_file_without_a_header(csv, caplog, term):
    path = csv({"y": [0, 1], "I1": [3, 4], "C1": ["a", "b"]}, header=False)
    et.Dataset(path, "c0", sparse=term)
    assert "it has no header" in caplog.text
    with pytest.raises(ValueError, match=r"no column 'I1'.*no header"):
        et.Dataset(path, "c0", dense="I1")


@pytest.mark.parametrize("words", [4, 7, 9, 10, ROWS])
def test_judging_text_by_its_first_rows_changes_no_role(csv, caplog, monkeypatch, words):
    rng = np.random.default_rng(words)
    others = {
        "fractions": rng.random(ROWS).round(3),
        "counts": rng.geometric(0.2, ROWS),
        "seconds": [int(each.timestamp()) for each in MOMENTS],
        "time": [int(each.timestamp()) for each in MOMENTS],
        "Unnamed: 0": range(ROWS),
        "gaps": [""] * ROWS,
    }
    codes = [f"x{each:x}" for each in rng.integers(0, 5000, words)]
    columns = {name: [*codes, *list(cells)[words:]] for name, cells in others.items()}
    for form in ("%Y-%m-%d %H:%M", "%d %b %Y %H:%M:%S", "%Y%m%dT%H%M%S", "%H:%M"):
        columns[f"as {len(columns)}"] = [each.strftime(form) for each in MOMENTS]
    columns["commas"] = [f"{each},250" for each in range(1, ROWS + 1)]
    path = csv(columns | {"y": rng.integers(0, 2, ROWS)})

    def inferred():
        caplog.clear()
        return inner(et.Dataset(path, "y").schema).settings, caplog.messages

    quick = inferred()
    monkeypatch.setattr(ColumnSample, "is_wordy", False)
    assert quick == inferred()
