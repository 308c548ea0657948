"""Flags, job.toml keys and Python's arguments come from one declaration, and agree."""

import inspect
import json
from typing import Annotated

import numpy as np
import pandas as pd
import pytest

import embertide as et
from embertide._base.face import inner
from embertide._base.options import Choice, Real, Switch, Whole, Wholes, checked, declared, flag
from embertide._cli.commands import COMMANDS
from embertide._cli.parsing import Command, parse
from embertide._data.formats.options import TextOptions
from embertide._model.fit.plan import Plan
from embertide._tools.training import run
from embertide._tools.training.job_file import read_job_file
from embertide._tools.training.named_model import MODEL_OPTIONS
from embertide._tools.training.options import JOB_OPTIONS, OWNERS
from helpers import run_json
from interface import flags_of

FLAGGED = {name: option for name, option in JOB_OPTIONS.items() if option.flag}
NUMBERS = {name: each for name, each in FLAGGED.items() if isinstance(each, Whole | Real)}
SAMPLES = {"model": "mlp", "memory": "2GB", "device_memory": "1MiB"}


@pytest.fixture
def ways(tmp_path, monkeypatch):
    """Three functions, each of which gives an option its own way, and returns what the job gets."""
    monkeypatch.setattr(run, "job_values", lambda _, given, needed: given)
    monkeypatch.setattr(run, "in_processes", lambda *_: lambda values, verbose: values)

    def by_flag(name, value):
        text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
        words = [] if FLAGGED[name].positional else [flag(name)]
        words += [] if value is True else [text]
        return parse(COMMANDS, ["train", *words]).values[name]

    def by_key(name, value):
        (path := tmp_path / "job.toml").write_text(f"{name} = {json.dumps(value)}")
        return read_job_file(str(path), JOB_OPTIONS)[name]

    return by_flag, by_key, lambda name, value: et.train(**{name: value})[name]


def sample(name, option):
    if isinstance(option, Switch):
        return True
    if isinstance(option, Choice):
        return option.choices[-1]
    if name in NUMBERS:
        return [3, 2] if isinstance(option, Wholes) else 2 if isinstance(option, Whole) else 0.5
    return ["/a"] if option.many else SAMPLES.get(name, "/a")


@pytest.mark.parametrize("name", sorted(FLAGGED.keys() - {"history"}))
def test_a_flag_a_key_and_an_argument_give_the_same_value(ways, name):
    first, *others = (way(name, sample(name, FLAGGED[name])) for way in ways)
    assert others == [first, first]


@pytest.mark.parametrize("name", NUMBERS)
def test_all_three_refuse_what_is_out_of_range(ways, name, capsys):
    option = NUMBERS[name]
    wrong = option.most + 1 if isinstance(option, Whole) else option.below
    wrong = [wrong] if isinstance(option, Wholes) else wrong
    with pytest.raises(SystemExit):
        ways[0](name, wrong)
    assert f"{flag(name)}: it must be at" in capsys.readouterr().err
    for way in ways[1:]:
        with pytest.raises(ValueError, match=f"{name}(: it)? must be at"):
            way(name, wrong)


def test_no_two_owners_declare_one_name():
    names = [*MODEL_OPTIONS, *(name for owner in OWNERS for name in declared(owner))]
    assert sorted(names) == sorted(JOB_OPTIONS)


def test_train_has_no_flag_but_its_keys():
    flags = {each.replace("--no-", "--") for each in flags_of("train")}
    assert flags - {"-h", "--help", "--json", "--config"} == set(map(flag, FLAGGED)) - {"--data"}
    with pytest.raises(TypeError, match="train takes no argument 'epoch'"):
        et.train(epoch=2)


@pytest.mark.parametrize(
    ("owner", "function"),
    [(Plan, et.Model.fit), (TextOptions, et.Dataset), (TextOptions, et.convert)],
)
def test_a_signature_that_passes_options_on_has_them_all_with_their_defaults(owner, function):
    parameters = inspect.signature(function).parameters
    for name, option in declared(owner).items():
        assert parameters[name].default == option.default


def test_one_line_gives_a_flag_its_help_a_key_and_a_check(tmp_path, capsys):
    @checked()
    def knit(needle_size: Annotated[int, Whole("in millimetres", most=9)] = 4):
        return needle_size

    commands = {"knit": Command("", lambda: declared(knit), print)}
    assert parse(commands, ["knit", "--needle-size", "7"]).values == {"needle_size": 7}
    with pytest.raises(SystemExit):
        parse(commands, ["knit", "--help"])
    assert "--needle-size N  in millimetres (default: 4)" in capsys.readouterr().out
    (tmp_path / "job.toml").write_text("needle-size = 7")
    assert read_job_file(str(tmp_path / "job.toml"), declared(knit)) == {"needle_size": 7}
    assert (knit(), type(knit(np.int8(7)))) == (4, int)
    with pytest.raises(ValueError, match="needle_size must be at most 9, not 10"):
        knit(10)


def test_python_trains_resumes_and_scores_as_the_commands_do(clicks, tmp_path, capsys):
    (job := tmp_path / "job.toml").write_text("label = 'click'\nhidden = [8]\nthreads = 1\ndim = 2")
    data, test, ours, theirs = clicks / "train", clicks / "test", tmp_path / "a", tmp_path / "b"
    run_json("train", data, "--config", job, "--dim", 4, "--out", theirs, "--lr", 0.01)
    options = {"config": job, "dim": 4, "hidden": (8,), "lr": 0.01, "verbose": False}
    assert et.train(data, ours, max_steps=3, **options)["steps"] == 3
    assert et.train(data, ours, resume=True, **options)["steps"] == 25
    assert et.evaluate(ours, test, threads=1) == run_json("evaluate", theirs, test, "--threads", 1)
    out = tmp_path / "scores.parquet"
    assert et.predict(ours, test, out, keep="id_0") == {"rows": 2000, "out": str(out)}
    written = pd.read_parquet(out)
    assert list(written) == ["id_0", "score"]
    np.testing.assert_allclose(written["score"], et.load(theirs).predict(test), 1e-6)
    assert et.inspect(data, config=job)["columns"][0]["role"] == "label"
    assert capsys.readouterr().err == ""


def test_python_trains_and_profiles_a_table_in_memory(tmp_path):
    ids = np.arange(2048) % 16
    table = pd.DataFrame({"y": np.where(ids % 2, "yes", "no"), "id": ids})
    job = {"data": table, "label": "y", "positive": "yes", "model": "lr", "verbose": False}
    assert et.train(out=tmp_path / "model", eval=table, **job)["auc"] == 1
    profile = et.profile(seconds=0, **job)
    assert "projection" in profile.result
    assert profile.result["bottleneck"] in str(profile)


def test_python_is_told_what_it_cannot_give(clicks, tmp_path):
    job = {"data": clicks / "train", "out": tmp_path / "model", "label": "click"}
    for wrong, message in [
        ({"data": et.Dataset(clicks / "train")}, "not a Dataset"),
        ({"model": et.models.DCN}, "nor one of lr"),
        ({"holdout_from": 3}, "a column and a time"),
        ({"label": None}, "train needs --label"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            et.train(**job | wrong)


def test_python_trains_on_several_processes(clicks, tmp_path):
    pytest.importorskip("mpi4py")
    et.train(clicks / "train", tmp_path / "model", label="click", model="lr", processes=2)
    assert json.loads(inner(et.load(tmp_path / "model")).core.progress())["processes"] == 2
