"""How near each network's step comes to the limit, and what the profiler's spans cost."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import embertide as et
from embertide import _core
from figures import record
from workloads import WORKLOADS, new_model, write_round

PEAK_TARGETS = {"dcn": 0.9, "mlp": 0.8, "wide": None}
SPAN_TARGET = 0.01


def span_seconds() -> float:
    """Of a span that is recorded. One that is not does a part of the same: a load and a branch."""
    table, ids, calls = et.Store(threads=1).table("one", 1), np.zeros(1, np.int64), 20_000

    def seconds() -> float:
        started = time.perf_counter()
        for _ in range(calls):
            table.lookup(ids)
        return time.perf_counter() - started

    costs = []
    for _ in range(15):
        off = seconds()
        _core.start_trace(100 * calls)
        costs.append((seconds() - off) / len(_core.take_spans()))
    return statistics.median(costs)


def measure(name: str, rounds: int) -> list[dict[str, float]]:
    """The peak is measured after each round, since the machine's speed drifts."""
    workload, model, found = WORKLOADS[name], None, []
    with tempfile.TemporaryDirectory() as folder:
        for number in range(rounds + 1):
            data = et.Dataset(write_round(workload, Path(folder), number), "click", workload.batch)
            model = model or new_model(workload, data.schema)
            before = _core.tallied()
            _core.start_trace(1_000_000)
            started = time.perf_counter()
            model.fit(data, verbose=False)
            seconds = time.perf_counter() - started
            spans = len(_core.take_spans())
            counts = {key: count - before[key] for key, count in _core.tallied().items()}
            store = model._inner.link.core
            peak = _core.peak_rate(store)
            figures = {
                "peak": peak,
                "of_peak": counts["product_operations"] / seconds / peak,
                "in_products": counts["product_nanoseconds"] / 1e9 / seconds / store.threads,
                "spans_a_second": spans / seconds,
            }
            found.append(figures)
    return found[1:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds, span = parser.parse_args().rounds, span_seconds()
    print(f"a recorded span takes {span * 1e9:.0f} ns")
    record("profiler", "span", ns=span * 1e9)
    for name, target in PEAK_TARGETS.items():
        found = measure(name, rounds)
        median = {key: statistics.median(each[key] for each in found) for key in found[0]}
        share, cost = median["of_peak"], median["spans_a_second"] * span
        verdict = f", target {target}, {'met' if share >= target else 'MISSED'}" if target else ""
        print(f"{name}: {share:.2f} of a peak of {median['peak'] / 1e9:.0f} GFLOP/s{verdict}")
        print(f"  {median['in_products']:.2f} of the threads' time is in products")
        record("products", name, share=median["in_products"])
        print(f"  spans cost {cost:.4%} when on, {'met' if cost < SPAN_TARGET else 'MISSED'}")


if __name__ == "__main__":
    main()
