"""Draws ratios as bars, in SVG."""

import math
from collections.abc import Iterator

LEFT, WIDTH, LINE = 100, 500, 22


def shapes(title: str, ratios: dict[str, float]) -> Iterator[str]:
    most, bottom = math.ceil(max(ratios.values())), LINE * len(ratios)
    unit = WIDTH / most
    for times in range(most + 1):
        x = round(LEFT + unit * times)
        yield f'<path d="M{x} 0V{bottom}" stroke="{"#555" if times == 1 else "#ddd"}"/>'
        yield f'<text x="{x}" y="{bottom + 16}" text-anchor="middle">{times}</text>'
    for place, (name, ratio) in enumerate(ratios.items()):
        y, width = LINE * place, round(unit * ratio)
        yield f'<text x="{LEFT - 8}" y="{y + 15}" text-anchor="end">{name}</text>'
        yield f'<rect x="{LEFT}" y="{y + 3}" width="{width}" height="16" fill="#0072b2"/>'
        yield f'<text x="{LEFT + width + 5}" y="{y + 15}">{ratio:.1f}</text>'
    yield f'<text x="{LEFT}" y="-10">{title}</text>'


def bars(title: str, ratios: dict[str, float]) -> str:
    width, height = LEFT + WIDTH + 40, LINE * len(ratios) + 55
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 -30 {width} {height}" '
        f'width="{width}" font-family="sans-serif" font-size="12">',
        f'<rect y="-30" width="{width}" height="{height}" fill="#fff"/>',
        *shapes(title, ratios),
        "</svg>\n",
    ]
    return "\n".join(lines)
