"""Draws docs/speed.svg from the tables of docs/benchmarks.md that compare with PyTorch."""

import re
from collections.abc import Iterator
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
# A name, two times and the ratio to plain PyTorch.
ROW = re.compile(r"^\| `(\w+)` \| [\d.,]+ \| [\d.,]+ \| (\d+\.\d\d) \|", re.MULTILINE)
LEFT, UNIT, LINE, MOST = 110, 60, 22, 8


def shapes(rows: list[tuple[str, str]]) -> Iterator[str]:
    bottom = LINE * len(rows)
    for times in range(MOST + 1):
        x = LEFT + UNIT * times
        yield f'<path d="M{x} 0V{bottom}" stroke="#ddd"/>'
        yield f'<text x="{x}" y="{bottom + 16}" text-anchor="middle">{times}</text>'
    for place, (name, ratio) in enumerate(rows):
        y, width = LINE * place, UNIT * float(ratio)
        yield f'<text x="{LEFT - 8}" y="{y + 15}" text-anchor="end">{name}</text>'
        yield f'<rect x="{LEFT}" y="{y + 3}" width="{width:.0f}" height="16" fill="#0072b2"/>'
        yield f'<text x="{LEFT + 5}" y="{y + 15}" fill="#fff">{ratio}</text>'
    yield f'<text x="{LEFT}" y="-10">Times the rate of plain PyTorch</text>'


def main() -> None:
    rows = ROW.findall((DOCS / "benchmarks.md").read_text().partition("### PyTorch and Keras")[0])
    width, height = LEFT + UNIT * MOST + 20, LINE * len(rows) + 55
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 -30 {width} {height}" '
        f'width="{width}" font-family="sans-serif" font-size="12">',
        f'<rect y="-30" width="{width}" height="{height}" fill="#fff"/>',
        *shapes(rows),
        "</svg>\n",
    ]
    (DOCS / "speed.svg").write_text("\n".join(lines))


if __name__ == "__main__":
    main()
