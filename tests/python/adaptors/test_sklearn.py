import dataclasses
import datetime
import enum
import inspect
import pickle
import subprocess
import sys
import types

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import estimator_checks

import embertide as et
from embertide._tools.training.options import JOB_OPTIONS
from embertide.sklearn import Classifier, Regressor

QUICK = {"hidden": [16], "lr": 0.03, "epochs": 6, "batch_size": 64, "threads": 1}
REPEATS = "a row of weight 2 is in one batch, and two copies of it may be in two"
EXCEPTIONS = {
    "check_sample_weight_equivalence_on_dense_data": REPEATS,
    "check_sample_weight_equivalence_on_sparse_data": REPEATS,
}


@pytest.mark.parametrize("kind", [Classifier, Regressor])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_checks_pass(kind):
    results = estimator_checks.check_estimator(
        kind(**QUICK), expected_failed_checks=EXCEPTIONS, on_fail=None
    )
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert not failed
    assert sum(each["status"] == "passed" for each in results) > 45
    estimator_checks.check_dataframe_column_names_consistency(kind.__name__, kind(**QUICK))


@pytest.fixture(scope="module")
def frame(visits):
    return visits[:1200].to_pandas()


@pytest.fixture(scope="module")
def X(frame):
    return frame[["user_id", "shop_id", "item_id", "seen", "x"]]


def test_with_no_parameters_it_is_train_with_no_flags(frame, X, tmp_path):
    et.train(X.assign(label=frame["click"]), tmp_path, label="label", verbose=False)
    fitted = Classifier().fit(X, frame["click"])
    np.testing.assert_array_equal(fitted.predict_proba(X)[:, 1], et.load(tmp_path).predict(X))
    assert list(fitted.feature_names_in_) == list(X)


class Shelf(enum.Enum):
    LOW, MIDDLE, TOP = range(3)


DAYS = [datetime.date(2024, 3, day) for day in (3, 1, 2)]
CLASSES = {
    "text that differs in case": lambda k: np.array(["Yes", "yes", "yes."])[k],
    "truth values": lambda k: k == 1,
    "large integers": lambda k: np.array([2**63 - 1, -1, 2**63 - 2])[k],
    "categories": lambda k: pd.Series(pd.Categorical.from_codes(k, ["b", "a", "c"])),
    "nullable integers": lambda k: pd.Series(k * 7, dtype="Int64"),
    "dates": lambda k: np.array(DAYS, "datetime64[D]")[k],
    "objects without an order": lambda k: [list(Shelf)[each] for each in k],
    "mixed": lambda k: [(1, "1", "a")[each] for each in k],
}


@pytest.mark.parametrize("name", CLASSES)
def test_labels_of_any_type_come_back_as_they_were(frame, name):
    y = CLASSES[name](frame["item_id"].to_numpy() % 3)
    found = Classifier(**QUICK).fit(frame[["item_id"]], y).predict(frame[["item_id"]])
    assert [(type(each), each) for each in found.tolist()] == [
        (type(each), each) for each in (y if isinstance(y, list) else y.tolist())
    ]


def test_sample_weights_give_the_weighted_mean():
    X = pd.DataFrame({"shop": ["a", "a", "b", "b"] * 100})
    y, weights = np.tile([0, 1, 0, 1], 100), np.tile([1, 3, 9, 1], 100)
    options = QUICK | {"epochs": 30, "decay": "cosine"}
    shares = Classifier(**options).fit(X, y, weights).predict_proba(X[1:3])[:, 1]
    np.testing.assert_allclose(shares, [0.75, 0.1], atol=0.02)
    means = Regressor(**options).fit(X, 500 + 100 * y, weights).predict(X[1:3])
    np.testing.assert_allclose(means, [575, 510], atol=2)


