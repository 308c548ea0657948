"""Importance and the report's curves, against shuffling by hand and scikit-learn."""

import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn import metrics
from sklearn.calibration import calibration_curve

import embertide as et
from embertide._base.face import inner
from embertide._tools.explain import curves
from embertide.features import Buckets, Cross, Ids, Label, Number
from helpers import run, run_json

LABELS = {
    "click": Label("click"),
    "spend": Label("spend", task="regression"),
    "shelf": Label("shelf", task="multiclass"),
}
# `x` feeds three features, and `user_id` only a cross.
FEATURES = [Number("x"), Buckets("x", quantiles=4), Number("z"), Ids("item_id"), Ids("seen")]
FEATURES += [Cross(["x.bucket", "user_id", "shop_id"], hash_size=50)]


def trained(rows, labels):
    ignore = [name for name in [*LABELS, "buy", "user_id"] if name not in labels]
    declared = [LABELS[name] for name in labels]
    data = et.Dataset(rows, declared, 64, features=FEATURES, ignore=ignore, weight="w")
    model = et.models.MLP(data.schema, hidden=[8], dim=4, threads=1, optimizer=et.Adam(0.01))
    model.fit(data, eval=rows[:500], epochs=2, verbose=False)
    return model


@pytest.fixture(scope="module")
def rows(visits):
    return visits.append_column("w", pa.array(np.arange(len(visits)) % 3 / 2))


def losses(model, rows):
    scores = model.predict(rows).reshape(len(rows), -1).astype(float)
    found, options = {}, {"sample_weight": rows["w"].to_numpy()}
    for name in model.schema.labels:
        own = scores[:, [each.startswith(name) for each in model.schema.outputs]]
        own = own / own.sum(1, keepdims=True) if name == "shelf" else own
        loss = metrics.mean_squared_error if name == "spend" else metrics.log_loss
        found[name] = loss(rows[name].to_numpy(), own, **options)
    return found


@pytest.mark.parametrize("labels", [["click"], ["spend"], ["shelf"], list(LABELS)], ids="+".join)
def test_importance_is_the_rise_when_the_raw_column_is_shuffled(rows, labels, tmp_path):
    model = trained(rows, labels)
    model.export(tmp_path)
    found, before = et.explain(model, rows, repeats=1, seed=5), losses(model, rows)
    assert set(found["importance"]) == {"x", "z", "item_id", "seen", "user_id", "shop_id"}
    assert [*found["importance"].values()] == sorted(found["importance"].values(), reverse=True)
    order = np.random.default_rng([5, 1]).permutation(len(rows))
    units = {"spend": rows["spend"].to_numpy().var() if len(labels) > 1 else 1}
    for column, rise in found["importance"].items():
        shuffled = rows.drop_columns(column).append_column(column, rows[column].take(order))
        rises = {name: loss - before[name] for name, loss in losses(model, shuffled).items()}
        assert rise == pytest.approx(sum(v / units.get(n, 1) for n, v in rises.items()), abs=1e-5)
        for name, own in found.get("labels", {}).items():
            assert own["importance"][column] == pytest.approx(rises[name], abs=1e-5)
    served = et.explain(tmp_path, rows, repeats=1, seed=5)
    assert served["importance"] == pytest.approx(found["importance"], abs=1e-5)
    assert found["metrics"]["logloss" if labels != ["spend"] else "rmse"] > 0


def test_the_sample_is_drawn_from_all_of_sorted_data():
    rng, count = np.random.default_rng(0), 40_000
    day, noise = np.arange(count) // 10_000, rng.integers(0, 5, count)
    table = pa.table({"y": day + rng.standard_normal(count) / 10, "day": day, "noise": noise})
    data = et.Dataset(table, Label("y", task="regression"), sparse=["day", "noise"])
    model = et.models.LR(data.schema, optimizer=et.Adam(0.05), threads=1)
    model.fit(data, verbose=False)
    found = [et.explain(model, iter(table.to_batches(999)), sample=1000, seed=s) for s in range(12)]
    assert (found[0]["rows"], found[0]["sampled_rows"], found[0]["repeats"]) == (count, 1000, 20)
    rises = [each["importance"]["day"] for each in found]
    assert np.mean(rises) == pytest.approx(2 * day.var(), rel=0.04)
    assert 0.4 < np.std(rises) / found[0]["standard_error"]["day"] < 2.5
    assert abs(found[0]["importance"]["noise"]) < 0.01
    assert et.explain(model, table, sample=1000) == found[0]


