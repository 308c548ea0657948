"""Segments, baselines and the shares of columns, against scikit-learn and NumPy."""

import json
import sys
import tracemalloc
from pathlib import Path

import cloudpickle
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn import metrics

import embertide as et
from embertide._model.analysis import segments, spool
from embertide.features import Cross, Ids, Label, Number
from helpers import run, run_json

cloudpickle.register_pickle_by_value(sys.modules[__name__])

LABELS = {
    "click": Label("click"),
    "spend": Label("spend", task="regression"),
    "shelf": Label("shelf", task="multiclass"),
}
FIXTURES = Path(__file__).resolve().parents[2] / "fixtures"


@pytest.fixture(scope="module")
def rows(visits):
    """With weights, and a column that no model reads."""
    rng = np.random.default_rng(1)
    land = pa.array(
        rng.choice(["de", "fr", "日本"], len(visits)), mask=rng.random(len(visits)) < 0.1
    )
    weights = rng.integers(0, 4, len(visits)) / 2
    return visits.append_column("w", pa.array(weights)).append_column("land", land)


def trained(rows, labels, leave_out=(), kind=et.models.MLP, **options):
    ignore = [n for n in [*LABELS, "buy", "land", *leave_out] if n not in labels]
    declared = [labels[name] if isinstance(labels, dict) else LABELS[name] for name in labels]
    data = et.Dataset(rows, declared, 64, ignore=ignore, weight="w")
    model = kind(data.schema, hidden=[8], dim=4, threads=1, optimizer=et.Adam(0.01), **options)
    model.fit(data, verbose=False)
    return model


def exported(model, folder):
    model.export(folder)
    return et.Predictor(folder)


def scores_of(model, frame):
    """For each label, its columns of the scores by class."""
    scores = model.predict(pa.Table.from_pandas(frame)).reshape(len(frame), -1).astype(float)
    found = pd.DataFrame(scores, frame.index, model.schema.outputs)
    return {name: found.filter(regex=f"^{name}").sort_index(axis=1) for name in model.schema.labels}


def oracle(name, frame, scores, weights=None):
    truth, scores = frame[name].to_numpy(), scores.loc[frame.index].to_numpy()
    weights = {"sample_weight": frame["w"].to_numpy() if weights is None else weights}
    if name == "shelf":
        classes = np.array(["low", "middle", "top"])
        scores = scores / scores.sum(1, keepdims=True)
        return {
            "logloss": metrics.log_loss(truth, scores, labels=classes, **weights),
            "accuracy": metrics.accuracy_score(truth, classes[scores.argmax(1)], **weights),
        }
    truth, scores = truth.astype(float), scores[:, 0]
    found = {
        "rmse": metrics.mean_squared_error(truth, scores, **weights) ** 0.5,
        "calibration": scores @ weights["sample_weight"] / (truth @ weights["sample_weight"]),
    }
    if name == "click":
        found["auc"] = metrics.roc_auc_score(truth, scores, **weights)
        found["logloss"] = metrics.log_loss(truth, scores, **weights)
    return found


@pytest.fixture(scope="module")
def three(rows):
    """A model of a label of each kind, and a baseline with other columns and another order."""
    shelf = Label("shelf", task="multiclass", classes=["top", "low", "middle"])
    other = {"shelf": shelf, "spend": LABELS["spend"], "click": LABELS["click"]}
    return trained(rows, LABELS, ["z", "seen"]), trained(rows, other, ["x", "user_id"])


