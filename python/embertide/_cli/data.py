"""Flags that say how data is read and what its columns are."""

import argparse
import dataclasses
from typing import Any

from .._data.formats.options import TextOptions
from ..features import Label
from .parsing import Parser, number


def _separator(text: str) -> str:
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)


def add_reading_flags(parser: Parser, *, skipping: bool = True) -> None:
    add = parser.add_argument_group("reading").add_argument
    if skipping:
        add("--skip-bad-rows", action="store_true", default=None, help="count them, and go on")
    add("--separator", type=_separator, metavar="TEXT", help="of delimited text (default: found)")
    add(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether the first row names columns",
    )
    add("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ',' (default: found)")
    add("--encoding", metavar="NAME", help="of text, such as cp1251 (default: Unicode)")
    add(
        "--quotes",
        action=argparse.BooleanOptionalAction,
        help="whether a quote that starts a cell encloses it",
    )


def reading_options(options: argparse.Namespace) -> dict[str, Any]:
    chosen = {each.name: getattr(options, each.name) for each in dataclasses.fields(TextOptions)}
    return chosen | {"skip_bad_rows": bool(getattr(options, "skip_bad_rows", False))}


def add_column_flags(parser: Parser) -> None:
    add = parser.add_argument_group(
        "columns",
        "Roles are inferred unless given. COLS is a comma list of names, globs and ranges "
        "(c1..c13). Columns of a file with no header are c0, c1, ...",
    ).add_argument
    add("--label", action="append", metavar="COLS", help="the column to predict, or several")
    add("--positive", metavar="VALUE", help="the label's value that counts as 1")
    add("--threshold", type=number(-1e30), metavar="X", help="a label of at least this counts as 1")
    add("--task", choices=["binary", "regression", "multiclass"], help="default: binary")
    add("--weight", metavar="COL", help="weighs each row's loss")
    add("--dense", action="append", metavar="COLS", help="read as numbers")
    add("--sparse", action="append", metavar="COLS", help="read as ids")
    add("--ignore", action="append", metavar="COLS", help="leave out")
    add("--config", metavar="FILE", help="a job.toml of flags and features")
    parser.set_defaults(features=())


def column_options(options: argparse.Namespace) -> dict[str, Any]:
    rule = {"positive": options.positive, "threshold": options.threshold, "task": options.task}
    rule = {name: value for name, value in rule.items() if value is not None}
    if rule and not options.label:
        raise ValueError("--positive, --threshold and --task need --label")
    chosen = {
        name: getattr(options, name) for name in ("weight", "dense", "sparse", "ignore", "features")
    }
    return chosen | {"label": [Label(each, **rule) for each in options.label or ()]}
