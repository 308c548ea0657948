"""The figures that the manual quotes, kept in figures.json. `report.py` makes the pages from them.

The file has tables of named rows. A row holds what one run measured, and the machine that it ran
on. It holds its ratios too, so that no page divides one run's time by another's.
"""

import json
import os
import re
from pathlib import Path
from typing import Any

FILE = Path(__file__).with_name("figures.json")
VERSION = 1

Rows = dict[str, dict[str, Any]]


def read() -> dict[str, Rows]:
    content = json.loads(FILE.read_text())
    if content["version"] != VERSION:
        raise SystemExit(f"{FILE} has version {content['version']}, and only {VERSION} is known")
    return content["tables"]


def write(tables: dict[str, Rows]) -> None:
    """One row a line, for the sake of diffs."""

    def lines(rows: Rows) -> str:
        return ",".join(
            f"\n    {json.dumps(name)}: {json.dumps(row)}" for name, row in rows.items()
        )

    body = ",\n".join(f'  "{table}": {{{lines(rows)}\n  }}' for table, rows in tables.items())
    draft = FILE.with_suffix(".new")
    draft.write_text(f'{{"version": {VERSION}, "tables": {{\n{body}\n}}}}\n')
    draft.replace(FILE)


def machine() -> str:
    named = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    processor = re.sub(r"\((R|TM)\)", "", named[1]) if named else os.uname().machine
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return f"{len(os.sched_getaffinity(0))} cores of {processor}, with {memory:.0f} GiB of memory"


def has_bfloat16() -> bool:
    """On another CPU, `precision="bf16"` computes in float32, and so is not to be recorded."""
    return bool(re.search(r"\b(amx|avx512)_bf16\b", Path("/proc/cpuinfo").read_text()))


def record(table: str, row: str, /, **values: float | str) -> None:
    """Adds or replaces a row, if `RECORD_FIGURES` is 1. A trial run thus changes nothing."""
    if os.environ.get("RECORD_FIGURES") != "1":
        return
    short = {
        name: value if isinstance(value, int | str) else float(f"{value:.7g}")
        for name, value in values.items()
    }
    tables = read()
    tables.setdefault(table, {})[row] = short | {"machine": machine()}
    write(tables)
