"""What each format version stored still opens whole. tests/fixtures/make.py wrote the folders."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from packaging.version import Version

import embertide as et
import embertide.torch as ett
from served import assert_close

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"


@pytest.fixture(params=sorted(FIXTURES.glob("format-*")), ids=lambda folder: folder.name)
def expected(request, tmp_path, monkeypatch):
    """Works in a copy of the folder."""
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "copy"))
    found = json.loads(Path("expected.json").read_text())
    return {name: each if name == "store" else np.array(each) for name, each in found.items()}


def test_every_version_up_to_this_one_has_a_folder(tmp_path):
    store = et.Store()
    store.table("t", 1, rows="fp16")
    store.save(tmp_path)
    newest = json.loads((tmp_path / "embertide.json").read_text())["version"]
    assert all((FIXTURES / f"format-{number}").is_dir() for number in range(1, newest + 1))


def test_a_checkpoint_scores_and_resumes(expected):
    model = et.load("checkpoint")
    assert_close(model.predict("rows.parquet"), expected["checkpoint"], 1e-5)
    assert model.fit("rows.parquet", resume=True, verbose=False)["steps"] == 6
    assert_close(model.predict("rows.parquet"), expected["finished"], 1e-3)
    assert et.Graph.load("graph.json", model.schema).summary() == model.summary()


@pytest.mark.parametrize("name", ["export-fp32", "export-fp16", "export-int8"])
def test_an_export_scores(expected, name):
    assert_close(et.Predictor(name).predict("rows.parquet"), expected[name], 1e-5)


def test_a_delta_applies(expected):
    predictor = et.Predictor("export-fp32")
    predictor.apply("delta")
    assert_close(predictor.predict("rows.parquet"), expected["finished"], 1e-5)


def test_a_sharded_store_keeps_each_optimizers_state(expected):
    store, ids = et.Store.load("store"), expected["ids"]
    for name in store:
        store[name].add_gradients(ids, store[name].lookup(ids) + 1)
    store.step()
    assert sorted(store) == sorted(expected["store"])
    for name, rows in expected["store"].items():
        assert_close(store[name].lookup(ids), np.array(rows))


def test_a_pytorch_save_loads(expected):
    table = et.Store().table("ids", 2, rows=et.inspect("torch")["tables"][0]["rows"])
    layers = torch.nn.Sequential(ett.Embedding(table), torch.nn.Linear(2, 1))
    optimizer = torch.optim.Adam(layers.parameters())
    ett.load("torch", layers, optimizer)
    assert_close(layers.eval()(torch.tensor(expected["ids"])).detach().numpy(), expected["torch"])
    assert optimizer.state[layers[1].weight]["step"] == 1


def test_a_keras_file_loads(expected):
    import keras

    import embertide.tensorflow  # noqa: F401

    written = json.loads(zipfile.Path("model.keras", "metadata.json").read_text())["keras_version"]
    if Version(keras.__version__) < Version(written):
        pytest.skip("Keras does not read the layers of its later releases")
    model = keras.saving.load_model("model.keras")
    assert_close(model(expected["ids"], training=False).numpy(), expected["keras"])