def test_curves_are_scikit_learns():
    rng = np.random.default_rng(0)
    scores = rng.random(4000).astype(np.float32)
    truth, weights = (rng.random(4000) < scores**2).astype(np.float32), rng.random(4000)
    tied = scores.round(2)
    points, area = curves.roc(tied, truth, weights)
    wanted = metrics.roc_curve(truth, tied, sample_weight=weights, drop_intermediate=False)
    np.testing.assert_allclose(points, np.transpose(wanted[:2]), atol=1e-9)
    assert area == pytest.approx(metrics.roc_auc_score(truth, tied, sample_weight=weights))
    points, area = curves.roc(scores, truth, weights)
    assert len(points) < 1000
    assert metrics.auc(*points.T) == pytest.approx(area, abs=1e-4)
    scored = curves.Scored({"task": "binary"}, scores[:, None], truth, np.ones(4000, np.float32))
    observed, predicted = calibration_curve(truth, scores, n_bins=20, strategy="quantile")
    np.testing.assert_allclose(curves.calibration(scored).T, [predicted, observed], atol=1e-6)


def test_the_learning_curve_is_that_of_the_runs_records(rows, tmp_path):
    model, records = trained(rows, ["click"]), []
    data = et.Dataset(rows, batch_size=16)
    model.fit(
        data, rows[:99], 2, log_every=8, eval_every=5, callbacks=[records.append], verbose=False
    )
    model.export(tmp_path)
    for core in (inner(model).core, inner(et.Predictor(tmp_path))):
        found = curves.learning(core, {})
        wanted = [(each["step"], each["loss"]) for each in records if each["event"] == "train"]
        np.testing.assert_allclose(found["loss"], wanted)
        aucs = {each["step"]: each["auc"] for each in records if each["event"] == "eval"}
        assert dict(found["auc"].tolist()).items() < aucs.items()
        assert (len(found["auc"]), *found["auc"][[0, -1], 0]) == (64, 5, 400)


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= dict(attributes).keys()

    def handle_data(self, data):
        self.texts.append(data)


def test_users_text_stays_text(tmp_path):
    label, column = "</title><script>a()</script>", "<img src=x onerror=a()>&amp;"
    classes, rng = ['"><b onclick=a()>', "</svg><iframe>", "\x1b[2J"], np.random.default_rng(0)
    table = pa.table({label: rng.choice(classes, 300), column: rng.choice(classes, 300)})
    table = table.append_column("<u>y", pa.array(rng.random(300) < 0.5))
    data = et.Dataset(table, [Label(label, task="multiclass"), Label("<u>y")])
    model = et.models.MLP(data.schema, hidden=[4], threads=1)
    model.fit(data, verbose=False)
    found = et.explain(model, table, tmp_path, repeats=1)
    measured = model.evaluate(table, by=column, baseline=model, columns=True)
    for markup in (Path(found["report"]).read_text(), found._repr_html_(), measured._repr_html_()):
        page = Page(markup)
        assert column in page.texts
        assert not {"script", "img", "iframe", "u", "link", "a"} & set(page.tags)
        assert not {"src", "href", "onerror", "onclick"} & page.attributes
        assert "\x1b" not in markup
    assert set(classes[:2]) < set(Page(measured._repr_html_()).texts)
    shown = "".join(Page(Path(found["report"]).read_text()).texts)
    assert all(each in shown for each in [label, *classes[:2]])


def titles(path):
    return re.findall(r"<h3>(.*?)</h3>", Path(path).read_text())


def test_the_command(rows, tmp_path):
    trained(rows, ["click"]).save(tmp_path / "model")
    pq.write_table(rows, test := tmp_path / "test.parquet")
    words = ["explain", tmp_path / "model", test, "--threads", 1, "--repeats", 2]
    found = run_json(*words, "--report", tmp_path / "report", "--memory", "1GB")
    assert found["importance"] == pytest.approx(et.explain(words[1], test, repeats=2)["importance"])
    assert titles(found["report"]) == [
        "Calibration",
        "ROC",
        "Loss in the last run",
        "Its evaluations",
    ]
    assert re.search(r"rise in loss.*\n.*\n +x +0\.\d+", run(*words).stdout)
    done = run(*words, "--report", test)
    assert (done.returncode, "it is not a folder" in done.stderr) == (1, True)


def test_reports_of_odd_cases(rows, tmp_path):
    model = trained(rows, ["spend"])
    assert "ROC" not in titles(et.explain(model, rows[1:2], tmp_path)["report"])
    untrained = et.models.LR(trained(rows, ["click"]).schema)
    page = Path(et.explain(untrained, rows.filter(rows["click"]), tmp_path)["report"]).read_text()
    assert "all rows are of one class" in page
    assert "no record of its training" in page
    assert "nan" not in page
    old = Path(__file__).resolve().parents[2] / "fixtures" / "format-1"
    found = et.explain(old / "checkpoint", old / "rows.parquet", tmp_path)
    assert "Loss in the last run" in titles(found["report"])
    with pytest.raises(ValueError, match="'w' is 0 in every row"):
        et.explain(model, rows[:1])
    with pytest.raises(ValueError, match="has no rows"):
        et.explain(model, rows[:0])
    with pytest.raises(TypeError, match="memory goes with a folder"):
        et.explain(model, rows, memory="1GB")
