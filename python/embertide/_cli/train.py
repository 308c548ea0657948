"""`embertide train`."""

import argparse
import os
from typing import Any

from .. import _core
from .._checkpoints import CheckpointFolder
from .._data.dataset import DEFAULT_BATCH_SIZE, MAX_ROWS, MAX_STREAMS, Dataset
from .._data.file_list import is_file_list
from .._dist.group import by_leader, current
from .._dist.parallel import MOST_PROCESSES
from .._fit.scoring import METRICS
from .._fit.training import NO_LIMIT, Plan
from .._model import read_saved_model
from .._progress import say
from ..features import Label
from .config import apply_config
from .data import add_column_flags, add_reading_flags, column_options, reading_options
from .device import add_device_flags
from .memory import add_memory_flags, process_budget, reserve_for_network, use_system_allocator
from .model import add_model_flags
from .parsing import Commands, Parser, add_command, add_threads, count, number
from .processes import start_or_join
from .recipe import add_recipe_flags, held_out, recipe_of
from .report import report
from .start import Start

DEFAULTS = {
    "batch_size": DEFAULT_BATCH_SIZE,
    "epochs": 1,
    "seed": 0,
    "negative_rate": 1.0,
    "log_every": 100,
}


def register(commands: Commands) -> None:
    _add_flags(add_command(commands, "train", "Train a model and save it.", run))


def job_flags() -> Parser:
    """All that a job.toml may set."""
    parser = Parser()
    _add_flags(parser)
    return parser


def _add_flags(parser: Parser) -> None:
    """Each defaults to None, which a job.toml may fill in."""
    parser.add_argument("data", nargs="*", metavar="DATA", help="files, folders, globs or URIs")
    parser.add_argument("--out", metavar="DIR", help="where to save the model")
    add_threads(parser)
    parser.add_argument(
        "--processes", type=count(1, MOST_PROCESSES), metavar="N", help="shard the tables, by MPI"
    )
    add_column_flags(parser)
    add_reading_flags(parser)
    add_model_flags(parser)
    _add_training_flags(parser)
    add_recipe_flags(parser)
    _add_checkpoint_flags(parser)
    add_memory_flags(parser)
    add_device_flags(parser)


def _add_training_flags(parser: Parser) -> None:
    add = parser.add_argument_group("training").add_argument
    add(
        "--batch-size",
        type=count(1, MAX_ROWS),
        metavar="N",
        help=f"default: {DEFAULT_BATCH_SIZE}",
    )
    add("--epochs", type=count(), metavar="N", help="default: 1")
    add("--max-steps", type=count(), metavar="N", help="stop after this many steps")
    add("--seed", type=count(0, 2**64 - 1), metavar="N", help="default: 0")
    add("--shuffle", action=argparse.BooleanOptionalAction, help="or train in the files' order")
    add("--shuffle-window", type=count(1, MAX_ROWS), metavar="ROWS", help="rows shuffled together")
    add("--streams", type=count(1, MAX_STREAMS), metavar="N", help="files read side by side")
    add("--drop-remainder", action="store_true", default=None, help="leave out a last, short batch")
    add(
        "--negative-rate", type=number(1e-9), metavar="P", help="the share of negative rows to keep"
    )
    add("--cache", action="store_true", default=None, help="keep decoded data in memory")


def _add_checkpoint_flags(parser: Parser) -> None:
    add = parser.add_argument_group("checkpoints", "SIGTERM and Ctrl-C write one too.").add_argument
    add("--checkpoint-every", type=count(), metavar="STEPS", help="save under DIR/checkpoints")
    add(
        "--resume",
        action="store_true",
        default=None,
        help="go on from the last checkpoint, if there is one",
    )
    add("--init-from", metavar="MODEL", help="train on from a saved model, with its settings")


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


def _complete(options: argparse.Namespace) -> None:
    apply_config(options, job_flags())
    for name, value in DEFAULTS.items():
        if getattr(options, name) is None:
            setattr(options, name, value)
    labels = options.label or any(isinstance(each, Label) for each in options.features)
    # A data set with a file list names its own label.
    labels = labels or any(map(is_file_list, options.data or ()))
    needed = {"DATA": options.data, "--label": labels, "--out": options.out}
    if absent := [name for name, value in needed.items() if not value]:
        raise ValueError(f"train needs {' and '.join(absent)} (see embertide train --help)")


def run(options: argparse.Namespace) -> None:
    _complete(options)
    start_or_join(options.processes, options.arguments)
    job = current()
    use_system_allocator(options.memory)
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
    data = Dataset(
        options.data,
        batch_size=options.batch_size,
        negative_rate=options.negative_rate,
        shuffle=options.shuffle is not False,
        shuffle_window=options.shuffle_window,
        streams=options.streams or 1,
        seed=options.seed,
        drop_remainder=options.drop_remainder,
        cache=bool(options.cache),
        **column_options(options),
        **reading_options(options),
    )
    data, holdout = held_out(options, data)
    if options.eval:
        holdout = Dataset(options.eval, batch_size=options.batch_size, **reading_options(options))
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
    start = Start(options, data, plan)
    budget = process_budget(
        options.memory, start.schema, data, shuffled=True, metrics=bool(holdout)
    )
    if holdout:
        holdout._frugal = data._frugal
    model = start.open(budget, options.spill_dir or options.out)
    reserve_for_network(model, budget, options.batch_size)
    say(str(model.schema))
    result = model._fit(data, holdout, plan)
    if result.get("best_step", result["steps"]) == result["steps"]:
        model.save(options.out)
    else:
        result["keys"] = sum(
            each["keys"] for each in read_saved_model(options.out)["store"]["tables"]
        )
    return result
