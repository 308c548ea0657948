import datetime
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import embertide as et
from embertide import features
from helpers import run, run_json
from served import assert_close, check_served

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"


def make_rows(count, seed):
    """Every kind of feature. Another seed has ids that the first lacks."""
    rng = np.random.default_rng(seed)
    lengths, item = rng.integers(0, 4, count), rng.integers(-5, 25 + 5 * seed, count)
    return pa.table(
        {
            "click": rng.random(count) < 0.5 + np.sin(item) / 3,
            "user": pa.array([f"u{n}" for n in rng.integers(0, 30 + 9 * seed, count)]),
            "item": pa.array(item, mask=rng.random(count) < 0.1),
            "age": pa.array(rng.uniform(10, 90, count), mask=rng.random(count) < 0.1),
            "price": rng.uniform(0, 9, count).astype(np.float32),
            "seen": [rng.integers(-5, 30, size).tolist() for size in lengths],
            "stay": [rng.uniform(0.5, 2, size).tolist() for size in lengths],
            "tags": ["|".join(rng.choice(list("abcde"), size)) for size in lengths[::-1]],
            "taste": rng.standard_normal((count, 3)).tolist(),
            "at": pa.array(rng.integers(1.6e9, 1.7e9, count), pa.timestamp("s")),
            "shop": [{"city": int(n)} for n in rng.integers(0, 5, count)],
        }
    )


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    chosen = [
        features.Ids("user"),
        features.Ids("item"),
        features.Ids("seen", weights="stay", pool="sqrtn", max_length=2),
        features.Ids("tags", split="|"),
        features.Ids("shop.city", hash_size=3),
        features.Number("age"),
        features.Number("price"),
        features.Number("taste", width=3),
        features.Buckets("age", name="age_bucket"),
        features.Hour("at"),
        features.Cross(["user", "item"]),
    ]
    data = et.Dataset(make_rows(2000, 0), "click", 100, features=chosen, negative_rate=0.5)
    model = et.models.DCN(data.schema, 5, [8], optimizer=et.Adam(0.03))
    model.fit(data, verbose=False)
    model.save(folder / "model")
    et.export(folder / "model", folder / "export")
    table = make_rows(1300, 1)
    return model, et.Predictor(folder / "export"), table, model.predict(table), folder


def test_every_form_of_a_request_scores_as_the_trainer_does(served):
    _, predictor, table, wanted, _ = served
    assert wanted.std() > 0.05
    columns = table.drop("click").to_pydict()
    plain = table.flatten().to_pydict()
    plain |= {"at": table["at"].cast(pa.int64()).to_numpy(), "other": object()}
    arrays = plain | {name: np.array(columns[name]) for name in ("price", "taste", "user")}
    shouted = {name.upper(): values for name, values in columns.items()}
    frames = table.to_pandas(), pl.from_arrow(table), pa.concat_tables([table[:7], table[7:]])
    for request in (columns, plain, arrays, shouted, *frames, table.to_pylist(), et.Dataset(table)):
        assert_close(predictor.predict(request), wanted)
    assert_close(predictor.predict(table.to_batches()[0][5:900]), wanted[5:900])
    for empty in ([], table[:0], {name: [] for name in predictor.columns}):
        assert predictor.predict(empty).shape == (0,)
    for number, row in enumerate(table[:50].to_pylist()):
        flat = {**row, "shop.city": row["shop"]["city"], "at": plain["at"][number]}
        assert_close(predictor.predict(shared=row), wanted[number : number + 1])
        assert_close(predictor.predict(shared=flat), wanted[number : number + 1])