def test_a_row_of_no_weight_is_absent(frame, X):
    kept = np.arange(len(X)) % 3 > 0
    weighted = Regressor(**QUICK).fit(X, frame["spend"], kept)
    fewer = Regressor(**QUICK).fit(X[kept], frame["spend"][kept])
    np.testing.assert_array_equal(weighted.predict(X), fewer.predict(X))
    assert fewer.score(X, frame["spend"]) > 0.9


def test_the_kind_of_input_settles_the_roles(frame):
    def roles(X, **options):
        schema = Regressor(**QUICK | {"epochs": 1}, **options).fit(X, frame["spend"]).model_.schema
        return {name.split(".")[0] for name in schema.dense}, set(schema.sparse)

    plain = frame[["item_id", "x"]]
    assert roles(plain.to_numpy())[0] == {"c0", "c1"}
    assert roles(plain.to_numpy(), sparse=[0])[0] == {"c1"}
    assert roles(plain.to_numpy(), ignore=[-2])[0] == {"c1"}
    counts = np.random.default_rng(0).geometric(0.2, len(frame))
    given = pd.DataFrame({"n": counts, "kind": pd.Categorical(counts), "label": frame["x"]})
    dense, sparse = roles(given.rename_axis("an index"))
    assert (dense, "kind" in sparse) == ({"n", "label"}, True)
    assert "kind" in roles(given, dense="k*")[0]


def test_every_form_of_a_table_scores_alike(frame):
    X = frame[["shelf", "user_id", "x"]]
    forms = [X, pa.table(X), X.to_dict("list"), X.to_numpy(), X.to_numpy().tolist()]
    scores = [
        Regressor(**QUICK, sparse=[0, 1]).fit(each, frame["spend"]).predict(each) for each in forms
    ]
    for each in scores[1:3]:
        np.testing.assert_array_equal(each, scores[0])
    np.testing.assert_array_equal(scores[4], scores[3])
    assert np.corrcoef(scores[0], scores[3])[0, 1] > 0.95


@pytest.mark.parametrize("form", [pa.record_batch, types.MappingProxyType])
def test_every_form_of_a_table_keeps_its_columns_names(frame, form):
    columns = frame[["shelf", "x"]].to_dict("list")
    fitted = Regressor(**QUICK, sparse="shelf").fit(form(columns), frame["spend"])
    assert fitted.feature_names_in_.tolist() == ["shelf", "x"]
    with pytest.raises(ValueError, match="same order"):
        fitted.predict(form(dict(reversed(columns.items()))))


def test_a_sparse_matrix_is_a_list_of_weighted_ids():
    rng = np.random.default_rng(0)
    X = scipy.sparse.csr_array(rng.uniform(0.5, 2, (600, 20)) * (rng.random((600, 20)) < 0.2))
    y = X @ rng.standard_normal(20)
    fitted = Regressor("lr", optimizer="adam", lr=0.1, epochs=20, batch_size=64).fit(X, y)
    assert fitted.score(X, y) > 0.99
    np.testing.assert_array_equal(fitted.predict(X.toarray()), fitted.predict(X.tocsc()))


def test_a_grid_search_over_a_pipeline_and_its_pickle(frame):
    X, y = frame[["item_id", "x"]], frame["click"].map({True: "yes", False: "no"})
    columns = make_column_transformer((OneHotEncoder(), ["item_id"]), (StandardScaler(), ["x"]))
    pipeline = make_pipeline(columns, Classifier(**QUICK))
    grid = {"classifier__lr": np.array([1e-7, 0.01]), "classifier__cross_layers": np.arange(1, 2)}
    search = GridSearchCV(pipeline, grid, scoring="roc_auc", cv=2, error_score="raise").fit(X, y)
    assert search.best_params_["classifier__lr"] == 0.01
    assert search.best_score_ > 0.7
    again = pickle.loads(pickle.dumps(search))
    np.testing.assert_array_equal(again.predict_proba(X), search.predict_proba(X))
    with pytest.raises(NotFittedError):
        clone(search.best_estimator_[-1]).predict(X)


