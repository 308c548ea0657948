import json

import numpy as np
import pyarrow.parquet as pq
import pytest

import embertide as et
from embertide import _core
from embertide._model.fit.plan import Plan
from embertide._model.fit.training import Training
from embertide.features import Label
from helpers import run, run_json
from layer_cases import LAYERS, attend, start
from served import check_served
from twin import Twin

OTHER_LABELS = "buy,spend,shelf"


def check_gradients(graph, data, **where):
    model = et.Model(graph, optimizer=et.SGD(1), threads=3, **where)
    twin = Twin(model, list(data))
    loss = twin.backward(next(iter(data)))
    training = Training(model._inner.core, model.schema, data, Plan(), None)
    assert training.run(None)["loss"] == pytest.approx(loss, rel=1e-5)
    gradients, after = (
        training._trainer.weight_gradients(model._inner.core),
        model._inner.core.weights(),
    )
    for name, weight in twin.weights.items():
        np.testing.assert_allclose(gradients[name], weight.grad, atol=3e-6, rtol=1e-3, err_msg=name)
    for name, statistic in twin.statistics.items():
        np.testing.assert_allclose(after[name], statistic, atol=1e-6, rtol=1e-5)
    for name, table in twin.tables.items():
        moved = table.detach().numpy() - model.store[name].lookup(twin.keys[name])
        np.testing.assert_allclose(moved, table.grad.to_dense(), atol=3e-7, rtol=1e-3)
        assert np.abs(moved).max() > 1e-5


@pytest.mark.parametrize("name", LAYERS)
def test_each_layers_gradients_match_pytorch(level, visits, name):
    check_layer(visits, name)


@pytest.mark.skipif(not _core.device_kind(), reason="the build has no back end for devices")
@pytest.mark.parametrize("name", LAYERS)
def test_each_layers_gradients_on_a_device_match_pytorch(visits, name):
    check_layer(visits, name, device=_core.device_kind(), device_memory="1MB")


def check_layer(visits, name, **where):
    data = et.Dataset(visits[:1500], "click", 1500, ignore=OTHER_LABELS)
    graph, x = start(data.schema)
    # Two uses of the input, so that one gradient is written and the other added.
    uses = [graph.reshape(LAYERS[name](graph, x), [-1]) for _ in range(2)]
    check_gradients(graph.output(graph.linear(graph.concat(uses), 1)), data, **where)


@pytest.mark.parametrize("name", LAYERS)
def test_each_layer_is_served_and_matches_onnxruntime(visits, name, tmp_path):
    data = et.Dataset(visits[:400], "click", 100, ignore=OTHER_LABELS)
    graph, x = start(data.schema)
    graph.output(graph.linear(graph.reshape(LAYERS[name](graph, x), [-1]), 1))
    model = et.Model(graph, optimizer=et.Adam(0.02))
    model.fit(data, verbose=False)
    check_served(model, visits[:400], tmp_path)


def test_each_losss_gradients_match_pytorch(visits):
    labels = [
        Label("spend", task="regression", loss_weight=0.3),
        Label("shelf", task="multiclass"),
        "click",
    ]
    data = et.Dataset(visits.append_column("w", visits["buy"]), labels, len(visits), weight="w")
    assert data.schema.outputs == ("spend", "shelf=low", "shelf=middle", "shelf=top", "click")
    graph, x = start(data.schema)
    check_gradients(graph.output(graph.linear(x, graph.output_width)), data)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda g, x: g.add(x, g["dense"], name="sum"), r"'sum'.*\(batch, 20\) and \(batch, 2\)"),
        (
            lambda g, x: g.reshape(x, [4, 5]) @ g.reshape(x, [2, 10]),
            r"'matmul0'.*\(batch, 4, 5\) by \(batch, 2, 10\)",
        ),
        (lambda g, x: x * g.sequence("seen", 6), r"\(batch, 20\) and \(ragged seen, 6\)"),
        (
            lambda g, x: g.attention(x, g.sequence("seen", 6)),
            r"\(batch, 20\) and \(ragged seen, 6\)",
        ),
        (lambda g, x: g.multiply_add(x, x, g["dense"]), r"\(batch, 20\) and \(batch, 2\)"),
        (lambda g, x: g.reshape(x, [3, -1]), r"\(batch, 20\) to \(batch, 3, 6\)"),
        (lambda g, x: g.reduce(x, "sum", 1), "no fixed dimension 1"),
        (lambda g, x: g.output(x), r"\(batch, 1\), but 'linear0' gives \(batch, 20\)"),
        (lambda g, x: g.linear(x, 1, name="dense"), "'dense' is used twice"),
        (lambda g, x: g.embeddings(["price"]), "no sparse feature 'price'"),
        (lambda g, x: g.embeddings(dim=7), r"dims \[6, 7\]"),
    ],
    ids=range(11),
)
def test_a_mistake_is_named_when_the_graph_is_built(visits, mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake(*start(et.Dataset(visits, "click", ignore=OTHER_LABELS).schema))


def test_a_graph_is_summarised_saved_and_trained_from_its_file(visits, tmp_path):
    data = et.Dataset(visits, "click", ignore=OTHER_LABELS)
    graph, x = start(data.schema)
    graph.linear(x, 99, name="unused")
    graph.output(graph.linear(graph.batch_norm(attend(True)(graph, x)), 1, name="last"))
    lines = graph.summary().splitlines()
    assert lines[-2].split() == ["last", "linear", "batch_norm1", "(batch,", "1)", "7"]
    assert lines[-1] == f"{26 * 20 + 20 + 12 + 12 + 7} weights, and 4 tables"
    graph.save(tmp_path / "graph.json")
    assert et.Graph.load(tmp_path / "graph.json", data.schema).summary() == graph.summary()

    model = et.Model(graph)
    model.fit(data, verbose=False)
    pq.write_table(visits, tmp_path / "data")
    train = ["train", tmp_path / "data", "--label", "click", "--ignore", OTHER_LABELS]
    train += ["--model", tmp_path / "graph.json", "--out", tmp_path / "m"]
    run_json(*train)
    assert (et.load(tmp_path / "m").predict(visits) == model.predict(visits)).all()
    assert et.load(tmp_path / "m").summary() == graph.summary()

    saved = json.loads((tmp_path / "graph.json").read_text())
    for change, message in [({"version": 2}, "newer release"), ({"inputs": []}, "does not define")]:
        (tmp_path / "graph.json").write_text(json.dumps(saved | change))
        assert message in run(*train).stderr
