"""Writes docs/benchmarks.md, its plot and the README's figures, from figures.json."""

import re
import string
from pathlib import Path
from typing import Any

import jinja2

import figures
import plot

ROOT = Path(__file__).resolve().parents[1]
HEADLINE = re.compile(r"(?<=<!-- figures -->\n).*?(?=<!-- end of figures -->)", re.DOTALL)


class Tables:
    """Sets rows as Markdown. Machines get letters, in the order in which they are first shown."""

    def __init__(self, tables: dict[str, figures.Rows]) -> None:
        self.tables = tables
        self.machines: dict[str, str] = {}

    def letter(self, row: dict[str, Any]) -> str:
        return self.machines.setdefault(row["machine"], string.ascii_uppercase[len(self.machines)])

    def markdown(self, table: str, columns: dict[str, str]) -> str:
        """`columns` has a format for each heading. A cell is empty if its row lacks a value."""
        if not self.tables[table]:
            return "No figure has been recorded."

        def cell(form: str, row: dict[str, Any]) -> str:
            try:
                return form.format_map(row)
            except KeyError:
                return ""

        lines = [[*columns, "machine"], ["---"] * (len(columns) + 1)]
        for name, row in self.tables[table].items():
            cells = [cell(form, row | {"name": name}) for form in columns.values()]
            lines.append([*cells, self.letter(row)])
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def pages(tables: dict[str, figures.Rows]) -> dict[Path, str]:
    """What each file should hold."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ROOT / "benchmarks" / "templates"),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
    )
    templates.filters["as"] = format
    shown = Tables(tables)
    names = tables | {"table": shown.markdown, "machine": shown.letter, "machines": shown.machines}
    headline = templates.get_template("headline.md").render(names)
    ratios = {name: row["ratio"] for name, row in (tables["pytorch"] | tables["zoo"]).items()}
    return {
        ROOT / "docs" / "benchmarks.md": templates.get_template("benchmarks.md").render(names),
        ROOT / "docs" / "speed.svg": plot.bars("Times the training rate of plain PyTorch", ratios),
        ROOT / "README.md": HEADLINE.sub(lambda _: headline, (ROOT / "README.md").read_text()),
    }


if __name__ == "__main__":
    for path, text in pages(figures.read()).items():
        path.write_text(text)
