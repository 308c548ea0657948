"""The benchmarks' figures, from a script's record to the manual."""

import ast
import importlib
import shutil
from pathlib import Path

import numpy as np
import pytest

BENCHMARKS = Path(__file__).resolve().parents[2] / "benchmarks"


@pytest.fixture
def report(monkeypatch, tmp_path):
    """With a copy of the figures."""
    monkeypatch.syspath_prepend(BENCHMARKS)
    module = importlib.import_module("report")
    copy = shutil.copy(module.figures.FILE, tmp_path)
    monkeypatch.setattr(module.figures, "FILE", Path(copy))
    return module


def test_the_pages_are_up_to_date(report):
    for path, text in report.pages(report.figures.read()).items():
        assert path.read_text() == text, f"run `make figures`, and edit the template of {path.name}"


def test_a_trial_run_records_nothing(report, monkeypatch):
    monkeypatch.delenv("RECORD_FIGURES", raising=False)
    before = report.figures.FILE.read_text()
    report.figures.record("pytorch", "mlp", ours=1.0)
    assert report.figures.FILE.read_text() == before


def test_a_recorded_row_reaches_every_page_with_its_machine(report, monkeypatch):
    monkeypatch.setenv("RECORD_FIGURES", "1")
    wanted = report.figures.read()
    report.figures.record("pytorch", "mlp", ours=np.float32(2), peer=24.6, ratio=12.3, rounds=7)
    machine = report.figures.machine()
    wanted["pytorch"]["mlp"] = {
        "ours": 2,
        "peer": 24.6,
        "ratio": 12.3,
        "rounds": 7,
        "machine": machine,
    }
    assert report.figures.read() == wanted
    pages = {path.name: text for path, text in report.pages(wanted).items()}
    letter = pages["benchmarks.md"].partition(f" | {machine} |")[0][-1]
    assert f"| `mlp` | 2.0 | 24.6 | 12.30 | 7 | {letter} |" in pages["benchmarks.md"]
    assert " 12.3 |" in pages["README.md"]
    assert ">12.3<" in pages["speed.svg"]


def test_a_later_version_is_refused(report):
    report.figures.FILE.write_text('{"version": 2, "tables": {}}')
    with pytest.raises(SystemExit, match="version 2"):
        report.figures.read()


def test_the_scripts_record_under_the_names_that_the_pages_read(report):
    """A wrong name would otherwise show only after the benchmarks' hours, as an empty cell."""
    recorded = {}
    for script in BENCHMARKS.glob("*.py"):
        for node in ast.walk(ast.parse(script.read_text())):
            match node:
                case ast.Call(ast.Name("record"), [ast.Constant(table), _], keywords):
                    recorded.setdefault(table, set()).update(each.arg for each in keywords)
    templates = "".join(path.read_text() for path in (BENCHMARKS / "templates").iterdir())
    tables = report.figures.read()
    assert len(recorded) > len(tables) / 2
    for table, names in recorded.items():
        assert {name for row in tables[table].values() for name in row} <= {*names, "machine"}, (
            table
        )
        for name in names:
            assert f"{{{name}" in templates or f".{name} " in templates, (table, name)
