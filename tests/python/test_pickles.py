"""What a release pickled still loads. tests/fixtures/make_pickles.py wrote the folders."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import torch

import embertide as et
import make_pickles
from event_logs import sorted_lists
from helpers import rows_of

FOLDERS = sorted(Path(make_pickles.__file__).parent.glob("pickles-*"))


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def loaded(request, monkeypatch):
    monkeypatch.chdir(request.param)
    return lambda name: pickle.loads(Path(f"{name}.pickle").read_bytes())


def test_classes_and_functions(loaded):
    assert loaded("names").items() <= make_pickles.names().items()


def test_settings(loaded):
    assert loaded("values") == make_pickles.values()


def test_a_graph_makes_a_model(loaded):
    old, new = (et.Model(each) for each in (loaded("graph"), make_pickles.graph()))
    assert old.summary() == new.summary()
    assert (old.predict(make_pickles.ROWS) == new.predict(make_pickles.ROWS)).all()


def test_a_profile(loaded):
    assert "%" in str(loaded("profile"))


def test_a_plain_torch_model(loaded):
    assert loaded("plain")(torch.tensor([[7, 9], [9, 1]])).tolist() == [[4, 6], [3, 4]]


def test_hugectr_layers(loaded):
    assert [*map(vars, loaded("hugectr_layers"))] == [*map(vars, make_pickles.hugectr_layers())]


def test_datasets_give_the_same_rows(loaded):
    new = make_pickles.datasets()
    for name, old in loaded("datasets").items():
        assert rows_of(old) == rows_of(new[name]), name
        assert et.models.LR(old.schema).fit(old, verbose=False)["rows"] > 0


since_0_2 = pytest.mark.parametrize("loaded", FOLDERS[1:], indirect=True, ids=lambda x: x.name)


@since_0_2
def test_a_model_and_a_predictor_score(loaded):
    old = loaded("scorers")
    for name in ("model", "predictor"):
        np.testing.assert_allclose(old[name].predict(make_pickles.ROWS), old["scores"], atol=1e-6)


@since_0_2
def test_events_and_a_dataset_keep_their_side_tables(loaded):
    old, new = loaded("with_side_tables"), make_pickles.with_side_tables()
    assert sorted_lists(old["events"]) == sorted_lists(new["events"])
    assert "brand" in old["events"].schema.sparse
    assert (rows := rows_of(old["dataset"])) == rows_of(new["dataset"])
    assert {"brand", "item_history"} <= rows.keys()


@since_0_2
def test_an_estimator_scores(loaded):
    old, rows = loaded("estimator"), make_pickles.ROWS.drop_columns("click").to_pandas()
    np.testing.assert_allclose(old["fitted"].predict_proba(rows), old["scores"], atol=1e-6)
    assert old["fitted"].classes_.tolist() == ["no", "yes"]
