import datetime
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import log_loss, roc_auc_score

import embertide as et
from embertide.features import Buckets, Cross, Hour, Ids, Label, Number, Weekday
from helpers import raw, rows_of, run, run_json
from twin import Twin


def computed(columns, *features, **options):
    return rows_of(et.Dataset(columns, features=features, shuffle=False, **options))


def test_numbers_match_numpy():
    x = np.random.default_rng(0).normal(0, 50, 1000)
    x[::7] = np.nan
    found = computed(
        {"x": x},
        Number("x", missing=3, clip=(-20, 60), log=True, scale=2),
        Number("x", missing=0, clip=(None, 1), log=False, standardise=False, scale=0.5, name="b"),
    )
    clipped = np.nan_to_num(x, nan=3).clip(-20, 60)
    logged = np.sign(clipped) * np.log1p(abs(clipped))
    np.testing.assert_allclose(
        np.ravel(found["x"]), 2 * (logged - logged.mean()) / logged.std(), atol=1e-5
    )
    np.testing.assert_allclose(np.ravel(found["b"]), np.nan_to_num(x).clip(None, 1) / 2, 1e-6)


def test_vectors_from_lists_and_from_text():
    wanted = [[1, 2.5], [-7777, -7777], [-7777, 4]]
    found = computed(
        {"a": [[1, 2.5], None, [None, 4]], "b": ["1;2.5", None, "NA;4"]},
        raw("a"),
        raw("b", split=";"),
    )
    assert found == {"a": wanted, "b": wanted}
    with pytest.raises(ValueError, match="row 2, column 'a': it holds 3 values, not 2"):
        computed({"a": [[1, 2], [1, 2, 3]]}, Number("a", width=2))


def test_buckets():
    x = np.random.default_rng(0).lognormal(3, 2, 4000).astype(np.float32)
    found = computed(
        {"x": x},
        Buckets("x", [1, 10, float(x.max())], name="given"),
        Buckets("x", quantiles=8, name="even"),
        Buckets("x"),
    )
    assert np.ravel(found["given"]).tolist() == np.digitize(x, [1, 10, x.max()]).tolist()
    assert np.bincount(np.ravel(found["even"])).tolist() == [500] * 8
    squared = np.where(x > 2, 3 + np.floor(np.log(x.astype(float)) ** 2), np.floor(x))
    assert np.ravel(found["x.bucket"]).tolist() == squared.tolist()
    assert computed({"x": [None, -1, -100, 0]}, Buckets("x"))["x.bucket"] == [[], [-2], [-25], [0]]


@given(
    st.lists(
        st.datetimes(datetime.datetime(1700, 1, 1), datetime.datetime(2200, 1, 1)), min_size=1
    ),
    st.integers(-47, 47),
)
def test_hours_and_weekdays_match_python(times, half_hours):
    utc = [each.replace(tzinfo=datetime.UTC) for each in times]
    zone = datetime.timezone(datetime.timedelta(minutes=30 * half_hours))
    columns = {
        "typed": pa.array(times, pa.timestamp("ns")),
        "plain": list(map(str, times)),
        "zoned": [each.astimezone(zone).isoformat() for each in utc],
        "seconds": [int(each.replace(microsecond=0).timestamp()) for each in utc],
    }
    found = computed(
        columns | {"date": [each.date() for each in times]}, Hour(",".join(columns)), Weekday("*")
    )
    for name in columns:
        assert found[f"{name}.hour"] == [[each.hour] for each in times]
    for name in [*columns, "date"]:
        assert found[f"{name}.weekday"] == [[each.weekday()] for each in times]


def test_lists_are_split_weighed_and_cut():
    columns = {"h": ["1^2^^3", None, " 4 "], "w": ["0.5^1^2", None, "3"]}
    found = computed(
        columns,
        Ids("h", split="^", weights="w", max_length=2, keep="last"),
        Ids("h", split="^", max_length=2, name="first"),
    )
    assert found == {"h": [[(2, 1), (3, 2)], [], [(4, 3)]], "first": [[1, 2], [], [4]]}
    with pytest.raises(ValueError, match="row 1, column 'h': it holds 2 ids, but has 1 weights"):
        computed({"h": [[1, 2]], "w": [[0.5]]}, Ids("h", weights="w"))


def mix(x):
    """SplitMix64's finaliser, as docs/features.md gives it."""
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


