"""The shapes that a job.toml's values may have."""

from types import SimpleNamespace

import pytest

from embertide._base.options import Switch
from embertide._cli.commands import COMMANDS
from embertide._cli.parsing import parse
from embertide._tools.training.options import JOB_OPTIONS, with_config

OPTIONS = {name: option for name, option in JOB_OPTIONS.items() if option.flag}
LISTS = {"freeze", "data", "eval", "label", "dense", "sparse", "ignore"}
LISTS |= {"hidden", "bottom", "attention", "towers", "history"}
LISTS |= {"cin", "second_hidden", "gate", "context", "second_context"}


@pytest.fixture
def read(tmp_path):
    def options_of(text, *flags):
        (path := tmp_path / "job.toml").write_text(text)
        return SimpleNamespace(**with_config(parse(COMMANDS, ["train", *flags]).values, path))

    return options_of


@pytest.mark.parametrize("name", OPTIONS)
def test_a_value_of_the_wrong_shape_is_refused_by_its_name(read, name):
    wrong = ["{a = 1}", "[[1]]"]
    wrong += [] if name in LISTS or OPTIONS[name].many else ["[]", "['a', 'b']"]
    if isinstance(OPTIONS[name], Switch):
        wrong += ["1", "'true'"]
    elif name != "positive":
        wrong += ["true", "[true]"]
    for value in wrong:
        with pytest.raises(ValueError, match=rf"job.toml: {name}\b"):
            read(f"{name} = {value}")


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("epochs = 2024-03-01", "epochs"),
        ("lr = 07:30:00", "lr"),
        ("memory = 2024-03-01", "memory"),
        ("hidden = [8, 1.5]", "hidden"),
        ("history = []", "history"),
        ("model = 3", "model"),
        ("tables = []", "tables"),
        ("features = 1", "features"),
        ("[tables.item]\nlr = true", "table 'item': lr"),
        ("[tables.item]\noptimizer = []", "table 'item': optimizer"),
    ],
)
def test_other_mistakes_are_named(read, text, named):
    with pytest.raises(ValueError, match=f"job.toml: {named}"):
        read(text)


def test_lists_and_single_values_become_what_the_flags_give(read, tmp_path):
    text = "data = 'a'\nlabel = ['x', 'y']\npositive = true\nignore = []\nhidden = []\nbottom = 4"
    options = read(f"{text}\nhistory = ['a:b', 'c:d']\ntowers = [3]\nlr = [1]", "--towers", "")
    assert (options.data, options.label) == ([str(tmp_path / "a")], ["x", "y"])
    assert (options.positive, options.lr) == ("True", 1.0)
    assert not hasattr(options, "ignore")
    assert (options.hidden, options.bottom, options.towers) == ([], [4], [])
    assert options.history == {"a": "b", "c": "d"}
