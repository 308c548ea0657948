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
from .memory import add_memory_flags, process_budget, reserve_for_network
from .parsing import Commands, Parser, add_command, add_threads, count, counts, number
from .report import report
from .start import MODELS, Start


def register(commands: Commands) -> None:
    parser = add_command(commands, "train", "Train a model and save it.", run)
    parser.add_argument("data", nargs="+", metavar="DATA", help="files, folders or globs")
    parser.add_argument("--label", required=True, metavar="COL", help="the column to predict")
    parser.add_argument("--out", required=True, metavar="DIR", help="where to save the model")
    parser.add_argument(
        "--eval", nargs="+", action="extend", metavar="DATA", help="evaluate after each epoch"
    )
    add_threads(parser)
    _add_column_flags(parser)
    _add_model_flags(parser)
    _add_training_flags(parser)
    _add_checkpoint_flags(parser)
    add_memory_flags(parser)


def _add_column_flags(parser: Parser) -> None:
    add = parser.add_argument_group(
        "columns",
        "Roles are inferred unless given. COLS is a comma list of names, globs and ranges "
        "(c1..c13). Columns of a file with no header are c0, c1, ...",
    ).add_argument
    add("--dense", action="append", metavar="COLS", help="read as numbers")
    add("--sparse", action="append", metavar="COLS", help="read as ids")
    add("--ignore", action="append", metavar="COLS", help="leave out")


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
        default=DEFAULT_BATCH_SIZE,
        metavar="N",
        help=f"default: {DEFAULT_BATCH_SIZE}",
    )
    add("--epochs", type=count(), default=1, metavar="N", help="default: 1")
    add("--max-steps", type=count(), metavar="N", help="stop after this many batches")
    add("--seed", type=count(0, 2**64 - 1), default=0, metavar="N", help="default: 0")
    add("--no-shuffle", action="store_true", help="train in the files' order")


def _add_checkpoint_flags(parser: Parser) -> None:
    add = parser.add_argument_group("checkpoints", "SIGTERM and Ctrl-C write one too.").add_argument
    add("--checkpoint-every", type=count(), metavar="STEPS", help="save under DIR/checkpoints")
    add("--resume", action="store_true", help="go on from the last checkpoint, if there is one")
    add("--init-from", metavar="MODEL", help="train on from a saved model, with its settings")


def _check_out(folder: str) -> None:
    """Finds now what would otherwise fail after the training."""
    _core.check_replaceable(folder, "model")
    existing = os.path.abspath(folder)
    while not os.path.exists(existing):
        existing = os.path.dirname(existing)
    if not os.access(existing, os.W_OK | os.X_OK):
        raise PermissionError(f"cannot save to {folder}: {existing} is not writable")


def run(options: argparse.Namespace) -> None:
    _check_out(options.out)
    with CheckpointFolder(options.out) as folder:
        result = _train(options, folder)
        folder.clear()
    say(f"saved the model to {options.out}")
    shown = ["rows", "keys", "samples_per_second", "hit_rate", "disk_wait_seconds"]
    if result["hit_rate"] < 1:
        shown.insert(-1, "fetched_ahead_rate")
    report(result, options.json, [*shown, "auc", "logloss"])


def _train(options: argparse.Namespace, folder: CheckpointFolder) -> dict[str, Any]:
    data = Dataset(
        options.data,
        options.label,
        options.batch_size,
        dense=options.dense,
        sparse=options.sparse,
        ignore=options.ignore,
        shuffle=not options.no_shuffle,
        seed=options.seed,
    )
    holdout = options.eval and Dataset(options.eval, batch_size=options.batch_size)
    start = Start(options, data)
    budget = process_budget(
        options.memory, start.schema, data, shuffled=True, metrics=bool(holdout)
    )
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
