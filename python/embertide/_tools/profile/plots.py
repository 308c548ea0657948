"""A profile's plots, as SVG. Each stage's colour comes from a CSS class of its name."""

import itertools
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from .timeline import MEANINGS, NAMES, Timeline, shown

LEFT, WIDTH, HEIGHT, LANE = 170, 700, 120, 18
BINS = 100
MOST_PIECES = 80  # in the close-up


def _frame(title: str, height: int, begin: float, end: float, shapes: Iterable[str]) -> str:
    """Adds an axis of time, from `begin` to `end` in seconds."""
    scale, unit = (1000, "ms") if end - begin < 1 else (1, "s")
    ticks = (
        f'<text x="{LEFT + WIDTH * i / 5}" y="{height + 16}" text-anchor="middle">'
        f"{(begin + (end - begin) * i / 5) * scale:.3g} {unit}</text>"
        for i in range(6)
    )
    return (
        f'<h2>{title}</h2><svg viewBox="0 -10 {LEFT + WIDTH + 30} {height + 32}" role="img" '
        f'aria-label="{title}">{"".join(shapes)}{"".join(ticks)}'
        f'<path class="axis" d="M{LEFT} 0V{height}h{WIDTH}"/></svg>'
    )


def _label(y: float, text: str) -> str:
    return f'<text x="{LEFT - 8}" y="{y + 4}" text-anchor="end">{text}</text>'


def _box(name: str, x: float, y: float, width: float, height: float, detail: str) -> str:
    return (
        f'<rect class="{name}" x="{LEFT + x:.2f}" y="{y:.2f}" width="{width:.2f}" '
        f'height="{height:.2f}"><title>{MEANINGS[name]}: {detail}</title></rect>'
    )


def close_up(timeline: Timeline) -> str:
    """A lane for each stage, over a few steps from the middle."""
    first = max(len(timeline.stages) // 2 - MOST_PIECES // 2, 0)
    names = [shown(NAMES[each]) for each in timeline.stages[first : first + MOST_PIECES]]
    edges = (timeline.edges[first : first + len(names) + 1] - timeline.edges[first]) / 1e9
    lanes, scale = [name for name in MEANINGS if name in names], WIDTH / edges[-1]
    shapes = [_label((i + 0.5) * LANE, MEANINGS[name]) for i, name in enumerate(lanes)]
    for name, (begin, end) in zip(names, itertools.pairwise(edges), strict=True):
        y, detail = lanes.index(name) * LANE + 2, f"{(end - begin) * 1000:.3f} ms"
        shapes.append(_box(name, begin * scale, y, (end - begin) * scale, LANE - 4, detail))
    return _frame("Timeline of a few steps", len(lanes) * LANE, 0, edges[-1], shapes)


def shares_over_time(timeline: Timeline) -> str:
    whole = int(timeline.edges[-1] - timeline.edges[0])
    before = timeline.seconds_before(timeline.edges[0] + np.arange(BINS + 1) * whole // BINS)
    shapes, below = [_label(0, "100%"), _label(HEIGHT, "0")], np.zeros(BINS)
    for name in MEANINGS:
        shares = np.diff(sum(before[each] for each in NAMES if shown(each) == name))
        shares *= 1e9 * BINS / whole
        below += shares
        for i in np.flatnonzero(shares > 0.002):
            y, height = HEIGHT * (1 - below[i]), HEIGHT * shares[i]
            shapes.append(_box(name, i * WIDTH / BINS, y, WIDTH / BINS, height, f"{shares[i]:.0%}"))
    return _frame("Stages over time", HEIGHT, 0, whole / 1e9, shapes)


def line(
    title: str, points: Sequence[tuple[float, float]], top: float, text: Callable[[float], str]
) -> str:
    """`points` are seconds and values, which run from 0 to `top`."""
    end = points[-1][0]
    path = " ".join(f"{LEFT + WIDTH * x / end:.1f},{HEIGHT * (1 - y / top):.1f}" for x, y in points)
    shapes = [_label(0, text(top)), _label(HEIGHT, "0"), f'<polyline points="{path}"/>']
    return _frame(title, HEIGHT, 0, end, shapes)
