"""Times reading, from file to ready batch, beside `tf.data` and bare pyarrow."""

import argparse
import itertools
import os
import statistics
import tempfile
from pathlib import Path

import pyarrow.parquet as pq

import embertide as et
from processes import Worker

BATCH = 4096
ROUNDS = 5
RECORDS = 400_000
PARQUET_ROWS = 2_000_000
QUIET = {"TF_CPP_MIN_LOG_LEVEL": "3"}


def write_parquet(folder: Path, rows: int, fields: int, dense: int) -> list[Path]:
    """With pyarrow's default settings."""
    et.generate(folder / "made", rows, fields=fields, ids=100_000, dense=dense)
    paths = []
    for made in sorted((folder / "made").iterdir()):
        paths.append(folder / made.name)
        pq.write_table(pq.read_table(made), paths[-1])
    return paths


def medians(sides: dict[object, tuple[Worker, tuple[object, ...]]]) -> dict[object, float]:
    """Rows a second. The sides take turns, and the first round warms up."""
    rates = {name: [] for name in sides}
    for _ in range(ROUNDS + 1):
        for name, (worker, arguments) in sides.items():
            rates[name].append(worker.call("rate", *arguments))
    for worker, _ in sides.values():
        worker.close()
    return {name: statistics.median(each[1:]) for name, each in rates.items()}


def compare(name: str, paths: list[Path], peer: Worker, options: int, target: float) -> None:
    """The peer runs with each combination of its options, and its best counts."""
    ours = Worker("reading_sides", "EmbertideReader", paths, BATCH)
    sides = {each: (peer, each) for each in itertools.product((False, True), repeat=options)}
    rates = medians(sides | {"in order": (ours, ()), "shuffled": (ours, (True,))})
    in_order, shuffled, best = rates.pop("in order"), rates.pop("shuffled"), max(rates.values())
    print(
        f"{name}: {in_order:,.0f} rows/s ({shuffled:,.0f} shuffled) against {best:,.0f}, "
        f"{in_order / best:.2f} times, target {target}, "
        f"{'met' if in_order >= target * best else 'MISSED'}",
        flush=True,
    )


def records(folder: Path, parquet: Path) -> None:
    writer = Worker("reading_sides", "RecordWriter", environment=QUIET)
    for name, files, target in [
        ("TFRecord", ["plain"], 6),
        ("GZIP TFRecord, one file", ["one.gz"], 2),
        ("GZIP TFRecord, four files", [f"{i}.gz" for i in range(4)], 3.5),
    ]:
        paths = [folder / file for file in files]
        if not paths[-1].exists():
            writer.call("write", parquet, paths, RECORDS)
        peer = Worker("reading_sides", "TensorFlowReader", paths, BATCH, parquet, environment=QUIET)
        compare(name, paths, peer, 1, target)
    writer.close()


def wide(paths: list[Path]) -> None:
    ours = Worker("reading_sides", "EmbertideReader", paths, 20_000)
    cores = len(os.sched_getaffinity(0))
    cells = medians({"ours": (ours, ())})["ours"] * 200
    print(f"200 columns: {cells / cores:,.0f} cells/s for each of {cores} cores")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["records", "parquet", "wide"])
    parser.add_argument("--keep", type=Path, help="a folder that keeps the data for another run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)

        def parquet(name: str, *shape: int) -> list[Path]:
            return sorted((folder / name).glob("*.parquet")) or write_parquet(folder / name, *shape)

        paths = parquet("narrow", PARQUET_ROWS, 26, 13)
        if "records" in options.parts:
            records(folder, paths[0])
        if "parquet" in options.parts:
            compare("Parquet", paths, Worker("reading_sides", "ArrowReader", paths, BATCH), 2, 0.7)
        if "wide" in options.parts:
            wide(parquet("wide", 400_000, 150, 49))


if __name__ == "__main__":
    main()
