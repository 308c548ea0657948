"""A program loads only the parts that it uses."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import embertide as et

HEAVY = {
    *("numpy", "numpy.ma", "pandas", "rich", "cloudpickle", "importlib.metadata"),
    *("pyarrow", "pyarrow.compute", "pyarrow.csv", "pyarrow.fs", "pyarrow.parquet"),
    *("embertide._core", "embertide._serve", "embertide._tools.profile"),
}


def loaded(*arguments, folder=None):
    command = [sys.executable, "-v", *arguments]
    said = subprocess.run(command, capture_output=True, text=True, check=True, cwd=folder).stderr
    return {name for name in HEAVY if f"\nimport {name!r} " in said}


def test_the_package_alone_loads_nothing_heavy():
    assert loaded("-c", "import embertide; dir(embertide)") == set()


def test_the_help_loads_only_the_engine():
    assert loaded("-m", "embertide", "--help") == {"embertide._core"}


def test_training_on_text_loads_only_the_cores_of_numpy_and_pyarrow(tmp_path):
    rows = (f"{i % 2},u{i % 11},{i % 7}\n" for i in range(300))
    (tmp_path / "a.csv").write_text("click,user,visits\n" + "".join(rows))
    train = "-m embertide train a.csv --label click --model lr --out model"
    needed = loaded("-c", "import numpy, pyarrow") | {"embertide._core"}
    assert loaded(*train.split(), folder=tmp_path) == needed


def test_every_public_name_is_the_one_that_type_checkers_see():
    nodes = ast.walk(ast.parse(Path(et.__file__).read_text()))
    block = next(node for node in nodes if isinstance(node, ast.If)).body
    seen, starred = {"__package__": "embertide"}, {}
    exec(compile(ast.Module(block, []), "block", "exec"), seen)
    exec("from embertide import *", starred)
    assert [starred[name] for name in et.__all__] == [seen[name] for name in et.__all__]
    assert {*et.__all__, "__version__"} <= set(dir(et))


def test_an_unknown_name_is_refused():
    with pytest.raises(AttributeError, match="'embertide' has no attribute 'Datset'"):
        _ = et.Datset
