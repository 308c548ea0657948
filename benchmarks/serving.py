"""Measures exports: accuracy, time to open, and speed beside PyTorch and onnxruntime."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import embertide as et
from figures import record
from processes import Worker
from speed import TUNED_ALLOCATOR
from workloads import WORKLOADS, new_model, write_round

WORKLOAD = WORKLOADS["mlp"]
CRITEO = Path(__file__).resolve().parents[2] / "shared/data/criteo"


def verdict(text: str, target: str, met: bool) -> None:
    print(f"{text}, target {target}, {'met' if met else 'MISSED'}", flush=True)


def accuracy(folder: Path, _: int) -> None:
    if not CRITEO.is_dir():
        print(f"accuracy is skipped, since {CRITEO} is absent")
        return
    data, test = et.Dataset(CRITEO / "train.tsv.gz", "c0"), CRITEO / "test.tsv.gz"
    model = et.models.DCN(data.schema, 16)
    auc = model.fit(data, test, verbose=False)["auc"]
    written = {name: model.export(folder / name, name) for name in ("fp32", "fp16", "int8")}
    gap = abs(et.Predictor(folder / "fp32").predict(test) - model.predict(test)).max()
    verdict(f"fp32: scores differ from the trainer's by at most {gap:.1e}", "1e-6", gap <= 1e-6)
    changes = {}
    for name in ("fp16", "int8"):
        changes[name] = change = et.Predictor(folder / name).evaluate(test)["auc"] - auc
        verdict(
            f"{name}: AUC changes by {change:+.6f} from {auc:.4f}", "0.001", abs(change) <= 1e-3
        )
    rows, whole = (written["fp32"][size] / written["int8"][size] for size in ("row_bytes", "bytes"))
    verdict(f"int8: rows are {rows:.2f} times smaller, and the folder {whole:.2f}", "3", rows >= 3)
    record(
        "export_accuracy",
        "Criteo",
        gap=gap,
        fp16=changes["fp16"],
        int8=changes["int8"],
        rows=rows,
        folder=whole,
    )


def prepare(folder: Path, kind: str, sides: tuple[str, ...]) -> dict[str, list[Worker]]:
    data = et.Dataset(
        [write_round(WORKLOAD, folder, n) for n in (100, 101)], "click", WORKLOAD.batch
    )
    model = et.models.LR(data.schema) if kind == "lr" else new_model(WORKLOAD, data.schema)
    model.fit(data, verbose=False)
    model.export(folder / "export")
    et.export(folder / "export", folder / "tables", format="parquet")
    return {
        side: [
            Worker("serving_sides", side, folder, environment=environment)
            for environment in [{}, TUNED_ALLOCATOR][: 1 + (side == "PyTorch")]
        ]
        for side in sides
    }


def take_turns(
    sides: dict[str, list[Worker]], paths: list[Path], rows: int, count: int
) -> dict[str, np.ndarray]:
    """Each side's median and 99th percentile in µs: the median over rounds, of its best form."""
    found: dict[str, dict[tuple[int, str], list[np.ndarray]]] = {side: {} for side in sides}
    for path in paths:
        for side, workers in sides.items():
            for number, worker in enumerate(workers):
                for form, seconds in worker.call("run", path, rows, count).items():
                    found[side].setdefault((number, form), []).append(
                        np.percentile(seconds, [50, 99])
                    )
    return {
        side: 1e6 * np.min([np.median(rounds[1:], 0) for rounds in forms.values()], 0)
        for side, forms in found.items()
    }


def close(sides: dict[str, list[Worker]]) -> None:
    for workers in sides.values():
        for worker in workers:
            worker.close()