@pytest.mark.parametrize("labels", [["click"], ["spend"], ["shelf"], list(LABELS)], ids="+".join)
@pytest.mark.parametrize("form", ["model", "export"])
def test_segments_have_scikit_learns_metrics(rows, labels, form, tmp_path):
    model, frame = trained(rows, labels), rows.to_pandas()
    scorer = model if form == "model" else exported(model, tmp_path)
    result, scores = scorer.evaluate(rows, by="land"), scores_of(model, frame)
    found = result.pop("segments")
    assert result == scorer.evaluate(rows)
    wanted = dict(list(frame.groupby(frame["land"].fillna("(missing)"))))
    assert list(found) == [*frame["land"].value_counts().index, "(missing)"]
    for value, part in wanted.items():
        assert found[value].pop("rows") == len(part)
        for name in labels:
            own = found[value]["labels"][name] if len(labels) > 1 else found[value]
            assert own == pytest.approx(oracle(name, part, scores[name]), rel=1e-4)


@pytest.mark.parametrize(
    ("values", "names"),
    [
        ([7, -1, None], ["7", "-1", "(missing)"]),
        ([2.0, 3.5, float("nan")], ["2", "3.5", "(missing)"]),
        ([True, False], ["true", "false"]),
        (["007", "7", "(missing)", ""], ["007", "7", "(missing)", "((missing))"]),
        ([b"a\xff", b"a\xfe"], ["a\ufffd", "(a\ufffd)"]),
        (pa.array([0, 86400], pa.timestamp("s")), ["1970-01-01 00:00:00", "1970-01-02 00:00:00"]),
        (pa.array(["a", "b"]).dictionary_encode(), ["a", "b"]),
        (pa.nulls(1), ["(missing)"]),
    ],
)
def test_segments_are_named_as_the_data_spells_them(rows, three, values, names):
    places = np.repeat(np.arange(len(names)), np.arange(len(names), 0, -1) * 10)
    part = rows[: len(places)].append_column("Some kind", pa.array(values).take(places))
    found = three[0].evaluate(part, by="some_kind")["segments"]
    assert {name: each["rows"] for name, each in found.items()} == dict(
        zip(names, np.bincount(places), strict=True)
    )


def test_a_row_is_in_the_segment_of_each_value_in_its_list(rows, three):
    found = three[1].evaluate(rows, by="seen", max_segments=25)["segments"]
    lists = [set(each) for each in rows["seen"].to_pylist()]
    rare = set(range(30)) - {int(name) for name in found if name.isdigit()}
    assert found.pop("(missing)")["rows"] == lists.count(set())
    assert found.pop("(other)")["rows"] == sum(bool(each & rare) for each in lists)
    for name, each in found.items():
        assert each["rows"] == sum(int(name) in own for own in lists)


def test_a_segment_is_measured_as_its_rows_alone_would_be(rows, three, monkeypatch):
    monkeypatch.setattr(spool, "PART_BYTES", 20_000)  # so that some fill files, and some share one
    options = {"group": "shop_id", "baseline": three[1]}
    kinds = np.minimum(rows["item_id"].to_numpy(), 8)
    found = three[0].evaluate(rows.append_column("k", pa.array(kinds)), by="k", **options)
    for name, each in found["segments"].items():
        alone = three[0].evaluate(rows.filter(kinds == int(name)), **options)
        flat = [pd.json_normalize(dict(one)).iloc[0].to_dict() for one in (each, alone)]
        assert flat[0] == pytest.approx(flat[1], rel=1e-6, nan_ok=True)
    assert found["gauc"] == three[0].evaluate(rows, group="shop_id")["gauc"]


