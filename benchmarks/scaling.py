"""Times two processes beside one, and beside PyTorch's DistributedDataParallel. Counts bytes sent.

Every process has one thread, and is pinned to a core of its own.
"""

import argparse
import dataclasses
import os
import statistics
import tempfile
import time
from pathlib import Path
from unittest import mock

import embertide as et
from embertide._dist import cores, group
from figures import record
from speed import TUNED_ALLOCATOR
from workloads import WORKLOADS, new_model, write_round

WORKLOAD = WORKLOADS["mlp"]


def write_halves(folder: Path, number: int) -> Path:
    """Two files, for two streams."""
    half = dataclasses.replace(WORKLOAD, steps=WORKLOAD.steps // 2)
    (path := folder / str(number)).mkdir()
    for part in range(2):
        [file] = write_round(half, folder, 2 * number + part).glob("*.parquet")
        file.rename(path / f"{part}.parquet")
    return path


def embertide(paths: list[Path]) -> list[float]:
    model, seconds = None, []
    for path in paths:
        data = et.Dataset(path, "click", WORKLOAD.batch, streams=et.world_size())
        model = model or new_model(WORKLOAD, data.schema, threads=1)
        started = time.perf_counter()
        model.fit(data, verbose=False)
        seconds.append(time.perf_counter() - started)
    return seconds


def pytorch(paths: list[Path]) -> list[float]:
    import torch

    from pytorch_peer import DistributedSide

    torch.set_num_threads(1)
    side = DistributedSide(WORKLOAD)
    return [side.run(path) for path in paths]


def traffic(path: Path) -> tuple[float, float]:
    """Rank 0's bytes in a step: to the others by all-to-all, and given to the all-reduce."""
    data, meter = et.Dataset(path, "click", WORKLOAD.batch), group.current().meter
    model = new_model(WORKLOAD, data.schema, threads=1)
    before = meter.exchanged, meter.reduced
    steps = model.fit(data, verbose=False)["steps"]
    return (meter.exchanged - before[0]) / steps, (meter.reduced - before[1]) / steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="in each turn, after one to warm up")
    parser.add_argument("--turns", type=int, default=2)
    options = parser.parse_args()
    everywhere = os.sched_getaffinity(0)
    with tempfile.TemporaryDirectory() as folder:
        paths = [write_halves(Path(folder), i) for i in range(options.rounds + 1)]
        times: dict[str, list[float]] = {}

        def add(name: str, seconds: list[float]) -> None:
            times.setdefault(name, []).extend(each * 1000 / WORKLOAD.steps for each in seconds[1:])

        for _ in range(options.turns):
            os.sched_setaffinity(0, cores.share(everywhere, 0, len(everywhere)))
            add("one process", embertide(paths))
            os.sched_setaffinity(0, sorted(everywhere)[:2])
            add("two processes", et.parallel(2, engine="mpi")(embertide)(paths))
            for name, environment in {"DDP": {}, "DDP, tuned allocator": TUNED_ALLOCATOR}.items():
                with mock.patch.dict(os.environ, environment):
                    add(name, et.parallel(2, engine="torch")(pytorch)(paths))
        os.sched_setaffinity(0, everywhere)
        one, two, *peers = map(statistics.median, times.values())
        for name, peer, target in (
            ("one process of Embertide", one, 1.6),
            ("PyTorch's DDP on two", min(peers), 1.5),
        ):
            record("processes", name, ours=two, peer=peer, ratio=(ratio := peer / two))
            verdict = "met" if ratio >= target else "MISSED"
            print(f"two processes: {ratio:.2f} times {name}, target {target}, {verdict}")
        for name, each in times.items():
            spread = f"{min(each):.1f} to {max(each):.1f}"
            print(f"  {name:30}{statistics.median(each):7.1f} ms a step ({spread})", flush=True)
        for processes in (2, 4, 8):
            exchanged, reduced = et.parallel(processes, engine="mpi")(traffic)(paths[0])
            record("traffic", str(processes), sent=exchanged, reduced=reduced)
            print(
                f"{processes} processes: {exchanged:,.0f} bytes sent a step, {reduced:,.0f} reduced"
            )


if __name__ == "__main__":
    main()
