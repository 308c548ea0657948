"""HTML for reports and notebooks. Whatever is not `Markup` is text, and is escaped."""

import html
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .messages import printable

MOST_ROWS = 50  # of a table in a notebook


class Markup(str):
    """HTML that this package has made."""


class Grid(NamedTuple):
    """A table, for a terminal or a page."""

    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[object]]

    def first(self, most: int) -> "Grid":
        if len(self.rows) <= most:
            return self
        rest = [f"{len(self.rows) - most:,} more", *[""] * (len(self.rows[0]) - 1)]
        return self._replace(rows=[*self.rows[:most], rest])


def figure(value: float) -> str:
    return f"{value:.3g}" if 0 < abs(value) < 0.001 else f"{value:.4f}"


def shown(value: object) -> str:
    """As a table's cell has it."""
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return "-"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else figure(value)
    if isinstance(value, dict):
        return ", ".join(f"{printable(name)} {shown(each)}" for name, each in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(shown, value))
    return f"{value:,}" if type(value) is int else printable(value)


def text(value: object) -> str:
    return value if isinstance(value, Markup) else html.escape(shown(value))


def table(grid: Grid) -> Markup:
    left = ' style="text-align:left"'
    head = "".join(f"<th{left}>{text(each)}</th>" for each in grid.headings)
    rows = ("".join(f"<td{left}>{text(each)}</td>" for each in row) for row in grid.rows)
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    head = head and f"<thead><tr>{head}</tr></thead>"
    return Markup(f"<table>{head}<tbody>{body}</tbody></table>")


def bar(share: float) -> Markup:
    style = f"height:12px;min-width:1px;background:#0072b2;width:{max(share, 0):.1%}"
    return Markup(f'<div style="min-width:160px"><div style="{style}"></div></div>')


def in_notebook(title: str, grids: Iterable[Grid], folded: bool = False) -> str:
    """The classes keep a notebook from taking a name with dollar signs for a formula."""
    parts = [f"<p><b>{text(title)}</b></p>"] * bool(title)
    for grid in (each for each in grids if each.rows):
        name, rows = text(grid.title), table(grid.first(MOST_ROWS))
        if folded:
            parts.append(f"<details><summary>{name} ({len(grid.rows):,})</summary>{rows}</details>")
        else:
            parts.append(f"<p>{name}</p>" * bool(name) + rows)
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
