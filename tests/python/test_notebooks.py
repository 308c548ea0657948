"""What a notebook shows: reprs, help and progress."""

import copy
import inspect
import json
import pickle
import pprint
import pydoc
import re
import tomllib
import xmlrpc.client
from pathlib import Path

import jedi
import nbformat
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tomli_w
import yaml
from nbclient import NotebookClient

import embertide as et
from embertide._base.signatures import PassedOn
from interface import flags_of
from keywords import KEYWORDS, keywords

ROOT = Path(__file__).resolve().parents[2]
FINDINGS = """
import json
gain = comparison["difference"]["auc"]["low"]
print(json.dumps([list(explanation["importance"]), gain, list(comparison["segments"])]))
"""
SLOW_FIT = """
import time
slowly = {"log_every": 20, "callbacks": [lambda _: time.sleep(0.1)]}
model.fit(data, **slowly)
model.fit(data, max_steps=80, verbose=False, **slowly);
"""


class Watching(NotebookClient):
    """Keeps the outputs that are later overwritten."""

    def process_message(self, msg, cell, cell_index):
        if msg["msg_type"].endswith("display_data"):
            cell.metadata.setdefault("shown", []).append(msg["content"]["data"]["text/html"])
        return super().process_message(msg, cell, cell_index)


def test_the_example_runs_in_jupyter_with_tables_and_progress(tmp_path):
    notebook = nbformat.read(ROOT / "examples" / "tour.ipynb", 4)
    notebook.cells += map(nbformat.v4.new_code_cell, [FINDINGS, SLOW_FIT])
    Watching(notebook, startup_timeout=300).execute(cwd=tmp_path)
    *cells, findings, slow = (each for each in notebook.cells if each.cell_type == "code")
    assert all("<table" in each.outputs[-1].data["text/html"] for each in cells[:-1])
    columns, gain, segments = json.loads(findings.outputs[0].text)
    assert (columns[0], columns[-1], segments) == ("item", "weather", ["phone", "desktop"])
    assert gain > 0
    *bars, last = slow.metadata.shown
    rows = [int(re.search(r'value="(\d+)" max="50000".* loss 0\.', each)[1]) for each in bars]
    assert len(rows) > 1
    assert rows == sorted(set(rows))
    assert last == ""
    assert [each.output_type for each in slow.outputs].count("display_data") == 1


def public_callables():
    for module in (et, et.models, et.features):
        for found in (getattr(module, name) for name in module.__all__):
            if inspect.isclass(found):
                methods = inspect.getmembers(found, callable)
                yield from (each for name, each in methods if not name.startswith("_"))
            if callable(found):
                yield found


def test_no_signature_has_bare_options():
    bare = [
        each.__qualname__
        for each in public_callables()
        if any(p.kind is p.VAR_KEYWORD for p in inspect.signature(each).parameters.values())
    ]
    assert bare == ["Graph.output"]  # whose names are the user's own


def test_help_has_each_flag_with_its_meaning_and_default():
    flags = {each[2:].replace("-", "_") for each in flags_of("train") if each.startswith("--")}
    names = {each for each in flags if not each.startswith("no_")} - {"help", "json"}
    assert names <= inspect.signature(et.train).parameters.keys()
    assert "accumulate: batches in a step (default: 1)" in pydoc.render_doc(et.Model.fit)


def test_a_models_signature_has_its_true_defaults(visits):
    schema = et.Dataset(visits, "click").schema
    shown = inspect.signature(et.models.MLP).parameters.values()
    defaults = {each.name: each.default for each in shown if isinstance(each, PassedOn)}
    assert defaults.keys() > {"dropout", "memory", "seed", "table_optimizer"}
    models = [et.models.MLP(schema, hidden=[4], **each) for each in ({}, defaults)]
    for each in models:
        each.fit(visits, max_steps=3, verbose=False)
    assert models[0].predict(visits).tolist() == models[1].predict(visits).tolist()


def test_the_options_for_editors_are_current():
    assert KEYWORDS.read_text() == keywords(), "run tests/python/interface.py"
    scoring = et.evaluate, et.explain, et.predict
    for function in (et.train, et.revise, et.profile, et.inspect, et.Model.fit, *scoring):
        every = inspect.signature(function).parameters.values()
        written = [*inspect.signature(inspect.unwrap(function)).parameters.values()][-1]
        names = written.annotation.__args__[0].__annotations__
        assert {each.name for each in every if isinstance(each, PassedOn)} <= names.keys()


