"""Times Embertide beside PyTorch. Each side has a process, and they take turns on the same data."""

import argparse
import functools
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

import embertide as et
from processes import Worker
from workloads import WORKLOADS, write_round

# Keeping freed memory, in huge pages, spares PyTorch the page faults of its large temporaries.
TUNED_ALLOCATOR = {
    "GLIBC_TUNABLES": "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=17179869184"
    ":glibc.malloc.hugetlb=1",
}


def sides_of(ours: tuple[object, ...], peer: tuple[object, ...]) -> dict[str, list[Worker]]:
    """Each is a module, a class and its arguments."""
    return {
        "Embertide": [Worker(*ours)],
        "PyTorch": [Worker(*peer), Worker(*peer, environment=TUNED_ALLOCATOR)],
    }


def compare(
    name: str,
    sides: dict[str, list[Worker]],
    write: Callable[[Path, int], Path],
    steps: int,
    targets: dict[str, float | None],
    rounds: int,
) -> None:
    """The first side is ours. A side's second worker has the tuned allocator. The faster counts.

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
    best = {label: min(statistics.median(times[w]) for w in side) for label, side in sides.items()}
    for label, target in targets.items():
        ratio = best[label] / next(iter(best.values()))
        verdict = f", target {target}, {'met' if ratio >= target else 'MISSED'}" if target else ""
        print(f"{name}: {ratio:.2f} times {label}{verdict}")
    for label, side in sides.items():
        for worker, suffix in zip(side, ("", ", tuned allocator"), strict=False):
            each = times[worker]
            spread = f"{min(each):.1f} to {max(each):.1f}"
            median = statistics.median(each)
            print(f"  {label + suffix:30}{median:7.1f} ms a step ({spread})", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    print("{kernels} kernels, {threads} threads, {blas}".format(**et.check()))
    for name in options.workloads:
        each = WORKLOADS[name]
        sides = sides_of(
            ("embertide_side", "EmbertideSide", each), ("pytorch_peer", "PyTorchSide", each)
        )
        compare(
            name,
            sides,
            functools.partial(write_round, each),
            each.steps,
            {"PyTorch": each.target},
            options.rounds,
        )


if __name__ == "__main__":
    main()
