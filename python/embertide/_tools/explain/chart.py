"""Lines over two axes, as SVG."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from ..._base.markup import figure, text
from .curves import Points

LEFT, WIDTH, HEIGHT = 72, 330, 260
BOX = f"{-LEFT} -10 {LEFT + WIDTH + 30} {HEIGHT + 52}"
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9")
MOST_DOTS = 40


class _Axis:
    """It runs between round numbers."""

    def __init__(self, values: Points) -> None:
        least, most = float(values.min()), float(values.max())
        if most - least <= 1e-9 * abs(most):
            least, most = least - (abs(least) / 10 or 1), most + (abs(most) / 10 or 1)
        power = 10.0 ** math.floor(math.log10((most - least) / 5))
        step = next(n * power for n in (1, 2, 5, 10) if n * power * 5.01 >= most - least)
        self.ticks = np.arange(math.floor(least / step), math.ceil(most / step - 1e-9) + 1) * step

    def share(self, value: float) -> float:
        return float((value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]))

    def named(self) -> Iterator[tuple[float, str]]:
        for tick in self.ticks:
            yield self.share(tick), f"{tick:,.7g}"


def chart(
    title: str, lines: Mapping[str, Points], x_name: str, y_name: str, diagonal: bool = False
) -> str:
    """A line whose name is not empty is in the legend. With `diagonal`, the axes are alike."""
    every = np.vstack(list(lines.values()))
    x, y = (_Axis(every if diagonal else every[:, i]) for i in (0, 1))
    shapes = [*_axes(x, y, x_name, y_name)]
    if diagonal:
        shapes.append(f'<path class="axis" stroke-dasharray="4" d="M0 {HEIGHT}L{WIDTH} 0"/>')
    legend = ""
    for (name, points), colour in zip(lines.items(), COLOURS, strict=False):
        places = [(WIDTH * x.share(a), HEIGHT * (1 - y.share(b))) for a, b in points]
        path = " ".join(f"{a:.1f},{b:.1f}" for a, b in places)
        shapes.append(f'<polyline style="stroke:{colour}" points="{path}"/>')
        shapes += [
            f'<circle cx="{a:.1f}" cy="{b:.1f}" r="3" fill="{colour}">'
            f"<title>{point[0]:,.6g}: {figure(point[1])}</title></circle>"
            for (a, b), point in zip(places, points, strict=True)
            if len(points) <= MOST_DOTS
        ]
        legend += f'<span><i style="background:{colour}"></i>{text(name)}</span> ' * bool(name)
    return (
        f'<figure><h3>{text(title)}</h3><svg viewBox="{BOX}" '
        f'role="img" aria-label="{text(title)}">{"".join(shapes)}</svg>'
        f"<figcaption>{legend}</figcaption></figure>"
    )


def _axes(x: _Axis, y: _Axis, x_name: str, y_name: str) -> Iterator[str]:
    for share, name in x.named():
        yield f'<path class="grid" d="M{WIDTH * share:.1f} 0V{HEIGHT}"/>'
        yield f'<text x="{WIDTH * share:.1f}" y="{HEIGHT + 16}" text-anchor="middle">{name}</text>'
    for share, name in y.named():
        yield f'<path class="grid" d="M0 {HEIGHT * (1 - share):.1f}H{WIDTH}"/>'
        yield f'<text x="-6" y="{HEIGHT * (1 - share) + 4:.1f}" text-anchor="end">{name}</text>'
    yield f'<path class="axis" d="M0 0V{HEIGHT}H{WIDTH}"/>'
    yield f'<text x="{WIDTH / 2}" y="{HEIGHT + 36}" text-anchor="middle">{x_name}</text>'
    turned = f"translate({12 - LEFT} {HEIGHT / 2}) rotate(-90)"
    yield f'<text transform="{turned}" text-anchor="middle">{y_name}</text>'
