"""Times Embertide beside PyTorch, the best stack and the limit.

Each side has a process, and they take turns on the same data.
"""

import argparse
import functools
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

import embertide as et
from figures import has_bfloat16, record
from processes import Worker
from workloads import WORKLOADS, write_round

# Keeping freed memory, in huge pages, spares PyTorch the page faults of its large temporaries.
TUNED_ALLOCATOR = {
    "GLIBC_TUNABLES": "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=17179869184"
    ":glibc.malloc.hugetlb=1",
}
# For each peer: our side that has its optimizer, and our targets over it.
PEERS = {
    "PyTorch": ("Embertide", {"table": 7.0, "mlp": 2.4, "dcn": 1.3, "wide": 4.5}),
    "the best stack": ("Embertide, Adagrad", {"mlp": 2.0, "dcn": 1.5}),
}
# A module, a class, and its arguments after the workload.
SIDES = {
    "Embertide": ("embertide_side", "EmbertideSide"),
    "PyTorch": ("pytorch_peer", "PyTorchSide"),
    "Embertide, Adagrad": ("embertide_side", "EmbertideSide", "Adagrad"),
    "the best stack": ("best_stack", "BestStackSide"),
    "Embertide, bf16": ("embertide_side", "EmbertideSide", "Adam", "bf16"),
    "the limit": ("embertide_side", "LimitSide"),
}
FLAGS = dict(zip(("ours", "pytorch", "adagrad", "best", "bf16", "limit"), SIDES, strict=True))


def with_both_allocators(*side: object) -> list[Worker]:
    return [Worker(*side), Worker(*side, environment=TUNED_ALLOCATOR)]


def sides_of(ours: tuple[object, ...], peer: tuple[object, ...]) -> dict[str, list[Worker]]:
    """Each is a module, a class and its arguments."""
    return {"Embertide": [Worker(*ours)], "PyTorch": with_both_allocators(*peer)}


def measure(
    name: str,
    sides: dict[str, list[Worker]],
    write: Callable[[Path, int], Path],
    steps: int,
    rounds: int,
) -> dict[str, float]:
    """Each side's median. Its second worker has the tuned allocator, and the faster counts.

    `write` makes a round's data in a folder. One round more than `rounds` warms up.
    """
    times: dict[Worker, list[float]] = {each: [] for side in sides.values() for each in side}
    with tempfile.TemporaryDirectory() as folder:
        for number in range(rounds + 1):
            path = write(Path(folder), number)
            for worker, found in times.items():
                seconds = worker.call("run", path)
                found += [seconds * 1000 / steps] if number else []
    for worker in times:
        worker.close()
    print(name)
    for label, side in sides.items():
        for worker, suffix in zip(side, ("", ", tuned allocator"), strict=False):
            each = times[worker]
            spread = f"{min(each):.1f} to {max(each):.1f}"
            print(f"  {label + suffix:32}{statistics.median(each):7.1f} ms a step ({spread})")
    return {label: min(statistics.median(times[w]) for w in side) for label, side in sides.items()}


def print_ratio(name: str, ratio: float, peer: str, target: float | None) -> None:
    verdict = f", target {target}, {'met' if ratio >= target else 'MISSED'}" if target else ""
    print(f"{name}: {ratio:.2f} times {peer}{verdict}", flush=True)


def compare(
    name: str,
    sides: dict[str, list[Worker]],
    write: Callable[[Path, int], Path],
    steps: int,
    targets: dict[str, float | None],
    rounds: int,
) -> dict[str, tuple[float, float]]:
    """The first side is ours. Gives our median and the peer's, for each peer."""
    best = measure(name, sides, write, steps, rounds)
    ours = next(iter(best.values()))
    for label, target in targets.items():
        print_ratio(name, best[label] / ours, label, target)
    return {label: (ours, best[label]) for label in targets}


def compare_workload(name: str, labels: list[str], rounds: int) -> None:
    workload, sides = WORKLOADS[name], {}
    for label in labels:
        side = (*SIDES[label][:2], workload, *SIDES[label][2:])
        sides[label] = with_both_allocators(*side) if label in PEERS else [Worker(*side)]
    best = measure(name, sides, functools.partial(write_round, workload), workload.steps, rounds)
    for peer, (ours, targets) in PEERS.items():
        if {peer, ours} <= best.keys():
            print_ratio(name, ratio := best[peer] / best[ours], peer, targets.get(name))
            table = "pytorch" if peer == "PyTorch" else "best_stack"
            record(table, name, ours=best[ours], peer=best[peer], ratio=ratio, rounds=rounds)
    if {"Embertide, bf16", "Embertide"} <= best.keys():
        print_ratio(f"{name} in bf16", best["Embertide"] / best["Embertide, bf16"], "float32", None)
        if workload.hidden and has_bfloat16():
            record("bf16", name, fp32=best["Embertide"], bf16=best["Embertide, bf16"])
    if {"the limit", "Embertide"} <= best.keys():
        limit = best["the limit"]
        rate = workload.operations() / limit / 1e6
        print(f"{name}: {limit / best['Embertide']:.3f} of the limit, {rate:.0f} GFLOP/s")
        if workload.hidden:
            record("limit", name, ours=best["Embertide"], least=limit, gflops=rate)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--sides", nargs="+", choices=FLAGS, default=list(FLAGS))
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    print("{kernels} kernels, {threads} threads, {blas}".format(**et.check()))
    for name in options.workloads:
        compare_workload(name, [FLAGS[each] for each in options.sides], options.rounds)


if __name__ == "__main__":
    main()