def test_hashed_and_crossed_keys_are_frozen():
    def crossed(a, b):
        return mix(mix((a + 0x9E3779B97F4A7C15) % 2**64) ^ b)

    found = computed(
        {"a": [[1, 2], [2], []], "b": [2, 1, 5], "x": [0.5, 7.0, 1.0]},
        Ids("b", hash_size=1000, name="small"),
        Buckets("x", [3]),
        Cross(["a", "b"]),
        Cross(["b", "x.bucket", "b"], hash_size=99, name="three"),
    )
    assert found["small"] == [[mix(b) % 1000] for b in (2, 1, 5)]
    pairs = [[crossed(1, 2), crossed(2, 2)], [crossed(2, 1)], []]
    assert found["a*b"] == [et.keys(bag).tolist() for bag in pairs]
    assert found["three"] == [
        [mix(crossed(crossed(b, x), b)) % 99] for b, x in [(2, 0), (1, 1), (5, 0)]
    ]
    with pytest.raises(ValueError, match="beyond the limit of 10000"):
        computed({"a": [list(range(101))]}, Cross(["a", "a"]))


def test_ids_that_pandas_wrote_as_floats_are_still_their_integers(tmp_path):
    (tmp_path / "a.csv").write_text("y,user_id,version\n1,5.0,1.0\n0,,1\n1,NA,01\n0,6.0,1\n")
    found = rows_of(et.Dataset(tmp_path / "a.csv", "y", shuffle=False))
    assert found["user_id"] == [[5], [], [], [6]]
    assert np.ravel(found["version"]).tolist() == et.keys(["1.0", 1, "01", 1]).tolist()


@pytest.mark.parametrize(
    ("values", "label", "wanted"),
    [
        ([1, -1, -1], "y", [1, 0, 0]),
        (["+1", "-1", "-1"], "y", [1, 0, 0]),
        (["TRUE", "false", "True"], "y", [1, 0, 1]),
        (["Yes", "no", "yes"], "y", [1, 0, 1]),
        ([">50K.", "<=50K", ">50K"], "y", [1, 0, 1]),
        (["- 50000.", "50000+.", "- 50000."], "y", [0, 1, 0]),
        (["spam", "ham", "ham"], "y", [1, 0, 0]),
        (["view"] * 150_000 + ["buy"], "y", [0] * 150_000 + [1]),
        ([0.25, 1, 0], "y", [0.25, 1, 0]),
        (["a", "b", "c"], Label("y", positive="B"), [0, 1, 0]),
        ([1, 2, 2], Label("y", positive=2), [0, 1, 1]),
        ([3.5, 4, 5], Label("y", threshold=4), [0, 1, 1]),
    ],
    ids=range(12),
)
def test_labels(values, label, wanted):
    assert computed({"y": values}, label=label)["y"] == wanted


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: computed({"y": ["a", "b", "c"]}, label="y"), "one of two texts"),
        (lambda: computed({"y": [0, 1, -1]}, label="y"), "row 3.*not -1"),
        (lambda: computed({"y": ["a", "b"] * 50 + ["?!"]}, label="y"), "row 101.*'b' or 'a'"),
        (lambda: computed({"y": [1], "w": [-2]}, label="y", weight="w"), "row 1.*at least 0"),
        (lambda: computed({"y": [0.5]}, label="y", negative_rate=0.5), "all 0 or 1"),
        (lambda: computed({"t": ["2024-02-30"]}, Hour("t")), "'2024-02-30' is not a time"),
        (lambda: computed({"x": [1]}, Number("x"), Ids("x")), "2 features are named 'x'"),
        (lambda: computed({"x": [1.5]}, Cross(["x", "x"])), "cross its Buckets"),
        (lambda: computed({"x": [1]}, Ids("x"), ignore="x"), "is ignored, but"),
        (lambda: computed({"x": [1]}, Cross(["x", "z"])), "no column 'z'"),
        (lambda: Buckets("x", [2, 1]), "each above the last"),
        (lambda: Ids("x", max_length=0), "max_length"),
        (lambda: Number("x", clip=(2, 1)), "backwards"),
    ],
    ids=range(13),
)
def test_mistakes_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.fixture(scope="module")
def shop():
    rng = np.random.default_rng(0)
    rows = 2000
    item, lengths = rng.integers(0, 40, rows), rng.integers(0, 5, rows)
    return pa.table(
        {
            "click": rng.random(rows) < item / 50,
            "stars": rng.integers(1, 6, rows),
            "w": rng.choice([0, 0.5, 3], rows),
            "price": rng.lognormal(size=rows),
            "item": item,
            "seen": [rng.integers(0, 40, n).tolist() for n in lengths],
            "dwell": [rng.random(n).tolist() for n in lengths],
        }
    )


