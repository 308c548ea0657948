"""A regression label is learned alike in any units."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import embertide as et
from embertide import _core
from embertide._data.schema import sample
from embertide.features import Label
from helpers import run
from served import check_served

NUMBER = Label("y", task="regression")


def with_y(visits, scale=1.0, offset=0.0):
    columns = visits.select(["item_id", "seen", "x", "z"])
    return columns.append_column("y", [visits["spend"].to_numpy() * scale + offset])


def dataset(table, labels=NUMBER):
    return et.Dataset(table, labels, 32)


def error(model, table):
    """In deviations of the label."""
    y = table["y"].to_numpy()
    return np.sqrt(np.mean((model.predict(table) - y) ** 2)) / y.std()


@pytest.mark.parametrize(
    "optimizer", [et.Adam(0.01), et.SGD(0.1), et.Adagrad(0.1), et.FTRL()], ids=repr
)
def test_units_do_not_change_what_is_learned(visits, optimizer):
    errors = []
    for scale, offset in [(1, 0), (1e-6, 0), (1e9, 0), (100, -1e6), (1e-6, 1e-3)]:
        table = with_y(visits, scale, offset)
        data = dataset(table)
        model = et.models.WideDeep(data.schema, 4, [16], optimizer=optimizer)
        rmse = model.fit(data, table, epochs=3, verbose=False)["rmse"]
        errors.append(error(model, table))
        assert rmse == pytest.approx(errors[-1] * table["y"].to_numpy().std(), rel=1e-3)
    assert errors[0] < 0.4 and errors == pytest.approx([errors[0]] * 5, abs=0.01)


def test_a_large_label_drowns_no_other_and_is_served_in_its_units(visits, tmp_path):
    table = with_y(visits, 1e6, 1e7).append_column("shelf", visits["shelf"])
    table = table.append_column("click", visits["click"])
    data = dataset(table, [Label("shelf", task="multiclass"), NUMBER, "click"])
    model = et.models.MMoE(data.schema, 4, [16], optimizer=et.Adam(0.01))
    found = model.fit(data, table, epochs=3, verbose=False)["labels"]
    assert found["shelf"]["accuracy"] > 0.95 and found["click"]["auc"] > 0.7
    assert model.predict(table)[:, 3].mean() == pytest.approx(np.mean(table["y"]), rel=0.02)
    assert found["y"]["rmse"] < 0.4e6
    check_served(model, table[:400], tmp_path)


def test_a_lone_labels_loss_is_its_squared_error(visits):
    table = with_y(visits, 1e4, 1e5)
    data = dataset(table)
    model = et.models.MLP(data.schema, 4, [16], optimizer=et.SGD(0))
    loss = model.fit(data, verbose=False)["loss"]
    squares = (model.predict(table) - table["y"].to_numpy()) ** 2
    assert loss == pytest.approx(squares.mean(), rel=1e-4)


@pytest.mark.parametrize("scale", [1e-12, 1e15])
def test_units_survive_a_resume_and_a_device(visits, scale, tmp_path):
    table = with_y(visits, scale, 5 * scale)
    data = dataset(table)
    whole, broken, on_device = (
        et.models.MLP(data.schema, 4, [16], optimizer=et.Adam(0.01), device=device)
        for device in ("cpu", "cpu", _core.device_kind() or "cpu")
    )
    broken.fit(data, max_steps=30, verbose=False)
    broken.save(tmp_path / "model")
    resumed = et.load(tmp_path / "model")
    for model in (whole, resumed, on_device):
        model.fit(data, epochs=2, resume=True, verbose=False)
    np.testing.assert_array_equal(resumed.predict(table), whole.predict(table))
    assert error(whole, table) < 0.3 and error(on_device, table) < 0.3


def test_inspect_shows_the_scale_and_names_lost_digits(tmp_path):
    y = 1e9 + 128 * (np.arange(100) % 2)
    pq.write_table(pa.table({"y": y, "x": np.arange(100) % 3}), tmp_path / "a.parquet")
    done = run("inspect", tmp_path / "a.parquet", "--label", "y", "--task", "regression")
    assert "std 64" in done.stdout and "subtract an offset" in done.stderr


def test_a_graph_takes_the_units_of_the_data_that_it_is_loaded_for(visits, tmp_path):
    small, large = with_y(visits, 1e-3), with_y(visits, 1e6)
    et.models.MLP(dataset(small).schema, 4, [16]).graph.save(tmp_path / "graph.json")
    graph = et.Graph.load(tmp_path / "graph.json", dataset(large).schema)
    model = et.Model(et.Model(graph).graph, optimizer=et.Adam(0.01))
    model.fit(dataset(large), epochs=2, verbose=False)
    assert error(model, large) < 0.3


def test_an_output_with_a_range_of_its_own_keeps_it(visits, caplog):
    def bounded(table):
        graph = et.Graph(dataset(table).schema)
        return et.Model(graph.output(graph.linear(graph.dense(), 1, "sigmoid") * 4 + 1))

    scores = bounded(with_y(visits, 10, 30)).predict(visits)
    assert 1 < scores.min() < scores.max() < 5 and not caplog.messages
    bounded(with_y(visits, 1e6))
    assert "sets the range of its output for 'y'" in caplog.text


def test_the_scale_is_found_beyond_a_sample_of_zeros_and_a_change_is_named(monkeypatch, caplog):
    monkeypatch.setattr(sample, "MAX_ROWS", 100)
    x = np.append(np.zeros(100), np.random.default_rng(0).standard_normal(3000))
    table = pa.table({"y": 1e6 * x, "x": x})
    data = et.Dataset(table, NUMBER, 32, dense="x")
    model = et.models.LR(data.schema)
    model.fit(data, epochs=3, verbose=False)
    assert error(model, table) < 0.1 and not caplog.messages
    model.fit({"y": x, "x": x}, verbose=False)
    assert "'y' is on another scale" in caplog.text
