"""`train`: a whole job, from its options to a saved model."""

import contextlib
import functools
import os
from collections.abc import Callable
from typing import Any, Unpack

from ... import _core
from ..._base.arguments import PathLike
from ..._base.face import inner
from ..._base.keywords import TrainOptions
from ..._base.options import Values, arguments, checked
from ..._base.progress import say
from ..._base.results import Result
from ..._data.formats.options import TextOptions
from ..._data.reading.dataset import Dataset, for_one_call
from ..._dist.group import by_leader, current
from ..._dist.parallel import parallel
from ..._model.checkpoints import CheckpointFolder
from ..._model.fit.plan import AUTO, Plan
from ..._model.fit.recipe import Recipe
from ..._model.fit.search import one_epoch_reason
from ..._model.model import Model, read_saved_model
from ..resources import Resources
from .automatic import default_bins, default_epochs
from .head_start import read_ahead
from .options import JOB_OPTIONS, Config, Following, job_values, recommends, with_labels
from .start import Start, with_lost_columns

_Work = Callable[..., dict[str, Any]]


@checked(JOB_OPTIONS)
def train(
    data: object = None,
    out: PathLike | None = None,
    *,
    config: Config = None,
    verbose: bool = True,
    **options: Unpack[TrainOptions],
) -> dict[str, Any]:
    """Trains a model and saves it in `out`, as `embertide train` does. Returns what `fit` does.

    `data` and `eval` are what a `Dataset` is made from. The options are the keys of a job.toml,
    and win over those in the file `config`. `memory` caps the whole process. With `follow` it goes
    on until `max_steps` or a signal.
    """
    values = job_values("train", {**options, "data": data, "out": out, "config": config}, ["out"])
    if values.get("follow") and (values.get("processes", 1) > 1 or current()):
        raise ValueError("--follow runs in one process; leave out --processes")
    if values.get("follow") and recommends(values):
        raise ValueError("--follow does not apply to a model that recommends; use --init-from")
    return Result(in_processes(_train, values)(values, verbose))


def in_processes(work: _Work, values: Values) -> _Work:
    return parallel(values["processes"])(work) if values.get("processes", 1) > 1 else work


def _train(values: Values, verbose: bool) -> dict[str, Any]:
    out, group, plan = os.fspath(values["out"]), current(), plan_of(values)
    by_leader(group, lambda: _check_out(out, plan.log_dir))
    with CheckpointFolder(out, group) as folder, _publisher(values) as publisher:
        plan.checkpoints, plan.verbose = folder, verbose
        plan.best_folder = os.path.abspath(out) if plan.recipe.patience else None
        values = {**values, "spill_dir": values.get("spill_dir") or out}
        if values.get("follow"):
            from ..following.run import follow

            values = {"publish_every": Following.publish_every, **values}
            return follow(values, plan, publisher, open_job, _datasets)
        result = _fit(values, plan, out)
        folder.clear()
        if "publish" in values:
            by_leader(group, lambda: publisher.publish_saved().path)
    if verbose:
        say(f"saved the model to {out}")
    return result


def _publisher(values: Values) -> contextlib.AbstractContextManager[Any]:
    if "publish_every" in values and not ("publish" in values and values.get("follow")):
        raise ValueError("--publish-every needs --publish and --follow")
    if "publish" not in values:
        return contextlib.nullcontext()
    from ..following.publisher import Publisher

    publisher = Publisher(values["publish"], values["out"], capped="memory" in values)
    return contextlib.nullcontext() if (group := current()) and group.rank else publisher


def _check_out(folder: str, log_dir: PathLike | None) -> None:
    """Finds now what would otherwise fail after the training."""
    _core.check_replaceable(folder, "model")
    inside = os.path.relpath(os.path.realpath(log_dir or "/"), os.path.realpath(folder))
    if log_dir and inside.split(os.sep)[0] not in ("..", "logs"):
        raise ValueError(f"within --out, --log-dir must be {os.path.join(folder, 'logs')}")
    existing = os.path.abspath(folder)
    while not os.path.exists(existing):
        existing = os.path.dirname(existing)
    if not os.access(existing, os.W_OK | os.X_OK):
        raise PermissionError(f"cannot save to {folder}: {existing} is not writable")


def _fit(values: Values, plan: Plan, out: str) -> dict[str, Any]:
    """The model ends with this call, so its spill folder is gone before `out` is unlocked."""
    if recommends(values):
        from .events_job import fit_events

        return fit_events(values, plan, out)
    reason = default_epochs(values, plan)
    with contextlib.ExitStack() as reading:
        model, data, holdout = open_job(values, plan, plan.verbose, reading)
        if plan.resume and "epochs" not in values:
            plan.epochs = AUTO  # which are the saved run's
        elif reason and plan.verbose:
            say(f"one epoch, {reason}")
        result = inner(model).fit(data, holdout, plan)
    if result.get("best_step", result["steps"]) == result["steps"]:
        model.save(out)
    else:
        result["keys"] = sum(each["keys"] for each in read_saved_model(out)["store"]["tables"])
    return result


def plan_of(values: Values) -> Plan:
    return Plan(**arguments(Plan, values), recipe=Recipe(**arguments(Recipe, values)))


def open_job(
    values: Values, plan: Plan, verbose: bool, reading: contextlib.ExitStack | None = None
) -> tuple[Model, Dataset, Dataset | None]:
    """The model, its data, and the data to evaluate on. The plan's `reading` may begin at once."""
    if recommends(values):
        raise ValueError("this command does not take a model that recommends")
    resources = Resources.of(values)
    data, holdout = _datasets(values, plan)
    start = Start(values, data, plan, verbose)
    if reading and start.folder is None:
        read_ahead(values, plan, data, reading)
    resources.sort_events(data, start.schema, start.folder)
    seed = values.get("seed", JOB_OPTIONS["seed"].default)
    plan.rival = start.rival(seed)
    make = functools.partial(start.open, seed)
    metrics = bool(holdout) or (plan.epochs == AUTO and not one_epoch_reason(data))
    follows = bool(values.get("follow"))
    model = resources.open(
        make, start.schema, data, shuffled=True, metrics=metrics, follows=follows
    )
    if holdout:
        inner(holdout).frugal = inner(data).frugal
    if verbose:
        say(str(model.schema))
    return model, data, holdout


def _datasets(values: Values, plan: Plan | None = None) -> tuple[Dataset, Dataset | None]:
    values = with_labels(with_lost_columns(values))
    text = arguments(TextOptions, values)
    data = for_one_call(Dataset(values["data"], **arguments(Dataset, values), **text))
    if plan:
        default_bins(values, plan, data)
    if len(values.keys() & {"eval", "holdout", "holdout_from"}) > 1:
        raise ValueError("give only one of --eval, --holdout and --holdout-from")
    if "eval" in values:
        alike = {name: values[name] for name in values.keys() & {"batch_size", "skip_bad_rows"}}
        return data, for_one_call(Dataset(values["eval"], **alike, **text))
    if "holdout_from" in values:
        column, _, time = str(values["holdout_from"]).rpartition("=")
        if not column:
            raise ValueError("--holdout-from takes a column and a time, such as ts=2024-03-01")
        return data.split(column=column, at=time)
    return data.split(values["holdout"]) if "holdout" in values else (data, None)
