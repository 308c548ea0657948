"""`embertide export`."""

import argparse

from .. import _core
from .._model.export import CODINGS, FORMATS, Format, export
from .memory import size
from .parsing import Commands, add_command
from .report import report

WORKING_BYTES = 32 << 20  # the files' buffers, and the network
SHOWN = ["kind", "path", "coding", "since_steps", "steps", "keys", "removed_keys", "bytes"]


def register(commands: Commands) -> None:
    add = add_command(commands, "export", "Write a model for serving.", run).add_argument
    add("model", metavar="MODEL", help="a folder that train wrote, or a checkpoint")
    add("--out", required=True, metavar="PATH", help="a folder, or a file for ONNX")
    add("--rows", choices=CODINGS, help="default: fp32, or those of an export given as --since")
    add("--since", metavar="OLDER", help="write the delta from this checkpoint or export")
    add("--format", choices=FORMATS, help="onnx is the network, and parquet the tables")
    add("--memory", type=size, metavar="SIZE", help="cap on resident memory, such as 500MB")


def _sort_bytes(memory: int | None) -> int | None:
    """Half of what is free, since a growing buffer may hold twice its rows."""
    if memory is None:
        return None
    taken = _core.resident_memory() + WORKING_BYTES
    if memory < taken + WORKING_BYTES:
        raise ValueError(f"--memory must be at least {_core.size_text(taken + WORKING_BYTES)}")
    return (memory - taken) // 2


def run(options: argparse.Namespace) -> None:
    implied: Format = "onnx" if options.out.lower().endswith(".onnx") else "embertide"
    result = export(
        options.model,
        options.out,
        options.rows,
        since=options.since,
        format=options.format or implied,
        memory=_sort_bytes(options.memory),
    )
    report(result, options.json, shown=[*SHOWN, "inputs", "outputs"])
