"""The `spill` workload: 12 GB of rows in a 1.2 GB budget. It needs 45 GB of disk, 16 of RAM."""

import argparse
import ctypes
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from embertide._tools.planted import scrambled
from processes import Worker
from workloads import DIM, HUGE, SPILL, read_round, write_round

BUDGET = 1_200_000_000
ROW_BYTES = sum(HUGE) * DIM * 12
ROUNDS = 5
FIO_SECONDS = 3
WARM_UP = {"mlp": 3, "dcn": 1, "table": 4}  # rounds
PEER = Path(__file__).resolve().parents[1] / "build" / "rocksdb_peer"


def show(measure: str, figure: str, met: bool) -> None:
    print(f"{measure}: {figure}, {'met' if met else 'MISSED'}", flush=True)


def disk_read_rate(folder: Path) -> float:
    """Random 512-byte direct reads a second on the store's own files, at depth 256, by fio."""
    files = ":".join(
        str(path) for path in sorted(folder.rglob("*.seg"), key=lambda p: -p.stat().st_size)[:20]
    )
    flags = "--name=read --readonly --rw=randread --bs=512 --direct=1 --ioengine=io_uring"
    flags += " --iodepth=256 --iodepth_batch_submit=32 --iodepth_batch_complete_max=256"
    flags += f" --norandommap --runtime={FIO_SECONDS} --time_based --output-format=json"
    output = subprocess.check_output(["fio", *flags.split(), f"--filename={files}"])
    return json.loads(output)["jobs"][0]["read"]["iops"]


def read_cost(folder: Path) -> float:
    """The processor seconds that one of fio's reads takes from loops that fill every core.

    That counts the kernel's work, and in a virtual machine the host's, if it runs on these cores.
    """
    cores = len(os.sched_getaffinity(0))
    loops = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(cores)]

    def seconds_run() -> float:
        times = (Path(f"/proc/{loop.pid}/schedstat").read_text().split()[0] for loop in loops)
        return sum(map(int, times)) / 1e9

    try:
        before, started = seconds_run(), time.perf_counter()
        rate = disk_read_rate(folder)
        lost = cores * (time.perf_counter() - started) - (seconds_run() - before)
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()
    return lost / (rate * FIO_SECONDS)


def cached_bytes(folder: Path) -> int:
    """How much of the segments the page cache holds, by mincore."""
    total = 0
    for path in folder.rglob("*.seg"):
        if path.stat().st_size:
            mapped = np.memmap(path, mode="r")
            pages = np.zeros(len(mapped) // 4096 + 1, np.uint8)
            failed = ctypes.CDLL(None).mincore(
                mapped.ctypes, ctypes.c_size_t(len(mapped)), pages.ctypes
            )
            assert not failed
            total += int((pages & 1).sum()) * 4096
    return total


def medians(rounds: list[dict[str, float]]) -> dict[str, float]:
    return {key: statistics.median(each[key] for each in rounds) for key in rounds[0]}


def compare_with_ram(name: str, spill: Worker, ram: Worker, folder: Path) -> None:
    ours, theirs, rates = [], [], []
    for number in range(WARM_UP[name] + ROUNDS):
        path = write_round(SPILL[name], folder / name, number + 100 * (name == "dcn"))
        figures = spill.call("run", name, path), ram.call("run", name, path)
        if number >= WARM_UP[name]:
            ours.append(figures[0])
            theirs.append(figures[1])
            rates += [disk_read_rate(folder / "spill")] if name == "mlp" else []
    step, ram_step = medians(ours), medians(theirs)["seconds"]
    ratio = ram_step / step["seconds"]
    print(
        f"{name}: {step['seconds'] * 1000:.1f} ms a step, "
        f"of which {step['disk_wait_seconds'] * 1000:.1f} waiting; "
        f"{step['disk_hits']:,.0f} misses, {step['memory_hits']:,.0f} hits; "
        f"{ram_step * 1000:.1f} ms in RAM, so {ratio:.2f} of that rate"
    )
    cost = statistics.median(read_cost(folder / "spill") for _ in range(3))
    least = ram_step + step["disk_hits"] * cost / len(os.sched_getaffinity(0))
    print(
        f"a read by fio takes {cost * 1e6:.1f} µs from busy cores, "
        f"so the step in RAM and the reads alone come to {least * 1000:.1f} ms"
    )
    if name == "dcn":
        show("dcn against RAM", f"{ratio:.2f}, target 0.9", ratio >= 0.9)
        return
    rate = statistics.median(rates)
    times = step["seconds"] / max(ram_step, step["disk_hits"] / rate)
    show(
        f"mlp against its floor, at {rate:,.0f} reads/s", f"{times:.2f}, target 1.25", times <= 1.25
    )


def compare_with_rocksdb(spill: Worker, folder: Path) -> None:
    keys = [scrambled(np.arange(size, dtype=np.uint64), field) for field, size in enumerate(HUGE)]
    np.sort(np.concatenate(keys).view(np.uint64)).tofile(folder / "keys")
    workload, ours, theirs = SPILL["table"], [], []
    arguments = [PEER, folder / "rocksdb", folder / "keys", BUDGET, workload.batch * len(HUGE)]
    with subprocess.Popen(list(map(str, arguments)), stdin=-1, stdout=-1, text=True) as peer:
        for number in range(WARM_UP["table"] + ROUNDS):
            ids = read_round(write_round(workload, folder / "table", 200 + number))[2]
            ids.tofile(folder / "ids")
            np.save(folder / "ids.npy", ids.reshape(workload.steps, workload.batch, -1))
            print(folder / "ids", file=peer.stdin, flush=True)
            theirs.append(float(peer.stdout.readline()) / workload.steps)
            ours.append(spill.call("run", "table", folder / "ids.npy")["seconds"])
    shutil.rmtree(folder / "rocksdb")
    step, peer_step = (statistics.median(each[WARM_UP["table"] :]) for each in (ours, theirs))
    figure = f"{step * 1000:.0f} against {peer_step * 1000:.0f} ms, "
    figure += f"{peer_step / step:.1f} times, target 2"
    show("lookup and update against RocksDB", figure, peer_step >= 2 * step)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dir", default="build", help="a folder on the disk to measure")
    with tempfile.TemporaryDirectory(dir=parser.parse_args().dir) as name:
        folder = Path(name).resolve()
        sample = write_round(SPILL["mlp"], folder, 999)
        spill = Worker("spill_side", "SpillSide", BUDGET, folder / "spill", sample)
        ram = Worker("spill_side", "SpillSide", 10**12, folder / "ram", sample)
        for network in ("mlp", "dcn"):
            compare_with_ram(network, spill, ram, folder)
        ram.close()
        compare_with_rocksdb(spill, folder)
        written, seconds = spill.call("checkpoint_twice", folder)
        share = written / ROW_BYTES
        show(
            "a checkpoint after 1% changed",
            f"{share:.2%} in {seconds:.1f} s, target 5%",
            share < 0.05,
        )
        totals = spill.call("totals")
        show("peak resident memory", f"{totals['peak']:,} of {BUDGET:,}", totals["peak"] <= BUDGET)
        index = totals["disk_index_bytes"] / totals["keys_on_disk"]
        show("index", f"{index:.2f} bytes a key on disk, target 10", index <= 10)
        print(
            f"{totals['keys_in_memory']:,} rows in memory, {totals['disk_bytes']:,} bytes on disk,"
        )
        print(f"of which the page cache holds {cached_bytes(folder / 'spill'):,}")
        spill.close()


if __name__ == "__main__":
    main()
