"""Results on stdout."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence

from .._base.markup import Grid, shown
from .._base.messages import printable
from .._base.output import writing

STDOUT = "standard output"


def _text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4f}"
    if isinstance(value, dict):
        return "(" + ", ".join(f"{printable(name)} {_text(v)}" for name, v in value.items()) + ")"
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    return f"{value:,}" if type(value) is int else printable(value)


@writing(STDOUT)
def report(
    result: Mapping[str, object], as_json: bool, wanted: Sequence[str] | None = None
) -> None:
    from .._model.fit.history import finite

    if as_json:
        print(json.dumps(finite(dict(result))))
        return
    names = [name for name in wanted or result if name in result]
    width = max(map(len, names)) + 2
    for name in names:
        print(f"{name.replace('_', ' '):{width}}{_text(result[name])}")


@writing(STDOUT)
def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box, console, table, text

    grid = table.Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in headings:
        grid.add_column(heading, overflow="fold")
    for row in rows:
        grid.add_row(*(text.Text(_text(cell)) for cell in row))
    # A file or a pipe has no width to fold cells to.
    console.Console(width=None if sys.stdout.isatty() else 160).print(grid)


@writing(STDOUT)
def print_grid(grid: Grid) -> None:
    print(f"\n{grid.title}")
    print_table(grid.headings, ([shown(cell) for cell in row] for row in grid.rows))
