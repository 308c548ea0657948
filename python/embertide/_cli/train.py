"""`embertide train`."""

import argparse
import os
from typing import Any

from .. import _core, models
from .._data.dataset import DEFAULT_BATCH_SIZE, MAX_ROWS, Dataset
from .._model import Model
from .._optimizers import OPTIMIZERS
from .._progress import say
from .parsing import Commands, Parser, add_command, add_threads, count, counts, number
from .report import report

MODELS: dict[str, Any] = {"dcn": models.DCN, "mlp": models.MLP}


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
    add("--model", choices=MODELS, default="dcn", help="default: dcn")
    add("--dim", type=count(1, 65536), metavar="N", help="floats in a row (default: 16)")
    add("--hidden", type=counts(2**24), metavar="N,N", help="layer widths (default: 256,128)")
    add("--cross-layers", type=count(1, 64), metavar="N", help="for dcn (default: 3)")
    add("--dropout", type=number(below=1), metavar="P", help="after hidden layers (default: 0)")


def _add_training_flags(parser: Parser) -> None:
    add = parser.add_argument_group("training").add_argument
    add("--optimizer", type=str.lower, choices=OPTIMIZERS, default="adam", help="default: adam")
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


def _given(options: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(options, name) for name in names if getattr(options, name) is not None}


def _check_out(folder: str) -> None:
    """Finds now what would otherwise fail after the training."""
    _core.check_replaceable(folder, "model")
    existing = os.path.abspath(folder)
    while not os.path.exists(existing):
        existing = os.path.dirname(existing)
    if not os.access(existing, os.W_OK | os.X_OK):
        raise PermissionError(f"cannot save to {folder}: {existing} is not writable")


def run(options: argparse.Namespace) -> None:
    if options.cross_layers is not None and options.model != "dcn":
        raise ValueError(f"--cross-layers does not apply to --model {options.model}")
    _check_out(options.out)
    data = Dataset(
        options.data,
        options.label,
        options.batch_size,
        shuffle=not options.no_shuffle,
        **_given(options, "dense", "sparse", "ignore", "seed"),
    )
    holdout = options.eval and Dataset(options.eval, batch_size=options.batch_size)
    model: Model = MODELS[options.model](
        data.schema,
        optimizer=OPTIMIZERS[options.optimizer](**_given(options, "lr")),
        **_given(options, "dim", "hidden", "cross_layers", "dropout", "seed", "threads"),
    )
    say(str(data.schema))
    result = model.fit(data, holdout, options.epochs, max_steps=options.max_steps)
    model.save(options.out)
    say(f"saved the model to {options.out}")
    report(result, options.json, ["rows", "keys", "samples_per_second", "auc", "logloss"])
