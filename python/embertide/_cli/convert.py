"""`embertide convert`."""

import argparse

from .._tools.convert import convert
from .data import add_reading_flags, reading_options
from .parsing import Commands, add_command
from .report import report


def register(commands: Commands) -> None:
    parser = add_command(commands, "convert", "Write data as Parquet.", run)
    parser.add_argument("data", nargs="+", metavar="DATA", help="files, folders, globs or URIs")
    parser.add_argument("--out", required=True, metavar="FILE", help="the Parquet file to write")
    add_reading_flags(parser)


def run(options: argparse.Namespace) -> None:
    report(
        convert(options.data, options.out, verbose=True, **reading_options(options)), options.json
    )