def test_missing_values_and_mixed_types_act_as_in_evaluation(served):
    model, predictor, table, *_ = served
    odd = {
        "user": [None, 7, "u3", b"u4", 2**64 - 1, np.nan],
        "item": ["3", 3.0, np.int16(3), None, True, -(2**63)],
        "age": [None, np.nan, 30, "41.5", "n/a", np.float32(7)],
        "seen": [None, [], [None, 1], (2, 3), [1.0], np.array([4])],
        "stay": [None, [], [1, 2], None, [None], [2]],
        "taste": [None] * 6,
        "at": [None, *[datetime.datetime(2024, 3, 1, 9, 30)] * 5],
    }
    columns = table[:6].to_pydict() | odd
    wanted = model.predict(columns)
    assert_close(predictor.predict(columns), wanted)
    for i in range(6):
        row = {name: values[i] for name, values in columns.items()} | {
            "at": [None, "2024-03-01 09:30"][i > 0]
        }
        assert_close(
            predictor.predict(shared=row | {"shop.city": row.pop("shop")["city"]}),
            wanted[i : i + 1],
        )
    assert_close(predictor.predict(pd.DataFrame(columns).assign(user=pd.NA))[:1], wanted[:1])


@given(
    st.sets(st.sampled_from(["user", "item", "age", "seen", "tags", "taste", "at"])),
    st.integers(0, 99),
)
def test_shared_values_equal_repeated_ones(served, names, number):
    model, predictor, table, *_ = served
    names = names | {"stay"} if "seen" in names else names
    count = 700 if number < 10 else 9
    columns = table[:count].flatten().to_pydict()
    if number % 2:
        columns["at"] = table["at"][:count].cast(pa.int64()).to_pylist()
    shared = {name: columns[name][number % count] for name in names}
    wanted = model.predict(columns | {name: [value] * count for name, value in shared.items()})
    own = {name: values for name, values in columns.items() if name not in shared}
    assert_close(predictor.predict(own, shared), wanted)
    assert_close(predictor.predict(pa.table(own), shared), wanted)
    singles = {name: shared.pop(name) for name in names & {"user", "item", "age", "tags"}}
    assert_close(predictor.predict(own | singles, shared), wanted)


def test_a_users_history_is_given_once_for_many_candidates(visits, tmp_path):
    data = et.Dataset(visits, "click", ignore="buy,spend,shelf")
    model = et.models.DIN(data.schema, 4, [8], optimizer=et.Adam(0.02))
    model.fit(data, verbose=False)
    model.export(tmp_path / "export")
    for seen in ([3, 9, 1000], []):
        user = {"user_id": 101, "shop_id": None, "seen": seen, "x": 0.5, "z": -1}
        wanted = model.predict(
            {name: [value] * 31 for name, value in user.items()} | {"item_id": range(31)}
        )
        assert_close(
            et.Predictor(tmp_path / "export").predict({"item_id": np.arange(31)}, user), wanted
        )


def test_labels_of_every_kind_and_thinned_negatives(served, visits, tmp_path):
    check_served(served[0], served[2], tmp_path)
    labels = [
        features.Label("spend", task="regression"),
        features.Label("shelf", task="multiclass"),
        "click",
    ]
    data = et.Dataset(visits, labels, ignore="buy")
    model = et.models.MMoE(data.schema, 4, [8])
    model.fit(data, verbose=False)
    check_served(model, visits, tmp_path)
    measured = et.Predictor(tmp_path / "export").evaluate(visits, group="user_id")["labels"]
    for name, metrics in model.evaluate(visits, group="user_id")["labels"].items():
        assert measured[name] == pytest.approx(metrics, abs=1e-5)


