"""The flags of schedules, evaluation and early stopping."""

import argparse

from .._data.reading.dataset import Dataset
from .._model.fit.recipe import HIGHER_IS_BETTER, Recipe
from .options import Flags
from .parsing import Parser, count, number


def add_group_flag(parser: Flags) -> None:
    parser.add_argument("--group", metavar="COL", help="also measure the AUC within its values")


def add_recipe_flags(parser: Parser) -> None:
    add = parser.add_argument_group("steps").add_argument
    add("--warmup-steps", type=count(0), metavar="N", help="raise the rates from 0 over these")
    add("--decay", choices=["polynomial", "cosine"], help="lower the rates after the warm-up")
    add("--decay-steps", type=count(), metavar="N", help="default: the rest of the run")
    add("--decay-power", type=number(1e-9), metavar="X", help="of the polynomial (default: 1)")
    add(
        "--final-rate",
        type=number(below=1),
        metavar="X",
        help="as a share of the first (default: 0)",
    )
    add("--clip-norm", type=number(1e-30), metavar="X", help="the most that the gradient's may be")
    add("--accumulate", type=count(), metavar="N", help="batches in a step")

    group = parser.add_argument_group("evaluation", "It runs after each epoch.")
    add = group.add_argument
    add("--eval", nargs="+", action="extend", metavar="DATA", help="files to evaluate on")
    add("--holdout", type=number(1e-9, 1), metavar="P", help="or this share of the rows")
    add("--holdout-from", metavar="COL=TIME", help="or the rows from this time on")
    add("--eval-every", type=count(), metavar="STEPS", help="evaluate within epochs too")
    add_group_flag(group)
    add("--monitor", choices=HIGHER_IS_BETTER, help="for the next three (default: auc)")
    add("--patience", type=count(), metavar="N", help="stop after N worse ones, and keep the best")
    add("--plateau-factor", type=number(1e-9, 1), metavar="X", help="multiplies rates on a plateau")
    add(
        "--plateau-patience", type=count(), metavar="N", help="worse ones that make it (default: 1)"
    )
    add("--log-dir", metavar="DIR", help="for history.jsonl and TensorBoard's events")
    add("--log-every", type=count(), metavar="STEPS", help="default: 100")


def recipe_of(options: argparse.Namespace) -> Recipe:
    given = {name: getattr(options, name) for name in Recipe.__annotations__}
    return Recipe(**{name: value for name, value in given.items() if value is not None})


def held_out(options: argparse.Namespace, data: Dataset) -> tuple[Dataset, Dataset | None]:
    if sum(each is not None for each in (options.eval, options.holdout, options.holdout_from)) > 1:
        raise ValueError("give only one of --eval, --holdout and --holdout-from")
    if options.holdout_from is None:
        return data.split(options.holdout) if options.holdout else (data, None)
    column, _, time = options.holdout_from.rpartition("=")
    if not column:
        raise ValueError("--holdout-from takes a column and a time, such as ts=2024-03-01")
    return data.split(column=column, at=time)
