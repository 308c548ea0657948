"""All options of a training job, gathered from their owners, and their values."""

import dataclasses
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Any, TypeAlias

from ..._base.arguments import PathLike
from ..._base.options import (
    Commas,
    Option,
    Path,
    Real,
    Switch,
    Text,
    Values,
    Whole,
    arguments,
    declared,
    flag,
)
from ..._data.formats.file_list import is_file_list
from ..._data.formats.options import Sources, TextOptions
from ..._data.formats.packed import layout_file
from ..._data.reading.dataset import Dataset
from ..._data.schema.selection import terms
from ..._dist.parallel import MOST_PROCESSES
from ..._model.checkpoints import is_saved, manifest
from ..._model.fit.plan import Plan
from ..._model.fit.recipe import Recipe
from ..._tables.device import Device
from ...features import Label
from ..resources import Resources
from .job_file import read_job_file
from .named_model import MODEL_OPTIONS, RECOMMENDERS

Config: TypeAlias = Annotated[
    PathLike | None, Path("a job.toml of flags and features", "FILE", section="columns")
]


class _Names(Commas):
    def parse(self, text: str) -> list[str]:
        return self.check("", text)

    def check(self, name: str, value: Any) -> list[str]:
        return [part.strip() for term in terms(value) for part in term.split(",") if part.strip()]


@dataclasses.dataclass(repr=False, eq=False)
class Setup:
    """The options that are the job's own, and no part of a dataset, a model or a `fit`."""

    data: Sources = None
    out: Annotated[PathLike | None, Path("where to save the model", "DIR")] = None
    processes: Annotated[
        int | None, Whole("shard the tables over so many processes, by MPI", most=MOST_PROCESSES)
    ] = None
    eval: Annotated[
        object, Path("files to evaluate on", "DATA", section="evaluation", many=True)
    ] = None
    holdout_from: Annotated[
        str | None, Option("evaluate on the rows from this time on", "COL=TIME")
    ] = None
    init_from: Annotated[
        PathLike | None,
        Path(
            "train on from a saved model, changed as other flags say",
            "MODEL",
            section="checkpoints",
        ),
    ] = None
    freeze: Annotated[
        Sequence[str] | None,
        _Names("tables of the --init-from model to keep as they are", "TABLES"),
    ] = None
    time_format: Annotated[
        str | None,
        Text("how --time is written, for two_tower and sasrec", "FORMAT", section="columns"),
    ] = None


@dataclasses.dataclass(repr=False, eq=False)
class Following:
    """The options that keep a model fresh."""

    follow: Annotated[
        bool, Switch("train on each file as it lands, until stopped", section="following")
    ] = False
    publish: Annotated[PathLike | None, Path("keep exports and deltas there, for serve", "DIR")] = (
        None
    )
    publish_every: Annotated[float, Real("the least time between revisions", "SECONDS")] = 10.0


OWNERS = (
    *(Setup, Dataset, Label, TextOptions, Dataset.split, Recipe, Plan),
    *(Resources, Device, Following),
)
JOB_OPTIONS = MODEL_OPTIONS | declared(*OWNERS)
COLUMN_OPTIONS = {
    name: each for name, each in JOB_OPTIONS.items() if each.section in ("columns", "reading")
}
# No other command follows, publishes, or trains a model that recommends.
_TRAIN_ONLY = {*declared(Following), "time_format", "negatives", "temperature"}


def without_train_only(options: Mapping[str, Option]) -> dict[str, Option]:
    return {name: each for name, each in options.items() if name not in _TRAIN_ONLY}


def with_config(
    given: Values, config: PathLike | None, wanted: Collection[str] = JOB_OPTIONS
) -> dict[str, Any]:
    """The file's values of the `wanted` options fill in for those that are not given."""
    found = {} if config is None else read_job_file(os.fspath(config), JOB_OPTIONS)
    kept = {name: value for name, value in found.items() if name in wanted}
    return kept | {name: value for name, value in given.items() if value is not None}


def job_values(command: str, given: Values, needed: Sequence[str] = ()) -> dict[str, Any]:
    """With those of the file in `config`. A job needs data, a label and the `needed` options."""
    # Another command may read the file of a job that follows.
    wanted = JOB_OPTIONS if command == "train" else without_train_only(JOB_OPTIONS)
    values = with_config({**given, "config": None}, given.get("config"), wanted)
    labelled = values.get("label") or any(
        isinstance(each, Label) for each in _listed(values.get("features"))
    )
    # A data set with a file list or a layout names its own label.
    paths = [each for each in _listed(values.get("data")) if isinstance(each, str | os.PathLike)]
    labelled = labelled or any(is_file_list(each) or layout_file(each) for each in paths)
    has = {"DATA": "data" in values, "--label": labelled}
    if recommends(values):
        has = {"DATA": has["DATA"], "--user": values.get("user"), "--item": values.get("item")}
    elif "time_format" in values:
        raise ValueError("--time-format is for two_tower and sasrec; declare Hour with a format")
    elif not has["--label"] and "user" in values:
        has["--label (or --model sasrec)"] = has.pop("--label")
    has |= {flag(name): values.get(name) for name in needed}
    if absent := [name for name, value in has.items() if not value]:
        raise ValueError(f"{command} needs {' and '.join(absent)} (see embertide {command} --help)")
    return values


def recommends(values: Values) -> bool:
    """Whether the job trains such a model, new or saved."""
    if "model" in values or values.get("label") or "init_from" not in values:
        return values.get("model") in RECOMMENDERS
    return is_saved(folder := values["init_from"]) and (
        manifest(os.path.abspath(folder)).get("definition", {}).get("type") in RECOMMENDERS
    )


def with_labels(values: Values) -> dict[str, Any]:
    """The options of a `Label` move into each of the labels."""
    rule = arguments(Label, values)
    others = {name: value for name, value in values.items() if name not in rule}
    if not rule:
        return others
    if not values.get("label"):
        raise ValueError("--positive, --threshold and --task need --label")
    return others | {"label": [Label(each, **rule) for each in _listed(values["label"])]}


def _listed(value: object) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]