def test_a_notebook_completes_options():
    completed = jedi.Interpreter("train(warmu", [{"train": et.train}]).complete()
    assert [each.name for each in completed] == ["warmup_steps="]


def test_reprs(tmp_path):
    table = pa.table({"y": [0, 1] * 600, "user": ["a", "b", "c"] * 400, "x": [0.5, 2.25] * 600})
    data = et.Dataset(table, "y", 100)
    assert repr(data) == (
        "<Dataset: the table in memory, 1,200 rows, 3 columns, label 'y', batches of 100>"
    )
    assert "the held-out rows of the table in memory, 3 columns" in repr(data.split(0.5)[1])
    for name in "ab":
        pq.write_table(table, tmp_path / f"{name}.parquet")
    assert "a.parquet and 1 more file, 3 columns, batches" in repr(et.Dataset(tmp_path))
    schema = et.Dataset(table, "y", features=[et.features.Number("x")], sparse="user").schema
    model = et.models.MLP(schema, hidden=[4])
    model.fit(data, epochs=1, verbose=False)
    about = "mlp for 'y' from 1 dense and 1 sparse feature, after 12 steps"
    assert repr(model) == f"<MLP: {about}, with 3 keys>"
    assert repr(model.store) == "<Store: tables 'user', after 12 steps>"
    model.export(tmp_path / "export")
    assert repr(et.Predictor(tmp_path / "export")) == f"<Predictor: {about}>"


def test_showing_a_stream_takes_nothing_from_it():
    taken = []
    data = et.Dataset((taken.append(i) or {"y": [0, 1], "id": ["a", "b"]} for i in range(9)), "y")
    before = len(taken)
    assert "the stream, 2 columns" in repr(data)
    assert ">label<" in data._repr_html_()
    assert len(taken) == before


@pytest.mark.parametrize("name", ["<img src=x onerror=a()>", "\x1b[2J<img>"])
def test_users_text_stays_text_and_results_stay_dicts(name, tmp_path):
    table = pa.table({f"{name}y": [0, 1] * 50, name: ["a", "b"] * 50})
    pq.write_table(table, path := tmp_path / f"{name}.parquet")
    data = et.Dataset(path, et.features.Label(f"{name}y"))
    shown = [data._repr_html_()]
    model = et.models.MLP(data.schema, hidden=[4])
    results = [model.fit(data, eval=data, verbose=False), model.export(out := tmp_path / name)]
    results += [et.inspect(path), et.inspect(out), model.evaluate(data)]
    things = [data, data.schema, model, et.Predictor(out), *results]
    for each in shown + [each._repr_html_() for each in things]:
        assert "<table>" in each
        assert not re.search("<img|\x1b", each)
    assert "&lt;img" in model._repr_html_()
    assert not any("\x1b" in repr(each) for each in things)
    for each in results:
        assert type(pickle.loads(pickle.dumps(each))) is dict
        assert json.loads(json.dumps(each)).keys() == each.keys()


def through_toml(value):
    return tomllib.loads(tomli_w.dumps(value))


def through_xmlrpc(value):
    return xmlrpc.client.loads(xmlrpc.client.dumps((value,)))[0][0]


def test_what_takes_a_dict_takes_a_result(visits, tmp_path):
    options = {"label": "click", "hidden": [4], "epochs": 1, "holdout": 0.2, "verbose": False}
    results = [et.train(visits, tmp_path, **options), et.evaluate(tmp_path, visits, verbose=False)]
    results.append(et.explain(tmp_path, visits[:200], verbose=False))
    for result in results:
        assert "<table>" in result._repr_html_()
        plain = dict(result)
        assert repr(result) == repr(plain)
        for write in (yaml.safe_dump, yaml.dump, json.dumps, pprint.pformat):
            assert write([result]) == write([plain])
        for through in (copy.copy, copy.deepcopy, through_toml, through_xmlrpc):
            assert through(result) == plain
        assert b"embertide" not in pickle.dumps(result)