BAD = [
    ({"age": [1, "old", 3]}, ValueError, "row 2, column 'age'.*'old' is not a finite number"),
    ({"age": [1, 2, np.inf]}, ValueError, "row 3, column 'age'"),
    ({"item": [1, 2.5, 3]}, ValueError, "row 2, column 'item'.*not a whole number"),
    ({"item": [1, 2]}, ValueError, "has 2 rows"),
    ({"item": [1, object(), 3]}, TypeError, "'item' cannot hold a value of type object"),
    ({"item": {1, 2, 3}}, TypeError, "'item' cannot hold a value of type set"),
    ({"item": {"id": 1}}, TypeError, "'item' must hold ids or numbers, not a dict"),
    ({"price": np.ones(3, complex)}, TypeError, "complex"),
    ({"taste": [[1, 2]] * 3}, ValueError, "row 1, column 'taste': it holds 2 values, not 3"),
    ({"seen": [1, 2, 3]}, ValueError, "'seen' holds lists"),
    ({"taste": np.ones(3)}, ValueError, "'taste' holds lists"),
    ({"seen": 4}, ValueError, "both be shared"),
    ({"at": ["soon"] * 3}, ValueError, "not a time"),
]


@pytest.mark.parametrize(("change", "kind", "message"), BAD)
def test_a_bad_value_is_named(served, change, kind, message):
    _, predictor, table, wanted, _ = served
    columns = table[:3].flatten().to_pydict() | {"at": table["at"][:3].cast(pa.int64()).to_pylist()}
    with pytest.raises(kind, match=message):
        predictor.predict(columns | change)
    assert_close(predictor.predict(columns), wanted[:3])


def test_a_bad_request_is_named(served):
    _, predictor, table, _, folder = served
    with pytest.raises(ValueError, match=r"no column 'price' \(did you mean 'prize'"):
        predictor.predict(table.rename_columns({"price": "prize"}).to_pydict())
    with pytest.raises(ValueError, match="'user' both shared and not"):
        predictor.predict(table, {"user": "u1"})
    with pytest.raises(ValueError, match="row 1201, column 'price'"):
        predictor.predict(table.to_pydict() | {"price": [1] * 1200 + [1e39] * 100})
    looped = []
    looped.append(looped)
    with pytest.raises(ValueError, match="nested beyond the limit"):
        predictor.predict(table[:1].to_pydict() | {"seen": looped})
    for request in (7, None, [1, 2], np.ones((2, 3))):
        with pytest.raises(TypeError, match="request"):
            predictor.predict(request)
    with pytest.raises(ValueError, match="holds a model, not an export; `embertide export`"):
        et.Predictor(folder / "model")
    with pytest.raises(ValueError, match="only a Predictor opens"):
        et.load(folder / "export")
    with pytest.raises(FileNotFoundError):
        et.Predictor(folder / "absent")


def test_threads_change_no_score(served):
    _, predictor, table, _, folder = served
    wanted = et.Predictor(folder / "export", threads=1).predict(table)
    found = []
    threads = [
        threading.Thread(target=lambda: found.extend(predictor.predict(table) for _ in range(9)))
        for _ in range(4)
    ]
    for each in threads:
        each.start()
    for each in threads:
        each.join()
    assert len(found) == 36
    assert all((each == wanted).all() for each in found)


