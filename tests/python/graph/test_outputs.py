"""A graph's named outputs, from the builder to ONNX."""

import json
import pickle

import numpy as np
import onnx
import onnxruntime
import pyarrow.parquet as pq
import pytest
import torch

import embertide as et
from embertide import _core
from embertide.features import Label
from served import assert_close, check_served
from twin import Twin

SHAPES = {"user": (4,), "item": (4,), "rows": (6,), "pair": (2, 4), "logit": (1,)}


def dataset(visits, **options):
    return et.Dataset(
        visits[:600].drop(["buy", "spend", "shelf"]), "click", 100, shuffle=False, **options
    )


def towers(schema, named=True):
    """It names an input and layers that a concat would hold, a reshape, and the last layer."""
    g = et.Graph(schema)
    rows = g.embeddings(["item_id"], 6, initializer=et.Normal(std=0.5), name="rows")
    user = g.linear(g.pool(g.sequence("seen", 6, table_of="item_id")), 4, "relu", name="user")
    item = g.linear(g.concat([rows, g.dense()]), 4, "sigmoid")
    pair = g.reshape(g.concat([user, item]), [2, 4])
    logit = g.fm(pair)
    outputs = {"user": user, "item": item, "rows": rows, "pair": pair, "logit": logit}
    return g.output(logit, **outputs) if named else g.output(logit)


def trained(data, named=True, **where):
    model = et.Model(towers(data.schema, named), optimizer=et.SGD(0.5), **where)
    model.fit(data, verbose=False)
    return model


@pytest.mark.parametrize("device", ["cpu", *filter(None, [_core.device_kind()])])
def test_they_match_pytorch_after_training(visits, device):
    data = dataset(visits)
    where = {} if device == "cpu" else {"device": device, "device_memory": "1MB"}
    model = et.Model(towers(data.schema), optimizer=et.SGD(0.5), **where)
    twin = Twin(model, list(data))
    twin.train(data, [torch.optim.SGD([*twin.weights.values(), *twin.tables.values()], 0.5)])
    model.fit(data, verbose=False)
    for name, shape in SHAPES.items():
        found = model.predict(data, output=name)
        assert found.shape == (600, *shape) and found.std() > 0.01
        assert_close(found, twin.output(data, name), 1e-5)


def test_naming_them_changes_no_score_and_nothing_else_that_is_stored(visits, tmp_path):
    data = dataset(visits)
    assert (trained(data).predict(data) == trained(data, named=False).predict(data)).all()
    for named in (False, True):
        towers(data.schema, named).save(tmp_path / f"{named}")
    plain, saved = (json.loads((tmp_path / name).read_text()) for name in ("False", "True"))
    added = saved["layers"][len(plain["layers"]) :]
    assert saved == plain | {"layers": plain["layers"] + added}
    assert added[1] == {"type": "output", "name": "item", "inputs": ["linear0"]}


def test_they_are_saved_exported_and_match_onnxruntime(visits, tmp_path):
    model, table = trained(dataset(visits, negative_rate=0.5)), visits[:600]
    check_served(model, table, tmp_path)
    model.save(tmp_path / "model")
    pq.write_table(table, tmp_path / "data")
    loaded, predictor = et.load(tmp_path / "model"), et.Predictor(tmp_path / "export")
    assert loaded.summary() == model.summary()
    written = [each.name for each in onnx.load(tmp_path / "network.onnx").graph.output]
    assert written == ["scores", *(f"{name}.output" for name in SHAPES)]
    session = onnxruntime.InferenceSession(tmp_path / "network.onnx")
    for name, shape in SHAPES.items():
        wanted = model.predict(table, output=name)
        assert (loaded.predict(table, output=name) == wanted).all()
        for request in (table, table.to_pydict(), table.to_pylist(), tmp_path / "data"):
            assert_close(predictor.predict(request, output=name), wanted)
        assert_close(predictor.predict(shared=table.to_pylist()[3], output=name), wanted[3:4])
        assert predictor.predict([], output=name).shape == (0, *shape)
        [values] = session.run([f"{name}.output"], predictor.network_inputs(table))
        assert_close(values, wanted, 1e-5)
    # Only the scores are corrected for the thinned negatives.
    odds = 0.5 * np.exp(model.predict(table, output="logit")[:, 0])
    assert_close(model.predict(table), odds / (1 + odds))

    model.fit(table, verbose=False)
    model.export(tmp_path / "delta", since=tmp_path / "export")
    predictor.apply(tmp_path / "delta")
    assert_close(predictor.predict(table, output="item"), model.predict(table, output="item"))


def test_a_graphs_file_and_pickle_keep_them_beside_a_labels_units(visits, tmp_path):
    graph = towers(et.Dataset(visits, Label("spend", task="regression"), ignore="shelf").schema)
    graph.save(tmp_path / "graph.json")
    assert "affine" in graph.summary() and "affine" not in (tmp_path / "graph.json").read_text()
    assert graph.summary().splitlines()[-5].split() == [
        "item",
        "output",
        "linear0",
        "(batch,",
        "4)",
    ]
    for copy in (
        et.Graph.load(tmp_path / "graph.json", graph.schema),
        pickle.loads(pickle.dumps(graph)),
    ):
        assert et.Model(copy).summary() == graph.summary()


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda g: g.linear(g["user"], 2), ValueError, "'linear1', which does not lead to 'fm0'"),
        (lambda g: g["sequence0"], ValueError, r"a row for each sample.*\(ragged seen, 6\)"),
        (lambda g: towers(g.schema)["user"], TypeError, "'extra' must be a tensor of this graph"),
        (lambda g: "user", TypeError, "'extra' must be a tensor of this graph"),
    ],
    ids=range(4),
)
def test_a_mistake_is_named_and_changes_nothing(visits, make, error, message):
    graph = towers(dataset(visits).schema)
    before = graph.summary()
    with pytest.raises(error, match=message):
        graph.output(graph["fm0"], extra=make(graph))
    assert graph.summary() == before


def test_an_unknown_name_is_refused_with_the_known_ones(visits, tmp_path):
    data = dataset(visits)
    for named, known in [(True, "'user', 'item', "), (False, "none")]:
        model = et.Model(towers(data.schema, named))
        model.export(tmp_path / f"{named}")
        for scorer in (model, et.Predictor(tmp_path / f"{named}")):
            with pytest.raises(ValueError, match=f"no output '';.* it has {known}"):
                scorer.predict(visits[:5], output="")
