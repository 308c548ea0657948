"""Times Embertide beside PyTorch on one GPU, and a table of ten times the device budget.

Each side makes one pass over a case's data, which warms it up and makes our rows. It then repeats
the pass for at least two seconds.
"""

import argparse
import dataclasses
import gc
import math
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch

from gpu_sides import Filled, Model, PlainPyTorch, Side, Table, Tables, WidePyTorch
from speed import print_ratio
from workloads import DIM, WORKLOADS, Workload, write_round

TARGETS = {"table": 5.0, "dcn": 2.0, "tiered": 0.8}
# What NVIDIA's DynamicEmb reports for that case on an H100, in the README of its benchmarks.
DYNAMICEMB_MS = 1.59


def with_batch(workload: Workload, batch: int) -> Workload:
    """A pass has about 50 million ids, in 32 to 256 steps."""
    steps = min(max(50_000_000 // (batch * len(workload.sizes)), 32), 256)
    return dataclasses.replace(workload, batch=batch, steps=steps)


CASES = {name: with_batch(each, each.batch) for name, each in WORKLOADS.items()}
CASES |= {
    f"{name}-{batch}": with_batch(WORKLOADS[name], batch)
    for name in ("table", "mlp", "dcn")
    for batch in (16_384, 65_536)
}
CASES |= {"tiered": CASES["mlp"], "dynamicemb": Workload((1_600_000,) * 10, 1.05, 104_857, 32)}


def shrunk(workload: Workload, factor: int) -> Workload:
    sizes = tuple(math.ceil(size / factor) for size in workload.sizes)
    batch, steps = math.ceil(workload.batch / factor), max(workload.steps // factor, 4)
    return dataclasses.replace(workload, sizes=sizes, batch=batch, steps=steps)


def sides_of(name: str, case: Workload, device: str, data: Path) -> dict[str, Callable[[], Side]]:
    """The first is ours, and the second its peer."""
    if name == "tiered":
        whole = sum(case.sizes) * DIM * 3 * 4  # Adam keeps two more floats for each
        return {
            "a tenth fits": lambda: Filled(case, device, data, whole // 10),
            "all fits": lambda: Filled(case, device, data),
        }
    ours, peer = Model if case.hidden else Table, PlainPyTorch
    if name == "dynamicemb":
        ours, peer = Tables, WidePyTorch
    return {
        "Embertide": lambda: ours(case, device, data),
        "PyTorch": lambda: peer(case, device, data),
    }


def measure(label: str, side: Side, steps: int, least_seconds: float) -> float:
    """Milliseconds a step."""
    first = side.passes(1)
    count, seconds = 0, 0.0
    while seconds < least_seconds:
        more = math.ceil((least_seconds - seconds) * count / seconds) if count else 1
        count, seconds = count + more, seconds + side.passes(more)
    each = seconds * 1000 / (count * steps)
    print(
        f"  {label:14}{each:8.3f} ms a step, over {count * steps} steps in {seconds:.1f} s; "
        f"{first * 1000 / steps:.3f} in the first pass",
        flush=True,
    )
    return each


def compare(name: str, case: Workload, device: str, least_seconds: float) -> None:
    print(f"{name}: batches of {case.batch}, {case.batch * len(case.sizes):,} ids a step")
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        data = write_round(case, Path(folder), 0)
        for label, make in sides_of(name, case, device, data).items():
            found[label] = measure(label, make(), case.steps, least_seconds)
            # The next side gets all of the card's memory.
            gc.collect()
            torch.cuda.empty_cache()
    if device == "emulated":
        return
    (_, ours), (peer, theirs) = found.items()
    print_ratio(name, theirs / ours, peer, TARGETS.get(name))
    if name == "dynamicemb":
        print_ratio(name, DYNAMICEMB_MS / ours, "what DynamicEmb reports for an H100", None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--device", default="cuda", help="`emulated` only tries this script out")
    parser.add_argument("--seconds", type=float, help="the least for a side (default: 2)")
    options = parser.parse_args()
    if unknown := [name for name in options.cases if name not in CASES]:
        parser.error(f"there is no case {unknown[0]!r}")
    trial = options.device == "emulated"
    if trial:
        print("On the emulated device each case is 256 times smaller, and its times mean nothing.")
    for name in options.cases:
        case = shrunk(CASES[name], 256) if trial else CASES[name]
        compare(name, case, options.device, options.seconds or (0.05 if trial else 2))


if __name__ == "__main__":
    main()
