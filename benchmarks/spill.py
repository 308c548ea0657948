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
from figures import record
from processes import Worker
from workloads import DIM, HUGE, SPILL, read_round, write_round

BUDGET = 1_200_000_000
ROW_BYTES = sum(HUGE) * DIM * 12
ROUNDS = 5
FIO_SECONDS = 3
WARM_UP = {"mlp": 3, "dcn": 1, "table": 4}  # rounds
TARGETS = {"mlp": 0.5, "dcn": 0.85, "compact": 0.65}  # of the rate in memory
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


def compare_with_ram(case: str, spill: Worker, ram: Worker, folder: Path) -> None:
    name = "mlp" if case == "compact" else case
    ours, theirs, rates = [], [], []
    for number in range(WARM_UP[name] + ROUNDS):
        path = write_round(SPILL[name], folder / case, number + 100 * (name == "dcn"))
        figures = spill.call("run", name, path), ram.call("run", name, path)
        if number >= WARM_UP[name]:
            ours.append(figures[0])
            theirs.append(figures[1])
            rates += [disk_read_rate(folder / "spill")] if case == "mlp" else []
    step, ram_step = medians(ours), medians(theirs)["seconds"]
    ratio = ram_step / step["seconds"]
    print(
        f"{case}: {step['seconds'] * 1000:.1f} ms a step, "
        f"of which {step['disk_wait_seconds'] * 1000:.1f} waiting; "
        f"{step['disk_hits']:,.0f} misses, {step['memory_hits']:,.0f} hits; "
        f"{step['disk_reads']:,.0f} reads of {step['bytes_read'] / 1e6:.1f} MB; "
        f"{ram_step * 1000:.1f} ms in RAM"
    )
    record(
        "spill",
        case,
        ms=step["seconds"] * 1000,
        in_memory=ram_step * 1000,
        ratio=ratio,
        misses=step["disk_hits"],
        reads=step["disk_reads"],
        megabytes=step["bytes_read"] / 1e6,
        waiting=step["disk_wait_seconds"] * 1000,
    )
    show(f"{case} against RAM", f"{ratio:.2f}, target {TARGETS[case]}", ratio >= TARGETS[case])
    cost = statistics.median(read_cost(folder / "spill") for _ in range(3))
    least = ram_step + step["disk_reads"] * cost / len(os.sched_getaffinity(0))
    print(
        f"a small read by fio takes {cost * 1e6:.1f} µs from busy cores, "
        f"so the step in RAM and as many of those come to {least * 1000:.1f} ms"
    )
    if case != "mlp":
        return
    rate = statistics.median(rates)
    record("spill_disk", "fio", reads=rate)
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
    record("rocksdb", "table", ours=step * 1000, peer=peer_step * 1000)


def measure_checkpoint(spill: Worker, folder: Path) -> None:
    written, seconds = spill.call("checkpoint_twice", folder)
    share = written / ROW_BYTES
    figure = f"{share:.2%} in {seconds:.1f} s, target 5%"
    show("a checkpoint after 1% changed", figure, share < 0.05)
    record("checkpoint", "spill", share=share)


def show_totals(spill: Worker, folder: Path, rows: str) -> None:
    totals = spill.call("totals")
    show("peak resident memory", f"{totals['peak']:,} of {BUDGET:,}", totals["peak"] <= BUDGET)
    index = totals["disk_index_bytes"] / totals["keys_on_disk"]
    show("index", f"{index:.2f} bytes a key on disk, target 10", index <= 10)
    print(f"{totals['keys_in_memory']:,} rows in memory, {totals['disk_bytes']:,} bytes on disk,")
    print(f"of which the page cache holds {(cached := cached_bytes(folder / 'spill')):,}")
    record(
        "spill_memory",
        rows,
        peak=totals["peak"] / 1e9,
        index=index,
        rows=totals["keys_in_memory"],
        cached=cached,
    )


def measure(cases: list[str], parent: str) -> None:
    """The cases share one store."""
    with tempfile.TemporaryDirectory(dir=parent) as name:
        folder = Path(name).resolve()
        rows = write_round(SPILL["mlp"], folder, 999), "compact" in cases
        spill = Worker("spill_side", "SpillSide", BUDGET, folder / "spill", *rows)
        ram = Worker("spill_side", "SpillSide", 10**12, folder / "ram", *rows)
        for case in cases:
            if case in TARGETS:
                compare_with_ram(case, spill, ram, folder)
        ram.close()
        if "rocksdb" in cases:
            compare_with_rocksdb(spill, folder)
        if "checkpoint" in cases:
            measure_checkpoint(spill, folder)
        show_totals(spill, folder, "compact" if "compact" in cases else "fp32")
        spill.close()


def main() -> None:
    every = ["mlp", "dcn", "rocksdb", "checkpoint", "compact"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=every, help=f"of {', '.join(every)}")
    parser.add_argument("--dir", default="build", help="a folder on the disk to measure")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(every):
        parser.error(f"there is no case {min(unknown)}")
    if in_float32 := [case for case in options.cases if case != "compact"]:
        measure(in_float32, options.dir)
    if "compact" in options.cases:
        measure(["compact"], options.dir)


if __name__ == "__main__":
    main()
