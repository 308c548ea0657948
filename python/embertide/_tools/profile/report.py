"""A profile's files: one HTML page that needs nothing else, and a trace for Perfetto."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ... import _core
from ..._base.markup import text
from ..._base.output import replacing
from ..report_page import write_page
from . import plots
from .recording import Gauge
from .timeline import MEANINGS, NAMES, Timeline, shown
from .wording import sections, stage_rows

MOST_EVENTS = 500_000
MOST_TABLES = 30
_COLOURS = "f0e442 e69f00 009e73 d55e00 882255 56b4e9 0072b2 7fcf9f cc79a7 7570b3 999999"
_STYLE = """
td div { height: 12px; min-width: 3px }
rect { shape-rendering: crispEdges }
""" + "".join(
    f".{name} {{ fill: #{colour}; background: #{colour} }}\n"
    for name, colour in zip(MEANINGS, _COLOURS.split(), strict=True)
)


def _table(title: str, rows: Iterable[tuple[str, str]], bars: Sequence[str] = ()) -> str:
    lines = (
        f"<tr><th>{text(label)}</th><td>{text(value)}</td>{bars[i] if bars else ''}</tr>"
        for i, (label, value) in enumerate(rows)
    )
    return f"<h2>{title}</h2><table>{''.join(lines)}</table>"


def _page(result: Mapping[str, Any], timeline: Timeline, gauges: Sequence[Gauge]) -> Iterator[str]:
    yield f"<h1>Bottleneck: {result['bottleneck']}</h1><p>Try: {text(result['advice'])}.</p>"
    bars = [
        f'<td><div class="{name}" style="width:{spent / result["seconds"]:.1%}"></div></td>'
        for name, spent in result["stages"].items()
    ]
    yield _table("Where the time went", stage_rows(result), bars)
    yield plots.shares_over_time(timeline)
    yield plots.close_up(timeline)
    yield from (_table(title, rows) for title, rows in sections(result).items())
    timed = [((each.time - gauges[0].time) / 1e9, each) for each in gauges]
    memory = [(at, each.resident) for at, each in timed]
    top = result["memory"]["peak"]
    yield plots.line("Resident memory", memory, top, lambda size: _core.size_text(int(size)))
    for card in range(len(result.get("gpus", ()))):
        busy = [(at, each.gpus[card][0]) for at, each in timed if each.gpus]
        yield plots.line(f"Use of GPU {card}", busy, 1, "{:.0%}".format)
    if tables := result.get("projection", {}).get("tables"):
        largest = sorted(tables, key=tables.get, reverse=True)[:MOST_TABLES]
        yield _table("Largest tables, projected", [(n, f"{tables[n]:,} keys") for n in largest])


def _events(timeline: Timeline, gauges: Sequence[Gauge]) -> Iterator[dict[str, Any]]:
    """In Chrome's trace event format, whose times are microseconds."""
    own, zero = {"pid": 1, "tid": 1}, gauges[0].time
    yield own | {"ph": "M", "name": "process_name", "args": {"name": "Embertide"}}
    yield own | {"ph": "M", "name": "thread_name", "args": {"name": "stages"}}
    edges = ((timeline.edges[: MOST_EVENTS + 1] - zero) // 1000).tolist()
    for stage, begin, end in zip(timeline.stages, edges, edges[1:], strict=False):
        if end > begin:
            yield own | {"ph": "X", "name": shown(NAMES[stage]), "ts": begin, "dur": end - begin}
    for each in gauges:
        counter = own | {"ph": "C", "ts": (each.time - zero) // 1000}
        yield counter | {"name": "resident", "args": {"bytes": each.resident}}
        for card, (busy, used) in enumerate(each.gpus):
            yield counter | {"name": f"GPU {card}", "args": {"busy": busy, "bytes": used}}


def write(
    folder: str, result: Mapping[str, Any], timeline: Timeline, gauges: Sequence[Gauge]
) -> dict[str, str]:
    """Returns the paths."""
    report = write_page(folder, "profile", _STYLE, _page(result, timeline, gauges))
    trace = os.path.join(folder, "trace.json")
    with replacing(trace) as draft, open(draft, "w", encoding="utf-8") as file:
        for number, event in enumerate(_events(timeline, gauges)):
            file.write((",\n" if number else '{"traceEvents": [\n') + json.dumps(event))
        file.write("\n]}\n")
    return {"report": report, "trace": trace}
