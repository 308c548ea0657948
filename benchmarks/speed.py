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


def sides_of(ours: tuple[object, ...], peer: tuple[object, ...]) -> dict[str, Worker]:
    """Each is a module, a class and its arguments."""
    return {
        "embertide": Worker(*ours),
        "pytorch": Worker(*peer),
        "pytorch, tuned allocator": Worker(*peer, environment=TUNED_ALLOCATOR),
    }


def compare(
    name: str,
    sides: dict[str, Worker],
    write: Callable[[Path, int], Path],
    steps: int,
    target: float,
    rounds: int,
) -> None:
    """`write` makes a round's data in a folder. One round more than `rounds` warms up."""
    times: dict[str, list[float]] = {label: [] for label in sides}
    with tempfile.TemporaryDirectory() as folder:
        for number in range(rounds + 1):
            path = write(Path(folder), number)
            for label, worker in sides.items():
                seconds = worker.call("run", path)
                times[label] += [seconds * 1000 / steps] if number else []
    for worker in sides.values():
        worker.close()
    ours, *theirs = map(statistics.median, times.values())
    ratio = min(theirs) / ours
    verdict = "met" if ratio >= target else "MISSED"
    print(f"{name}: {ratio:.2f} times the faster PyTorch, target {target}, {verdict}")
    for label, each in times.items():
        spread = f"{min(each):.1f} to {max(each):.1f}"
        print(f"  {label:26}{statistics.median(each):7.1f} ms a step ({spread})", flush=True)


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
            each.target,
            options.rounds,
        )


if __name__ == "__main__":
    main()