def test_very_many_values_leave_the_commonest_in_bounded_memory(monkeypatch, caplog):
    monkeypatch.setattr(spool, "PART_BYTES", 1 << 17)
    monkeypatch.setattr(segments, "LEAST_CANDIDATES", 500)
    rng, count = np.random.default_rng(0), 300_000
    # The common values come last, after many that come once.
    users = np.append(np.arange(count - 30_000) + 1000, rng.integers(0, 20, 30_000))
    table = pa.table({"y": rng.random(count) < 0.3, "x": rng.random(count), "user": users})
    model = et.models.LR(et.Dataset(table[:1000], "y", ignore="user").schema, threads=1)
    model.evaluate(table[:10], by="user")  # which imports what it needs
    tracemalloc.start()
    found = model.evaluate(et.Dataset(table, batch_size=2048), by="user", max_segments=20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    sizes = {name: each["rows"] for name, each in found["segments"].items()}
    wanted = {str(user): (users == user).sum() for user in range(20)}
    assert sizes == wanted | {"(other)": count - 30_000}
    assert "the rarer ones' 270,000 rows are one segment" in caplog.text
    assert peak < 12 * count  # a row's record has 29 bytes


def test_a_stream_is_read_once(rows, three):
    options = {"by": "land", "baseline": three[1], "columns": True}
    found = three[0].evaluate(iter(rows.to_batches(500)), **options)
    assert found == three[0].evaluate(rows, **options)


def test_differences_are_scikit_learns_and_intervals_the_bootstraps(rows, three, tmp_path):
    frame, rng = rows.to_pandas(), np.random.default_rng(0)
    result = three[0].evaluate(rows, baseline=exported(three[1], tmp_path))
    own, other = (scores_of(each, frame) for each in three)
    draws = [frame["w"].to_numpy() * rng.poisson(1, len(frame)) for _ in range(150)]
    gains = {}
    for name in LABELS:
        wanted = oracle(name, frame, other[name])
        assert result["baseline"]["labels"][name] == pytest.approx(wanted, rel=1e-4)
        gains[name] = pd.DataFrame([oracle(name, frame, own[name], w) for w in draws])
        gains[name] -= pd.DataFrame([oracle(name, frame, other[name], w) for w in draws])
        for metric, each in result["difference"]["labels"][name].items():
            gain = result["labels"][name][metric] - wanted[metric]
            assert each["value"] == pytest.approx(gain, abs=1e-5)
            assert each["high"] - each["value"] == pytest.approx(each["value"] - each["low"])
            spread = 3.92 * gains[name][metric].std()
            assert each["high"] - each["low"] == pytest.approx(spread, rel=0.2), (name, metric)
    mean = result["difference"]["logloss"]
    spread = 3.92 * ((gains["click"] + gains["shelf"])["logloss"] / 2).std()
    assert mean["high"] - mean["low"] == pytest.approx(spread, rel=0.2)


def test_the_interval_of_the_auc_is_delongs(rows, three):
    frame = rows.drop_columns("w").to_pandas()
    truth, parts = frame["click"].to_numpy(), []
    for model in three:
        scores = scores_of(model, frame)["click"].to_numpy()[:, 0]
        parts.append((np.sign(scores[truth, None] - scores[~truth]) + 1) / 2)
    pairs = parts[0] - parts[1]
    variance = sum(pairs.mean(axis).var(ddof=1) / pairs.shape[1 - axis] for axis in (0, 1))
    found = three[0].evaluate(frame, baseline=three[1])["difference"]["auc"]
    assert found["value"] == pytest.approx(pairs.mean())
    assert found["high"] - found["value"] == pytest.approx(1.96 * variance**0.5, rel=2e-3)


def test_the_interval_of_the_grouped_auc_is_over_groups(rows, three):
    frame = rows.to_pandas()
    scores = [scores_of(model, frame)["click"] for model in three]
    users = [part for _, part in frame.groupby("user_id")]
    weights = np.array([part["w"].sum() for part in users])
    gains = np.array(
        [np.subtract(*(oracle("click", part, each)["auc"] for each in scores)) for part in users]
    )
    draws = np.random.default_rng(0).integers(0, len(users), (4000, len(users)))
    means = np.average(gains[draws], 1, weights[draws])
    found = three[0].evaluate(rows, group="user_id", baseline=three[1])["difference"]["gauc"]
    assert found["value"] == pytest.approx(np.average(gains, 0, weights))
    assert found["high"] - found["low"] == pytest.approx(3.92 * means.std(), rel=0.1)


def test_a_model_does_not_differ_from_itself(rows, three):
    found = three[0].evaluate(rows, baseline=three[0])["difference"]["labels"]
    assert {v for label in found.values() for each in label.values() for v in each.values()} == {0}


def test_only_scores_of_one_meaning_are_compared(rows, three, caplog):
    model, clicks = three[0], trained(rows, ["click"])
    found = model.evaluate(rows, baseline=clicks)
    assert "compared only on 'click'" in caplog.text
    assert found["baseline"]["auc"] == clicks.evaluate(rows)["auc"]
    with pytest.raises(ValueError, match="baseline predicts 'spend', but the model 'click'"):
        clicks.evaluate(rows, baseline=trained(rows, ["spend"]))
    with pytest.raises(ValueError, match="has task 'regression', and the baseline 'binary'"):
        model.evaluate(rows, baseline=trained(rows, {"spend": Label("spend", threshold=1)}))
    with pytest.raises(TypeError, match="baseline must be a Model, a Predictor or a folder"):
        model.evaluate(rows, baseline=0.75)
    with pytest.raises(ValueError, match="has no column 'z'"):
        model.evaluate(rows.drop_columns("z"), baseline=three[1])
    with pytest.raises(ValueError, match=r"no column 'lnad' \(did you mean 'land'"):
        model.evaluate(rows, by="lnad")


def test_the_command_reads_text_and_skips_a_row_that_is_bad_for_either(rows, tmp_path):
    for name, unused in {"new": ["z", "seen"], "old": ["x", "seen"]}.items():
        trained(rows, ["click"], unused).save(tmp_path / name)
    frame = rows.drop_columns("seen").to_pandas().astype({"z": object})
    frame.loc[5, "z"], frame.loc[6, "land"] = "oops", 'a,"b"\x1b[2J'
    frame.to_csv(tmp_path / "test.csv", index=False)
    words = ["evaluate", tmp_path / "new", tmp_path / "test.csv", "--by", "land", "--skip-bad-rows"]
    words += ["--baseline", tmp_path / "old", "--threads", 1]
    found = run_json(*words, "--memory", "1GB")
    wanted = et.evaluate(
        tmp_path / "new", frame.drop(5).infer_objects(), by="land", baseline=tmp_path / "old"
    )
    assert (found["skipped_rows"], found["segments"]['a,"b"\x1b[2J']["rows"]) == (1, 1)
    assert found["segments"]["de"]["auc"] == pytest.approx(wanted["segments"]["de"]["auc"])
    assert found["difference"]["auc"] == pytest.approx(wanted["difference"]["auc"], abs=1e-6)
    shown = run(*words).stdout
    assert all(each in shown for each in ("95% interval", "日本", "(missing)", "unknown ids"))
    assert "\x1b" not in shown


def drifting(seed, gaps, first_item):
    rng, count = np.random.default_rng(seed), 2000

    def gapped(values, share):
        return pa.array(values, mask=rng.random(count) < share)

    return pa.table(
        {
            "y": rng.random(count) < 0.5,
            "n": gapped(rng.integers(0, 3, count) / 2, gaps),
            "v": gapped(list(rng.random((count, 3))), gaps / 2),
            "user": gapped(rng.integers(0, 3000, count), gaps),
            "item": rng.integers(first_item, first_item + 40, count),
            "seen": [rng.integers(0, 50, size).tolist() for size in rng.integers(0, 3, count)],
        }
    )


def drift_model(train, **options):
    features = [
        Number("n", clip=(0, 1)),
        Number("v", width=3),
        Ids("user"),
        Cross(["user", "item"]),
    ]
    features += [Ids("item", table="items"), Ids("seen", table="items")]
    data = et.Dataset(train, "y", 100, features=features)
    return et.models.MLP(data.schema, hidden=[4], dim=2, threads=1, **options), data


def ids_in(table, column):
    return table[column].to_pandas().explode().dropna()


@pytest.mark.parametrize("way", ["model", "export", "segments", "device"])
def test_shares_of_missing_values_and_unknown_ids(way, tmp_path):
    train, test = drifting(0, 0.1, 0), drifting(1, 0.4, 30)
    model, data = drift_model(train, device="emulated" if way == "device" else "cpu")
    model.fit(data, epochs=2, verbose=False)
    model.fit(data, verbose=False)  # in which no id is new
    scorer = exported(model, tmp_path) if way == "export" else model
    result = scorer.evaluate(test, columns=True, by="y" if way == "segments" else None)
    assert result["auc"] == scorer.evaluate(test)["auc"]
    found = result["columns"]
    assert list(found) == ["n", "v", "user", "item", "seen", "user*item"]
    for key, table in {"missing": test, "training_missing": train}.items():
        for name in ("n", "v", "user", "item"):
            assert found[name][key] == pytest.approx(table[name].null_count / 2000)
        assert found["seen"][key] == table["seen"].to_pylist().count([]) / 2000
    items = pd.concat([ids_in(train, "item"), ids_in(train, "seen")])
    for name, known in {"user": ids_in(train, "user"), "item": items, "seen": items}.items():
        assert found[name]["unknown"] == pytest.approx(1 - ids_in(test, name).isin(known).mean())
        assert found[name]["training_unknown"] == known.nunique() / len(known)
    assert "unknown" not in found["n"]


def test_ids_that_await_admission_are_unknown_in_training():
    table = pa.table({"y": np.arange(400) % 2, "user": np.arange(400) % 100})
    data = et.Dataset(table, "y", 100, sparse="user", shuffle=False)
    model = et.models.LR(data.schema, min_count=3)
    model.fit(data, epochs=2, verbose=False)
    assert model.evaluate(data, columns=True)["columns"]["user"]["training_unknown"] == 0.75


def test_a_resumed_run_has_the_record_of_an_unbroken_one(tmp_path):
    records = []
    for stops in ([None], [7, 23, None]):
        model, data = drift_model(drifting(0, 0.1, 0))
        for stop in stops:
            model.fit(data, epochs=5, max_steps=stop, resume=True, verbose=False)
            model.save(tmp_path)
            model = et.load(tmp_path)
        saved = json.loads((tmp_path / "embertide.json").read_text())
        records.append(saved["content"]["progress"]["record"])
    assert records[0]["census"] == records[1]["census"]
    assert len(records[0]["losses"]) == 50
    np.testing.assert_allclose(records[0]["losses"], records[1]["losses"])


@pytest.mark.parametrize("name", ["checkpoint", "export-fp16"])
def test_an_old_model_says_what_it_lacks(name, caplog):
    folder = FIXTURES / "format-1"
    found = et.evaluate(folder / name, folder / "rows.parquet", columns=True)["columns"]
    assert "no record of the unknown ids in its training" in caplog.text
    ids = [each for each in found.values() if "unknown" in each]
    assert ids
    assert all(each["training_unknown"] is None and each["unknown"] is not None for each in ids)
    assert any(each["training_missing"] is not None for each in found.values())


def in_a_job(path):
    model, data = drift_model(path)
    model.fit(data, verbose=False)
    other = drift_model(path)[0]
    return [
        model.evaluate(path, columns=True)["columns"],
        model.evaluate(path, by="item", baseline=other)["segments"]["3"]["difference"]["auc"],
        et.explain(model, path, repeats=1)["importance"],
    ]


def test_two_processes_agree_with_one(tmp_path):
    pq.write_table(drifting(0, 0.1, 0), path := tmp_path / "rows.parquet")
    one, two = in_a_job(path), et.parallel(2)(in_a_job)(path)
    assert one[0] == two[0]
    assert one[1] == pytest.approx(two[1], abs=1e-3)
    assert one[2] == pytest.approx(two[2], abs=1e-4)