FEATURES = [
    Label("stars", threshold=4),
    Ids("item", table="items", dim=6),
    Ids("seen", table="items", weights="dwell", max_length=3),
    Number("price"),
    Buckets("price", quantiles=4, dim=2),
    Cross(["item", "price.bucket"], hash_size=50),
]
JOB = """
label = "click"
weight = "w"
data = "shop.parquet"
batch-size = 100
hidden = [16, 8]
dim = 99

[[features]]
type = "label"
column = "stars"
threshold = 4
""" + "".join(
    "[[features]]\n" + "".join(f"{name} = {json.dumps(value)}\n" for name, value in each.items())
    for each in [
        {"type": "ids", "column": "item", "table": "items", "dim": 6},
        {"type": "ids", "column": "seen", "table": "items", "weights": "dwell", "max_length": 3},
        {"type": "number", "column": "price"},
        {"type": "buckets", "column": "price", "quantiles": 4, "dim": 2},
        {"type": "cross", "features": ["item", "price.bucket"], "hash_size": 50},
    ]
)


def test_weights_labels_and_shared_tables_train_as_in_pytorch(shop):
    data = et.Dataset(shop, "click", len(shop), features=FEATURES, weight="w")
    model = et.models.DCN(data.schema, 3, [16], optimizer=et.SGD(1))
    dims = {name: model.store[name].dim for name in model.store}
    assert dims == {"items": 6, "price.bucket": 2, "item*price.bucket": 3}
    twin = Twin(model, list(data))
    loss = twin.backward(next(iter(data)))
    assert model.fit(data, verbose=False)["loss"] == pytest.approx(loss, rel=1e-5)
    for name, table in twin.tables.items():
        moved = table.detach().numpy() - model.store[name].lookup(twin.keys[name])
        np.testing.assert_allclose(moved, table.grad.to_dense(), atol=1e-8, rtol=1e-3)

    scores, truth = model.predict(shop), [shop["click"].to_numpy(), shop["stars"].to_numpy() >= 4]
    for data, weights in [(shop, shop["w"]), (shop.drop_columns("w"), None)]:
        found = model.evaluate(data)["labels"]
        for name, y, p in zip(("click", "stars"), truth, scores.T, strict=True):
            assert found[name] == found[name] | {
                "auc": pytest.approx(roc_auc_score(y, p, sample_weight=weights), abs=1e-5),
                "logloss": pytest.approx(log_loss(y, p, sample_weight=weights), abs=1e-5),
            }


def test_a_job_file_says_what_python_does_and_prediction_needs_only_raw_data(shop, tmp_path):
    pq.write_table(shop, tmp_path / "shop.parquet")
    (tmp_path / "job.toml").write_text(JOB, "utf-8-sig")
    flags = "--out", tmp_path / "m", "--dim", 3, "--epochs", 1
    run_json("train", "--config", tmp_path / "job.toml", *flags)
    data = et.Dataset(shop, "click", 100, features=FEATURES, weight="w")
    model = et.models.DCN(data.schema, 3, [16, 8])
    model.fit(data, verbose=False)
    pq.write_table(shop.select(["dwell", "seen", "item", "price"]), tmp_path / "new.parquet")
    run_json("predict", tmp_path / "m", tmp_path / "new.parquet", "--out", tmp_path / "s.parquet")
    scores = pd.read_parquet(tmp_path / "s.parquet")
    assert list(scores) == ["score_click", "score_stars"]
    assert (scores.to_numpy() == model.predict(shop)).all()
    with pytest.raises(ValueError, match="not made with this buckets of 'price'"):
        model.fit(et.Dataset(shop, features=[Buckets("price")]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("batchsize = 3", "did you mean 'batch_size'"),
        ("epochs = 0", "epochs: it must be at least 1"),
        ("label = ", "line 1"),
        (
            "[[features]]\ntype = 'ids'\ncolumn = 'a'\nspilt = '^'",
            "feature 1: unknown setting 'spilt'",
        ),
        ("[[features]]\ntype = 'ids'", "feature 1: it has no column"),
    ],
)
def test_a_bad_job_file_is_named(tmp_path, text, message):
    (tmp_path / "job.toml").write_text(text + "\n")
    done = run("train", "--config", tmp_path / "job.toml")
    assert done.returncode == 1
    assert "job.toml" in done.stderr and message in done.stderr


def test_thinned_negatives_leave_scores_calibrated():
    rng = np.random.default_rng(0)
    rates = np.array([0.01, 0.03, 0.1])
    group = rng.integers(0, 3, 200_000)
    columns = {"y": rng.random(len(group)) < rates[group], "group_id": group}
    data = et.Dataset(columns, "y", negative_rate=0.1)
    labels = np.array(rows_of(data)["y"])
    assert labels.sum() == columns["y"].sum()
    assert (labels == 0).sum() == pytest.approx((~columns["y"]).sum() / 10, rel=0.03)
    assert rows_of(data, start=40)["y"] == labels[40 * 256 :].tolist()
    model = et.models.MLP(data.schema, 4, [], optimizer=et.Adagrad(0.2))
    model.fit(data, epochs=10, verbose=False)
    np.testing.assert_allclose(model.predict({"group_id": [0, 1, 2]}), rates, rtol=0.15)
    assert model.evaluate(data)["rows"] == len(group)
