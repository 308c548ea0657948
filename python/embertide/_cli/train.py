"""`embertide train`."""

import argparse
import os
from typing import Any

from .. import _core
from .._checkpoints import CheckpointFolder
from .._data.dataset import DEFAULT_BATCH_SIZE, MAX_ROWS, Dataset
from .._optimizers import OPTIMIZERS
from .._progress import say
from .._training import NO_LIMIT, Schedule
from ..features import Label
from .config import apply_config
from .data import add_column_flags, add_reading_flags, column_options, reading_options
from .memory import add_memory_flags, process_budget, reserve_for_network, use_system_allocator
from .parsing import Commands, Parser, add_command, add_threads, count, counts, number
from .report import report
from .start import MODELS, Start

DEFAULTS = {"batch_size": DEFAULT_BATCH_SIZE, "epochs": 1, "seed": 0, "negative_rate": 1.0}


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
    parser.add_argument(
        "--eval", nargs="+", action="extend", metavar="DATA", help="evaluate after each epoch"
    )
    add_threads(parser)
    add_column_flags(parser)
    add_reading_flags(parser)
    _add_model_flags(parser)
    _add_training_flags(parser)
    _add_checkpoint_flags(parser)
    add_memory_flags(parser)


def _add_model_flags(parser: Parser) -> None:
    add = parser.add_argument_group("model").add_argument
    add("--model", choices=MODELS, help="default: dcn")
    add("--dim", type=count(1, 65536), metavar="N", help="floats in a row (default: 16)")
    add("--hidden", type=counts(2**24), metavar="N,N", help="layer widths (default: 256,128)")
    add("--cross-layers", type=count(1, 64), metavar="N", help="for dcn (default: 3)")
    add("--dropout", type=number(below=1), metavar="P", help="after hidden layers (default: 0)")
    add("--min-count", type=count(1, 10**6), metavar="N", help="sightings before an id gets a row")
    add("--expire-after", type=count(1, 2**40 - 1), metavar="STEPS", help="drop untrained rows")


def _add_training_flags(parser: Parser) -> None:
    add = parser.add_argument_group("training").add_argument
    add("--optimizer", type=str.lower, choices=OPTIMIZERS, help="default: adam")
    add("--lr", type=number(), metavar="X", help="learning rate (default: the optimizer's)")
    add(
        "--batch-size",
        type=count(1, MAX_ROWS),
        metavar="N",
        help=f"default: {DEFAULT_BATCH_SIZE}",
    )
    add("--epochs", type=count(), metavar="N", help="default: 1")
    add("--max-steps", type=count(), metavar="N", help="stop after this many batches")
    add("--seed", type=count(0, 2**64 - 1), metavar="N", help="default: 0")
    add("--shuffle", action=argparse.BooleanOptionalAction, help="or train in the files' order")
    add("--shuffle-window", type=count(1, MAX_ROWS), metavar="ROWS", help="rows shuffled together")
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


def _check_out(folder: str) -> None:
    """Finds now what would otherwise fail after the training."""
    _core.check_replaceable(folder, "model")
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
    needed = {"DATA": options.data, "--label": labels, "--out": options.out}
    if absent := [name for name, value in needed.items() if not value]:
        raise ValueError(f"train needs {' and '.join(absent)} (see embertide train --help)")


def run(options: argparse.Namespace) -> None:
    _complete(options)
    use_system_allocator(options.memory)
    _check_out(options.out)
    with CheckpointFolder(options.out) as folder:
        result = _train(options, folder)
        folder.clear()
    say(f"saved the model to {options.out}")
    shown = ["rows", "keys", "samples_per_second", "hit_rate", "disk_wait_seconds"]
    if result["hit_rate"] < 1:
        shown.insert(-1, "fetched_ahead_rate")
    report(
        result, options.json, [*shown, "skipped_rows", "damaged_files", "auc", "logloss", "labels"]
    )


def _train(options: argparse.Namespace, folder: CheckpointFolder) -> dict[str, Any]:
    data = Dataset(
        options.data,
        batch_size=options.batch_size,
        negative_rate=options.negative_rate,
        shuffle=options.shuffle is not False,
        shuffle_window=options.shuffle_window,
        seed=options.seed,
        drop_remainder=options.drop_remainder,
        cache=bool(options.cache),
        **column_options(options),
        **reading_options(options),
    )
    holdout = options.eval and Dataset(
        options.eval, batch_size=options.batch_size, **reading_options(options)
    )
    start = Start(options, data)
    budget = process_budget(
        options.memory, start.schema, data, shuffled=True, metrics=bool(holdout)
    )
    if holdout:
        holdout._frugal = data._frugal
    model = start.open(budget, options.spill_dir or options.out)
    reserve_for_network(model, budget, options.batch_size)
    say(str(model.schema))
    plan = Schedule(
        options.epochs,
        options.max_steps or NO_LIMIT,
        folder,
        options.checkpoint_every or NO_LIMIT,
        resume=start.resumes,
        verbose=True,
        settings=start.settings,
    )
    result = model._fit(data, holdout, plan)
    model.save(options.out)
    return result
