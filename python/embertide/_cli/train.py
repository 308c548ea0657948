"""`embertide train`."""

import argparse
import os
from typing import Any

from .. import _core
from .._base.face import inner
from .._base.progress import say
from .._dist.group import by_leader, current
from .._model.checkpoints import CheckpointFolder
from .._model.fit.training import NO_LIMIT, Plan
from .._model.model import read_saved_model
from .._model.scoring import METRICS
from .job import add_job_flags, begin, open_job
from .parsing import Commands, add_command
from .recipe import recipe_of
from .report import report


def register(commands: Commands) -> None:
    add_job_flags(add_command(commands, "train", "Train a model and save it.", run))


def _check_out(folder: str, log_dir: str | None) -> None:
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


def run(options: argparse.Namespace) -> None:
    begin(options, "train", needed=["out"])
    job = current()
    by_leader(job, lambda: _check_out(options.out, options.log_dir))
    with CheckpointFolder(options.out, job) as folder:
        result = _train(options, folder)
        folder.clear()
    if job and job.rank > 0:
        return
    say(f"saved the model to {options.out}")
    shown = ["rows", "keys", "samples_per_second", "hit_rate", "disk_wait_seconds"]
    if result["hit_rate"] < 1:
        shown.insert(-1, "fetched_ahead_rate")
    report(
        result,
        options.json,
        [*shown, "skipped_rows", "damaged_files", "best_step", *METRICS, "labels"],
    )


def _train(options: argparse.Namespace, folder: CheckpointFolder) -> dict[str, Any]:
    plan = Plan(
        options.epochs,
        options.max_steps or NO_LIMIT,
        recipe_of(options),
        folder,
        options.checkpoint_every or NO_LIMIT,
        best_folder=os.path.abspath(options.out) if options.patience else None,
        log_dir=options.log_dir,
        log_every=options.log_every,
        verbose=True,
    )
    model, data, holdout = open_job(options, plan, options.spill_dir or options.out)
    result = inner(model).fit(data, holdout, plan)
    if result.get("best_step", result["steps"]) == result["steps"]:
        model.save(options.out)
    else:
        result["keys"] = sum(
            each["keys"] for each in read_saved_model(options.out)["store"]["tables"]
        )
    return result
