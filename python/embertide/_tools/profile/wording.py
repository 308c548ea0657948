"""A profile's figures in words, for the terminal and the report alike."""

import datetime
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from ... import _core
from ..row_sizes import savings_text
from .timeline import MEANINGS

Rows: TypeAlias = list[tuple[str, str]]

_RATES = {
    "duplicate_rate": "ids that repeat within a lookup",
    "hit_rate": "keys that needed no disk",
    "fetched_ahead_rate": "disk reads made ahead",
    "device_hit_rate": "keys found on the device",
    "product_share": "threads' time in matrix products",
}
_PARTS = {
    "rows": "rows and their optimizer state",
    "indexes": "indexes",
    "network": "network",
    "rest": "the rest: reader, buffers, libraries",
    "resident": "resident at the end",
    "peak": "resident at most",
}


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 100 else str(datetime.timedelta(seconds=round(seconds)))


def stage_rows(result: Mapping[str, Any]) -> Rows:
    return [
        (MEANINGS[name], f"{spent:8.3f} s {spent / result['seconds']:7.1%}")
        for name, spent in result["stages"].items()
    ]


def _work(result: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    if "rows" in result:
        yield "trained", f"{result['rows']:,} rows, {result['samples_per_second']:,.0f} a second"
    yield from ((label, f"{result[name]:.1%}") for name, label in _RATES.items() if name in result)
    if "gflops" in result:
        rate, peak = result["gflops"], result["peak_gflops"]
        yield "GFLOP/s", f"{rate:,.1f}, or {rate / peak:.0%} of the measured peak of {peak:,.1f}"
    for number, card in enumerate(result.get("gpus", ())):
        yield f"GPU {number}", f"{card['busy']:.0%} busy, {_core.size_text(card['memory'])} in use"
    yield from ((name, f"{result[name]:.4f}") for name in ("auc", "logloss") if name in result)


def _compact_rows(result: Mapping[str, Any]) -> Rows:
    found = result.get("compact_rows")
    return [("compact rows", savings_text(found))] if found else []


def _whole_job(job: Mapping[str, Any], spilled: bool) -> Rows:
    size = _core.size_text
    caveat = ", or more once rows spill" if job["spills"] and not spilled else ""
    enough = f"; no row would spill with {size(job['memory_without_spilling'])}" * job["spills"]
    return [
        ("rows", f"{job['rows']:,}"),
        ("time", _duration(job["seconds"]) + caveat),
        ("keys", f"{job['keys']:,}"),
        ("memory of a process", size(job["memory"]) + enough),
        ("disk", f"{size(job['disk'])}; the saved model takes {size(job['saved'])}"),
        *_compact_rows(job),
    ]


def sections(result: Mapping[str, Any]) -> dict[str, Rows]:
    """All but the stages."""
    found = {
        "Work": list(_work(result)),
        "Memory": [(_PARTS[name], _core.size_text(n)) for name, n in result["memory"].items()],
    }
    found["Memory"] += [] if "projection" in result else _compact_rows(result)
    if job := result.get("projection"):
        found["The whole job, projected"] = _whole_job(job, result.get("hit_rate", 1) < 1)
    return {title: rows for title, rows in found.items() if rows}


def as_text(result: Mapping[str, Any]) -> str:
    parts = {f"Where {_duration(result['seconds'])} went": stage_rows(result)} | sections(result)
    lines = []
    for title, rows in parts.items():
        lines += [title, *(f"  {label:38}{value}" for label, value in rows), ""]
    return "\n".join([*lines, f"Bottleneck: {result['bottleneck']}", f"Try: {result['advice']}."])