def test_it_stops_early_on_the_rows_that_it_is_given(frame, X):
    y = frame["click"].map({True: "b", False: "a"})
    fitted = Classifier(**QUICK | {"epochs": 50}, patience=1)
    fitted.fit(X[:800], y[:800], X_val=X[800:], y_val=y[800:])
    assert fitted.result_["stopped_early"]
    auc = roc_auc_score(y[800:], fitted.predict_proba(X[800:])[:, 1])
    assert fitted.result_["auc"] == pytest.approx(auc, abs=1e-4)


@pytest.mark.parametrize(
    ("options", "given", "message"),
    [
        ({}, {"y": ["a", None, "b", "a"]}, "missing value"),
        ({}, {"y": pd.Series(["a", pd.NA, "b", "a"], dtype="string")}, "missing value"),
        ({}, {"y": [1, 1, 1, 1]}, "only one class"),
        ({}, {"sample_weight": [1, -1, 1, 1]}, "negative"),
        ({}, {"X_val": [[1.5]], "y_val": [7]}, "the class 7, which y has not"),
        ({}, {"X_val": [[1.5]]}, "go together"),
        ({"sparse": [3]}, {}, "sparse has column 3, but X has 1"),
        ({"dense": "c0"}, {"X": scipy.sparse.eye(4)}, "does not apply to a sparse matrix"),
        ({"cin": [4]}, {}, "cin does not apply"),
        ({"epochs": 0}, {}, "epochs must be"),
    ],
)
def test_a_mistake_is_named_and_leaves_it_unfitted(options, given, message):
    good = {"X": [[0.5], [1.5], [2.5], [3.5]], "y": [0, 1, 0, 1]}
    estimator = Classifier(epochs=1).fit(**good).set_params(**options)
    with pytest.raises(ValueError, match=message):
        estimator.fit(**good | given)
    with pytest.raises(NotFittedError):
        estimator.predict(good["X"])


NOT_APPLYING = {
    "arguments of fit": "data eval label positive threshold task weight",
    "is random_state": "seed",
    "for files": "separator header decimal encoding quotes streams",
    "for a folder or a job": "out checkpoint_every resume processes follow publish publish_every",
    "for models that recommend": "negatives temperature time_format",
}


def test_the_parameters_are_all_of_trains_options_that_apply():
    names = list(inspect.signature(Classifier).parameters)
    assert names == [each.name for each in dataclasses.fields(Regressor)]
    applying = JOB_OPTIONS.keys() - " ".join(NOT_APPLYING.values()).split()
    assert set(names) == applying | {"random_state", "verbose"}
    assert repr(Classifier("fm", dim=4)) == "Classifier(dim=4, model='fm')"


def test_joins_histories_and_an_earlier_model_work_as_in_train(frame, tmp_path):
    X, y = frame[["user_id", "item_id", "x"]].assign(ts=np.arange(len(frame))), frame["click"]
    side = pa.table({"item_id": np.arange(30), "size": np.arange(30) % 4})
    first = {"join": side, "sparse": ["size"], "ignore": ["ts"], "bins": True, "row_decay": 0.1}
    first |= {"user": "user_id", "item": "item_id", "time": "ts", "holdout_from": "ts=1000"}
    later = {"init_from": tmp_path / "first", "freeze": ["item_id"], "drop_remainder": True}
    for name, options in {"first": first, "later": later}.items():
        options |= QUICK | {"epochs": 1}
        et.train(X.assign(label=y), tmp_path / name, label="label", verbose=False, **options)
        found = Classifier(**options).fit(X, y)
        assert {"size", "item_id_history", "x.bucket"} <= set(found.model_.schema.sparse)
        wanted = et.load(tmp_path / name).predict(X)
        np.testing.assert_array_equal(found.predict_proba(X)[:, 1], wanted)


def test_without_scikit_learn_the_extra_is_named():
    code = "import sys; sys.modules['sklearn'] = None; import embertide.models, embertide.sklearn"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'embertide[sklearn]'" in done.stderr.splitlines()[-1]
