"""A profile's files: one HTML page that needs nothing else, and a trace for Perfetto."""

import html
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ... import _core
from ..._base.messages import printable
from ..._base.output import replacing
from . import plots
from .recording import Gauge
from .timeline import MEANINGS, NAMES, Timeline, shown
from .wording import sections, stage_rows

MOST_EVENTS = 500_000
MOST_TABLES = 30
_COLOURS = "f0e442 e69f00 009e73 d55e00 882255 56b4e9 0072b2 7fcf9f cc79a7 7570b3 999999"
_STYLE = """
:root { color-scheme: light dark }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 900px; margin: 2em auto; padding: 0 1em }
h2 { font-size: 1.1em; margin: 1.6em 0 .4em }
table { border-collapse: collapse; width: 100%; table-layout: fixed }
th, td { padding: 2px 12px 2px 0; text-align: left; font-weight: normal; overflow-wrap: anywhere }
td { font-variant-numeric: tabular-nums }
tr { border-top: 1px solid #8883 }
td div { height: 12px; min-width: 3px }
rect { shape-rendering: crispEdges }
text { font-size: 12px; fill: currentColor }
.axis { fill: none; stroke: #888 }
polyline { fill: none; stroke: #0072b2; stroke-width: 2 }
""" + "".join(
    f".{name} {{ fill: #{colour}; background: #{colour} }}\n"
    for name, colour in zip(MEANINGS, _COLOURS.split(), strict=True)
)


def _text(value: object) -> str:
    return html.escape(printable(value))


def _table(title: str, rows: Iterable[tuple[str, str]], bars: Sequence[str] = ()) -> str:
    lines = (
        f"<tr><th>{_text(label)}</th><td>{_text(value)}</td>{bars[i] if bars else ''}</tr>"
        for i, (label, value) in enumerate(rows)
    )
    return f"<h2>{title}</h2><table>{''.join(lines)}</table>"


def _page(result: Mapping[str, Any], timeline: Timeline, gauges: Sequence[Gauge]) -> Iterator[str]:
    yield (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
        '<meta name="viewport" content="width=device-width">'
        f"<title>Embertide profile</title><style>{_STYLE}</style>"
        f"<h1>Bottleneck: {result['bottleneck']}</h1><p>Try: {_text(result['advice'])}.</p>"
    )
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


def make_folder(folder: str) -> None:
    """Finds before a profile what would otherwise fail after it."""
    if os.path.lexists(folder) and not os.path.isdir(folder):
        raise ValueError(f"cannot write the report to {folder}: it is not a folder")
    os.makedirs(folder, exist_ok=True)
    if not os.access(folder, os.W_OK | os.X_OK):
        raise PermissionError(f"cannot write the report to {folder}: it is not writable")


def write(
    folder: str, result: Mapping[str, Any], timeline: Timeline, gauges: Sequence[Gauge]
) -> dict[str, str]:
    """Returns the paths."""
    report, trace = (os.path.join(folder, name) for name in ("report.html", "trace.json"))
    with replacing(report) as draft:
        Path(draft).write_text("\n".join(_page(result, timeline, gauges)), encoding="utf-8")
    with replacing(trace) as draft, open(draft, "w", encoding="utf-8") as file:
        for number, event in enumerate(_events(timeline, gauges)):
            file.write((",\n" if number else '{"traceEvents": [\n') + json.dumps(event))
        file.write("\n]}\n")
    return {"report": report, "trace": trace}
