"""From a recording to figures, a bottleneck and advice."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from ... import _core
from ..._tables.link import Link
from ..._tables.stored import StoredTable
from ..row_sizes import savings
from .recording import Recording
from .timeline import MEANINGS, shown

# The stages that count towards each bottleneck.
CAUSES = {
    "input": ("input",),
    "disk": ("disk",),
    "embedding": ("lookup", "update", "device"),
    "network": ("forward", "backward", "weights", "compute"),
    "communication": ("communication",),
}

# For `embertide profile`, and for a loop in Python.
_ADVICE = {
    "input": (
        "rewrite text, compressed or remote data as local Parquet with `embertide convert`; read "
        "several files at once with --streams; keep a small data set in memory with --cache",
        "prepare batches ahead and in parallel: DataLoader's num_workers, tf.data's prefetch and "
        "num_parallel_calls, or files read by embertide.Dataset",
    ),
    "disk": (
        "raise --memory, take --rows fp16, put --spill-dir on a local SSD, or keep rare ids out "
        "with --min-count",
        "raise the store's memory, give its tables rows='fp16', put its path on a local SSD, or "
        "tell it the coming ids with prefetch",
    ),
    "embedding": (
        "lower --dim, take --table-optimizer rowwise_adagrad, or raise --batch-size, in which more "
        "ids repeat",
        "serve all fields in one call with accelerate or EmbeddingCollection, narrow the rows, or "
        "raise the batch size, in which more ids repeat",
    ),
    "device": (
        "raise --device-memory, so that fewer rows move in each step",
        "raise the store's device_memory, so that fewer rows move in each step",
    ),
    "network": (
        "narrow --hidden, or add cores with --threads or --processes, or take --device cuda",
        "narrow the network, raise the batch size, or add cores or a GPU; more RAM will not help",
    ),
    "small products": (
        "raise --batch-size, since the matrix products run at under half of this machine's peak",
        "raise the batch size, since the matrix products run at under half of this machine's peak",
    ),
    "communication": (
        "raise --batch-size, or take fewer --processes with more --threads each; a process that is "
        "slower than the others shows here too",
        "raise the batch size, or take fewer processes with more threads each; a process that is "
        "slower than the others shows here too",
    ),
}


def _rates(counts: Mapping[str, int]) -> dict[str, float]:
    """Those that have something to count."""
    fractions = {
        "duplicate_rate": (counts["ids"] - counts["distinct_keys"], counts["ids"]),
        "hit_rate": (counts["memory_hits"], counts["memory_hits"] + counts["disk_hits"]),
        "fetched_ahead_rate": (counts["fetched_ahead"], counts["disk_hits"]),
        "device_hit_rate": (counts["device_hits"], counts["device_hits"] + counts["device_misses"]),
    }
    return {name: part / whole for name, (part, whole) in fractions.items() if whole > 0}


def _products(counts: Mapping[str, int], seconds: float, store: Link) -> dict[str, float]:
    figures = {
        "gflops": counts["product_operations"] / seconds / 1e9,
        "peak_gflops": _core.peak_rate(store.core) / 1e9,
    }
    if store.device.kind == "cpu":
        figures["product_share"] = (
            counts["product_nanoseconds"] / 1e9 / seconds / store.core.threads
        )
    return figures


def _memory(recording: Recording, stores: Sequence[Link], network_bytes: int) -> dict[str, int]:
    parts = Counter(rows=0)
    for link in stores:
        parts.update(_core.memory_parts(link.core))
    parts["network"] = network_bytes
    resident = recording.gauges[-1].resident
    parts["rest"] = max(resident - parts.total(), 0)
    return {name: size for name, size in parts.items() if size} | {
        "resident": resident,
        "peak": max(each.resident for each in recording.gauges),
    }


def _tables(stores: Sequence[Link]) -> list[tuple[dict[str, Any], int]]:
    return [
        (StoredTable(link, number).settings, link.core.table_size(number))
        for link in stores
        for number in range(link.core.table_count())
    ]


def _gpus(recording: Recording) -> list[dict[str, float]]:
    readings = [each.gpus for each in recording.gauges if each.gpus]
    return [
        {"busy": sum(busy for busy, _ in card) / len(card), "memory": max(used for _, used in card)}
        for card in zip(*readings, strict=True)
    ]


def find(
    recording: Recording,
    seconds: Mapping[str, float],
    stores: Sequence[Link],
    *,
    command: bool,
    network_bytes: int = 0,
    start_weight: float = 0.0,
) -> dict[str, Any]:
    """`seconds` is by stage. `start_weight` of the first batch's wait counts against input."""
    wall, counts = sum(seconds.values()), recording.counts
    unused = ("compute",) if command else ("start", "other")
    stages = {name: 0.0 for name in MEANINGS if name not in unused}
    for name, spent in seconds.items():
        if shown(name) in stages:
            stages[shown(name)] += spent
    result: dict[str, Any] = {"seconds": wall, "stages": stages, **_rates(counts)}
    if counts["product_operations"] and stores:
        result |= _products(counts, wall, stores[0])
    result["memory"] = _memory(recording, stores, network_bytes)
    result |= savings(_tables(stores))
    if gpus := _gpus(recording):
        result["gpus"] = gpus

    causes = {cause: sum(seconds[name] for name in names) for cause, names in CAUSES.items()}
    causes["input"] += start_weight * seconds["start"]
    topic = bottleneck = max(causes, key=causes.__getitem__)
    if bottleneck == "embedding" and seconds["device"] > causes["embedding"] / 2:
        topic = "device"
    if bottleneck == "network" and "gflops" in result:
        while_busy = result["gflops"] * wall / causes["network"]
        topic = "small products" if while_busy < result["peak_gflops"] / 2 else topic
    return result | {"bottleneck": bottleneck, "advice": _ADVICE[topic][not command]}