def one_row(folder: Path, rounds: int) -> None:
    sides = prepare(folder, "mlp", ("Embertide", "PyTorch", "OnnxRuntime"))
    paths = [write_round(WORKLOAD, folder, number) for number in range(rounds + 1)]
    times = take_turns(sides, paths, 1, 3000)
    for side, (median, tail) in times.items():
        print(f"  {side:14}median {median:.1f} µs, p99 {tail:.1f}")
    record("one_row", "Embertide", median=times["Embertide"][0], p99=times["Embertide"][1])
    for side, target in {"PyTorch": 3, "OnnxRuntime": 1}.items():
        median, tail = times[side] / times["Embertide"]
        name = side.replace("OnnxRuntime", "onnxruntime")
        record(
            "one_row", name, median=times[side][0], p99=times[side][1], ratio=median, ratio_p99=tail
        )
        text = f"one row: {median:.2f} times {side} in the median, and {tail:.2f} at p99"
        verdict(text, str(target), min(median, tail) >= target)
    close(sides)


def batches(folder: Path, rounds: int) -> None:
    sides = prepare(folder, "lr", ("Embertide", "PyTorch", "PyTorchFromRaw"))
    paths = [write_round(WORKLOAD, folder, number) for number in range(rounds + 1)]
    for rows in (10, 100, 1000, 10_000, 200_000):
        times = take_turns(sides, paths, rows, min(max(100_000 // rows, 1), 500))
        ours, peer = times["Embertide"][0], times["PyTorch"][0]
        text = f"lr, {rows:,} rows: {ours:,.1f} µs ({1000 * ours / rows:.0f} ns a row)"
        text += f" against {peer:,.1f}, {peer / ours:.2f} times PyTorch"
        if rows >= 1000:
            verdict(text, "0.7", peer >= 0.7 * ours)
        else:
            print(text)
        print(f"  from raw ids, PyTorch takes {(raw := times['PyTorchFromRaw'][0]):,.1f} µs")
        record("batches", f"{rows:,}", ours=ours, peer=peer, ratio=peer / ours, raw=raw)
    close(sides)


def opening(folder: Path, rounds: int) -> None:
    """The files are dropped from the page cache before each round."""
    data = et.Dataset({"click": [0, 1], "id": [1, 2]}, "click", sparse="id")
    model = et.models.MLP(data.schema, 128, optimizer=et.SGD(0.1), memory="1GB", path=folder)
    for start in range(0, 8_600_000, 50_000):
        model.store["id"].lookup(np.arange(start, start + 50_000))
    model.save(folder / "model")
    del model
    started = time.perf_counter()
    command = ["export", folder / "model", "--out", folder / "export", "--memory", "400MB"]
    # A child starts with the peak of its parent, so a small one goes between.
    relay = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    arguments = [sys.executable, "-c", relay, sys.executable, "-m", "embertide", *command]
    peak = int(subprocess.check_output(arguments).split()[-1]) * 1024
    size = sum(each.stat().st_size for each in (folder / "export").iterdir())
    seconds = time.perf_counter() - started
    text = f"export: {size / 1e9:.2f} GB in {seconds:.0f} s"
    verdict(f"{text}, with a peak of {peak / 1e6:.0f} MB", "400 MB", peak <= 400e6)
    shutil.rmtree(folder / "model")
    times = []
    for number in range(rounds):
        for path in (folder / "export").iterdir():
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        started = time.perf_counter()
        predictor = et.Predictor(folder / "export")
        opened = time.perf_counter()
        predictor.predict({"id": number})
        times.append((opened - started, time.perf_counter() - opened))
        del predictor
    to_open, to_score = 1000 * np.median(times, 0)
    record(
        "large_export",
        "mlp",
        gigabytes=size / 1e9,
        seconds=seconds,
        peak=peak / 1e6,
        opening=to_open,
        first_row=to_score,
    )
    verdict(
        f"opening it: {to_open:.1f} ms, and {to_score:.1f} for a first row", "100", to_open < 100
    )


CASES = {each.__name__: each for each in (accuracy, one_row, batches, opening)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    for name in options.cases:
        with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR", "/var/tmp")) as folder:
            CASES[name](Path(folder), options.rounds)


if __name__ == "__main__":
    main()
