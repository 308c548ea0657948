"""The shapes that a job.toml's values may have."""

import pytest

from embertide._cli.config import apply_config
from embertide._cli.job import job_flags
from embertide._cli.main import make_parser

OPTIONS = {name: v for name, v in job_flags().options.items() if name not in ("help", "config")}
LISTS = {"data", "eval", "label", "dense", "sparse", "ignore"}
LISTS |= {"hidden", "bottom", "attention", "towers", "history"}


@pytest.fixture
def read(tmp_path):
    def options_of(text, *flags):
        (path := tmp_path / "job.toml").write_text(text)
        options = make_parser().parse_args(["train", "--config", str(path), *flags])
        apply_config(options, job_flags())
        return options

    return options_of


@pytest.mark.parametrize("name", OPTIONS)
def test_a_value_of_the_wrong_shape_is_refused_by_its_name(read, name):
    wrong = ["{a = 1}", "[[1]]"]
    wrong += [] if name in LISTS or OPTIONS[name].many else ["[]", "['a', 'b']"]
    if OPTIONS[name].switch:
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
    assert (options.positive, options.ignore, options.lr) == ("True", [], 1.0)
    assert (options.hidden, options.bottom, options.towers) == ([], [4], [])
    assert options.history == {"a": "b", "c": "d"}
