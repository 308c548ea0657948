"""Times Embertide beside PyTorch. Each side has a process, and they take turns on the same data."""

import argparse
import statistics
import tempfile
from pathlib import Path

import embertide as et
from processes import Worker
from workloads import WORKLOADS, Workload, write_round

# Keeping freed memory, in huge pages, spares PyTorch the page faults of its large temporaries.
TUNED_ALLOCATOR = {
    "GLIBC_TUNABLES": "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=17179869184"
    ":glibc.malloc.hugetlb=1",
}
SIDES = {
    "embertide": ("embertide_side", "EmbertideSide", {}),
    "pytorch": ("pytorch_peer", "PyTorchSide", {}),
    "pytorch, tuned allocator": ("pytorch_peer", "PyTorchSide", TUNED_ALLOCATOR),
}


def measure(workload: Workload, rounds: int) -> dict[str, list[float]]:
    """Milliseconds a step for each side, in each round after one to warm up."""
    workers = {
        label: Worker(module, name, workload, environment=environment)
        for label, (module, name, environment) in SIDES.items()
    }
    times: dict[str, list[float]] = {label: [] for label in SIDES}
    with tempfile.TemporaryDirectory() as folder:
        for number in range(rounds + 1):
            path = write_round(workload, Path(folder), number)
            for label, worker in workers.items():
                times[label].append(worker.call("run", path) * 1000 / workload.steps)
    for worker in workers.values():
        worker.close()
    return {label: each[1:] for label, each in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    print("{kernels} kernels, {threads} threads, {blas}".format(**et.check()))
    for name in options.workloads:
        workload = WORKLOADS[name]
        times = measure(workload, options.rounds)
        medians = {label: statistics.median(each) for label, each in times.items()}
        ours = medians.pop("embertide")
        ratio = min(medians.values()) / ours
        verdict = "met" if ratio >= workload.target else "MISSED"
        print(f"{name}: {ratio:.2f} times the faster PyTorch, target {workload.target}, {verdict}")
        for label, each in times.items():
            spread = f"{min(each):.1f} to {max(each):.1f}"
            print(f"  {label:26}{statistics.median(each):7.1f} ms a step ({spread})", flush=True)


if __name__ == "__main__":
    main()