def test_the_commands_take_an_export(served, tmp_path):
    model, _, table, wanted, folder = served
    (tmp_path / "data").mkdir()
    large = pa.concat_tables([table] * 60).append_column(
        "row id", pa.array(range(78_000), pa.int32())
    )
    pq.write_table(large[:70_001].drop("click"), tmp_path / "data/0.parquet", row_group_size=9999)
    rest = large[70_001:].set_column(11, "row id", large["row id"][70_001:].cast(pa.int64()))
    pq.write_table(rest, tmp_path / "data/1.parquet")
    for name in ("model", "export"):
        out = tmp_path / f"{name}.parquet"
        run_json(
            "predict", folder / name, tmp_path / "data", "--out", out, "--keep", "row id,user,seen"
        )
        written = pq.read_table(out)
        assert written.column_names == ["row id", "user", "seen", "score"]
        assert (
            written.drop("score").to_pydict()
            == large.select(["row id", "user", "seen"]).to_pydict()
        )
        assert_close(written["score"].to_numpy(), np.tile(wanted, 60))
    measured = run_json("evaluate", folder / "export", tmp_path / "data/1.parquet")
    assert measured == pytest.approx(model.evaluate(rest), abs=1e-5)
    for keep, message in {
        "seen": "holds lists, which CSV cannot",
        "usr": "did you mean 'user'",
    }.items():
        done = run(
            "predict",
            folder / "export",
            tmp_path / "data",
            "--out",
            tmp_path / "s.csv",
            "--keep",
            keep,
        )
        assert done.returncode == 1
        assert message in done.stderr
        assert not (tmp_path / "s.csv").exists()


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """An export with the columns that the C example sends."""
    folder, rng = tmp_path_factory.mktemp("shop"), np.random.default_rng(0)
    item = rng.integers(100, 110, 2000)
    table = {
        "click": rng.random(2000) < item % 3 / 2,
        "user": rng.choice(["ann", "bo", "cy"], 2000),
        "seen": rng.integers(100, 110, (2000, 2)),
        "item": item,
        "price": rng.uniform(1, 20, 2000),
    }
    data = et.Dataset(table, "click", 50, sparse="user,seen,item")
    model = et.models.DeepFM(data.schema, 4, [8], optimizer=et.Adam(0.02))
    model.fit(data, verbose=False)
    model.export(folder / "export")
    return model, data, folder / "export"


def test_kept_text_stays_text(shop, tmp_path):
    ids = ["007", "=1+1", "-5", "@a", "61e4", 'a,"b"']
    columns = {
        "=id": ids,
        "user": ["bo"] * 6,
        "seen": [101] * 6,
        "item": [102] * 6,
        "price": range(6),
    }
    pyarrow.csv.write_csv(pa.table(columns), tmp_path / "in.csv")
    for out in ("out.csv", "out.parquet"):
        run_json(
            "predict", shop[2], tmp_path / "in.csv", "--out", tmp_path / out, "--keep", "=id,price"
        )
    assert pq.read_table(tmp_path / "out.parquet").drop("score").to_pydict() == {
        "=id": ids,
        "price": list(range(6)),
    }
    written = pd.read_csv(tmp_path / "out.csv", dtype={"'=id": str})
    assert list(written["'=id"]) == ["007", "'=1+1", "-5", "'@a", "61e4", 'a,"b"']
    assert_close(written["score"].to_numpy(), shop[0].predict(tmp_path / "in.csv"))


def test_the_c_example_builds_against_the_installed_package(shop, tmp_path):
    model, data, export = shop
    tools = {"PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])}

    def call(*arguments):
        return subprocess.run(arguments, capture_output=True, text=True, env=tools)

    for step in (
        ["-S", EXAMPLES / "c", "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={et.cmake_prefix()}"],
        ["--build", tmp_path],
    ):
        done = call("cmake", *step)
        assert done.returncode == 0, done.stdout + done.stderr
    request = {
        "user": ["ann"] * 3,
        "seen": [[103, 107]] * 3,
        "item": [101, 102, 999],
        "price": [9.5, None, 3],
    }
    before = model.predict(request)
    model.fit(data, verbose=False)
    model.export(tmp_path / "delta", since=export)
    for extra, wanted in (([], before), ([tmp_path / "delta"], model.predict(request))):
        lines = call(tmp_path / "rank", export, *extra).stdout.splitlines()
        assert_close(np.array([json.loads(line.split()[-1]) for line in lines]), wanted)
    done = call(tmp_path / "rank", export, tmp_path / "delta", tmp_path / "delta")
    assert done.returncode == 1
    assert "has been applied already" in done.stderr

    library = Path(et.cmake_prefix()) / "lib/libembertide.so"
    symbols = [line.split()[-2:] for line in call("nm", "-D", library).stdout.splitlines()]
    assert all(name.startswith("embertide_") for kind, name in symbols if kind not in "Uw")
    assert not any(name.startswith(("Py", "_Py")) for _, name in symbols)
    assert "python" not in call("readelf", "-d", library).stdout.lower()
