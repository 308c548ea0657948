"""`embertide generate`."""

import argparse

from .._tools.generate import generate
from .parsing import Commands, add_command, count, counts, number
from .report import report


def register(commands: Commands) -> None:
    summary = "Write synthetic click logs with a known signal, as Parquet."
    add = add_command(commands, "generate", summary, run).add_argument
    add("--out", required=True, metavar="DIR", help="a new or empty folder")
    add("--rows", type=count(), default=1_000_000, metavar="N", help="default: 1000000")
    add("--fields", type=count(0, 10_000), metavar="N", help="id columns (default: 26)")
    add(
        "--ids",
        type=counts(2**44),
        default=[10_000],
        metavar="N[,N]",
        help="possible ids in every field, or in each (default: 10000)",
    )
    add("--dense", type=count(0, 10_000), default=13, metavar="N", help="columns (default: 13)")
    add("--exponent", type=number(below=10), default=1.1, metavar="X", help="default: 1.1")
    add("--seed", type=count(0), default=0, metavar="N", help="another one gives a test set")
    add("--signal-seed", type=count(0), default=0, metavar="N", help="another one, another rule")


def run(options: argparse.Namespace) -> None:
    sizes = options.ids
    if len(sizes) == 1:
        sizes = sizes * (26 if options.fields is None else options.fields)
    if options.fields not in (None, len(sizes)):
        raise ValueError(f"--ids lists {len(sizes)} sizes, but --fields is {options.fields}")
    result = generate(
        options.out,
        options.rows,
        ids=sizes,
        dense=options.dense,
        exponent=options.exponent,
        seed=options.seed,
        signal_seed=options.signal_seed,
        verbose=True,
    )
    report(result, options.json)
