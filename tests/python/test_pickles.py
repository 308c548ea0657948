"""What a release pickled still loads. tests/fixtures/make_pickles.py wrote the folders."""

import pickle
from pathlib import Path

import pytest
import torch

import embertide as et
import make_pickles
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
