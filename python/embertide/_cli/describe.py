"""`embertide inspect` and `embertide check`."""

import argparse
from typing import Any

from .._tools.check import check
from .._tools.inspect import inspect
from .._tools.survey import SURVEYED_ROWS
from .config import apply_config
from .data import add_column_flags, add_reading_flags, column_options, reading_options
from .job import job_flags
from .parsing import Commands, add_command, add_threads, count
from .report import print_table, report


def register(commands: Commands) -> None:
    parser = add_command(commands, "inspect", "Describe a model, a store or data.", run_inspect)
    parser.add_argument("path", nargs="+", metavar="PATH", help="a saved folder, or data")
    parser.add_argument(
        "--max-rows", type=count(), default=SURVEYED_ROWS, metavar="N", help="of data to read"
    )
    add_column_flags(parser)
    add_reading_flags(parser)
    parser = add_command(commands, "check", "Test this installation.", run_check)
    add_threads(parser)
    parser.add_argument("--device", default="cpu", metavar="NAME", help="compare cuda with the CPU")


def run_check(options: argparse.Namespace) -> None:
    report(check(threads=options.threads, device=options.device), options.json)


def run_inspect(options: argparse.Namespace) -> None:
    apply_config(options, job_flags())
    source = options.path[0] if len(options.path) == 1 else options.path
    chosen = column_options(options) | reading_options(options)
    result = inspect(source, max_rows=options.max_rows, **chosen)
    if options.json:
        report(result, as_json=True)
        return
    if result.get("rows_estimated"):
        result["rows"] = f"about {result['rows']:,}"
    shown = [
        "kind",
        "model",
        "files",
        "rows",
        "rows_read",
        "skipped_rows",
        "damaged_files",
        "path",
        "checksums",
        "coding",
        "since_steps",
        "steps",
        "keys",
        "removed_keys",
    ]
    shown += ["bytes", "dead_bytes", "checkpoint_bytes"]
    report(result, as_json=False, shown=shown)
    if "columns" in result:
        facts = "values" if result["kind"] == "data" else "in the sample"
        print_table(["column", "role", "why", facts], map(_column_row, result["columns"]))
    if "layers" in result:
        print_table(["layer", "type", "inputs", "settings"], map(_layer_row, result["layers"]))
    if "coding" in result:
        headings = ["name", "keys", "dim", *["removed_keys"] * (result["kind"] == "delta")]
        print_table(headings, ([table[name] for name in headings] for table in result["tables"]))
    elif "tables" in result:
        headings = ["table", "keys", "dim", "optimizer", "steps", "bytes in RAM", "bytes on disk"]
        print_table(headings, map(_table_row, result["tables"]))
    if result.get("checkpoints"):
        rows = ([each["path"], each["steps"], each["held_bytes"]] for each in result["checkpoints"])
        print_table(["checkpoint", "step", "bytes that nothing newer holds"], rows)


def _column_row(column: dict[str, Any]) -> list[object]:
    facts = [f"{column['empty']:.1%} missing"] if column.get("empty") else []
    if "distinct" in column:
        facts.append(f"{column['distinct']:,} distinct")
    if column.get("width", 1) > 1:
        facts.append(f"{column['width']} wide")
    elif "mean" in column:
        scale = "log " if column["log"] else ""
        facts.append(f"{scale}mean {column['mean']:.4g}, std {column['std']:.4g}")
    return [column["name"], column["role"], column["reason"], facts]


def _layer_row(layer: dict[str, Any]) -> list[object]:
    fixed = ("name", "type", "inputs")
    settings = [f"{name} {value}" for name, value in layer.items() if name not in fixed]
    return [*(layer[name] for name in fixed), settings]


def _table_row(table: dict[str, Any]) -> list[object]:
    tiers = table["bytes_in_memory"], table["bytes_on_disk"]
    return [
        table["name"],
        table["keys"],
        table["dim"],
        table["optimizer"]["type"],
        table["clock"],
        *tiers,
    ]
