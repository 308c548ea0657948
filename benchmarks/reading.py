"""Times reading, from file to ready batch, beside `tf.data` and bare pyarrow."""

import argparse
import itertools
import os
import statistics
import tempfile
from pathlib import Path

import pyarrow.parquet as pq

import embertide as et
import embertide.hugectr as hugectr
from figures import record
from processes import Worker

BATCH = 4096
RECORDS = 400_000
PARQUET_ROWS = 2_000_000
PACKED_ROWS = 1_000_000
QUIET = {"TF_CPP_MIN_LOG_LEVEL": "3"}
# For each case of TFRecord: its files, and the target of shuffled reading.
RECORD_CASES = {
    "tfrecord": (["plain"], 6),
    "gzip": (["one.gz"], 2),
    "gzip4": ([f"{i}.gz" for i in range(4)], 3.5),
}
PARQUET_TARGET = 0.7  # in order, as the peer reads
# How the manual names each case.
SOURCES = {
    "tfrecord": "TFRecord",
    "gzip": "GZIP TFRecord, one file",
    "gzip4": "GZIP TFRecord, four files",
    "parquet": "Parquet",
}


def write_parquet(folder: Path, rows: int, fields: int, dense: int) -> list[Path]:
    """With pyarrow's default settings."""
    et.generate(folder / "made", rows, fields=fields, ids=100_000, dense=dense)
    paths = []
    for made in sorted((folder / "made").iterdir()):
        paths.append(folder / made.name)
        pq.write_table(pq.read_table(made), paths[-1])
    return paths


def medians(
    sides: dict[object, tuple[Worker, tuple[object, ...]]], rounds: int
) -> dict[object, float]:
    """Rows a second. The sides take turns, and the first round warms up."""
    rates = {name: [] for name in sides}
    for _ in range(rounds + 1):
        for name, (worker, arguments) in sides.items():
            rates[name].append(worker.call("rate", *arguments))
    for worker, _ in sides.values():
        worker.close()
    return {name: statistics.median(each[1:]) for name, each in rates.items()}


def compare(
    name: str, paths: list[Path], peer: Worker, options: int, rounds: int
) -> tuple[float, float, float]:
    """Our rates, shuffled and in order, and the peer's with the best combination of its options."""
    ours = Worker("reading_sides", "EmbertideReader", paths, BATCH)
    sides = {each: (peer, each) for each in itertools.product((False, True), repeat=options)}
    rates = medians(sides | {"in order": (ours, ()), "shuffled": (ours, (True,))}, rounds)
    shuffled, in_order, best = rates.pop("shuffled"), rates.pop("in order"), max(rates.values())
    record(
        "reading",
        SOURCES[name],
        shuffled=shuffled,
        in_order=in_order,
        peer=best,
        ratio=shuffled / best,
        ratio_in_order=in_order / best,
    )
    return shuffled, in_order, best


def report(name: str, rate: float, peer: float, target: float | None = None) -> None:
    verdict = f", target {target}, {'met' if rate >= target * peer else 'MISSED'}" if target else ""
    print(f"{name}: {rate:,.0f} rows/s against {peer:,.0f}, {rate / peer:.2f} times{verdict}")


def records(name: str, folder: Path, parquet: Path, rounds: int) -> None:
    files, target = RECORD_CASES[name]
    paths = [folder / file for file in files]
    if not paths[-1].exists():
        writer = Worker("reading_sides", "RecordWriter", environment=QUIET)
        writer.call("write", parquet, paths, RECORDS)
        writer.close()
    peer = Worker("reading_sides", "TensorFlowReader", paths, BATCH, parquet, environment=QUIET)
    shuffled, in_order, best = compare(name, paths, peer, 1, rounds)
    report(f"{name}, shuffled", shuffled, best, target)
    report("  in order", in_order, best)


def narrow(paths: list[Path], rounds: int) -> None:
    peer = Worker("reading_sides", "ArrowReader", paths, BATCH)
    shuffled, in_order, best = compare("parquet", paths, peer, 2, rounds)
    report("parquet, shuffled", shuffled, best)
    report("  in order", in_order, best, PARQUET_TARGET)


def wide(paths: list[Path], rounds: int) -> None:
    ours = Worker("reading_sides", "EmbertideReader", paths, 20_000)
    cores = len(os.sched_getaffinity(0))
    rates = medians({"shuffled": (ours, (True,)), "in order": (ours, ())}, rounds)
    for name, rate in rates.items():
        print(f"200 columns, {name}: {rate * 200 / cores:,.0f} cells/s for each of {cores} cores")
    record("wide_reading", "Parquet", million_cells=rates["shuffled"] * 200 / cores / 1e6)


def packed(folder: Path, rounds: int) -> None:
    """HugeCTR's formats beside our own Parquet, all from its generator with the same settings."""
    kinds, checks = hugectr.DataReaderType_t, hugectr.Check_t
    forms = {
        "Parquet": (kinds.Parquet, {}),
        "Norm": (kinds.Norm, {"check_type": checks.Non}),
        "Norm with checksums": (kinds.Norm, {"check_type": checks.Sum}),
        "Raw": (kinds.Raw, {}),
        "RawAsync, with floats": (kinds.RawAsync, {"float_label_dense": True}),
    }
    sizes = {"num_files": 1, "num_samples_per_file": PACKED_ROWS, "num_samples": PACKED_ROWS}
    sizes |= {"eval_num_files": 0, "eval_num_samples": 0}
    sides = {}
    for number, (name, (kind, options)) in enumerate(forms.items()):
        path = folder / str(number) / ("rows.bin" if "Raw" in name else "file_list.txt")
        if not path.exists():
            shape = 1, 13, 26, True, path, "", [100_000] * 26
            params = hugectr.DataGeneratorParams(kind, *shape, **sizes, **options)
            hugectr.DataGenerator(params).generate()
        sides[name] = Worker("reading_sides", "EmbertideReader", [path], BATCH, "label0"), ()
    rates = medians(sides, rounds)
    parquet = rates.pop("Parquet")
    for name, rate in rates.items():
        report(f"{name}, in order", rate, parquet, 1)
        record("packed_reading", name, ours=rate, parquet=parquet, ratio=rate / parquet)


def main() -> None:
    cases = [*RECORD_CASES, "parquet", "wide", "packed"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=cases, help=f"any of {', '.join(cases)}")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--keep", type=Path, help="a folder that keeps the data for another run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)

        def parquet(name: str, *shape: int) -> list[Path]:
            return sorted((folder / name).glob("*.parquet")) or write_parquet(folder / name, *shape)

        for name in options.cases:
            if name == "wide":
                wide(parquet("wide", 400_000, 150, 49), options.rounds)
            elif name == "packed":
                packed(folder / "packed", options.rounds)
            elif name == "parquet":
                narrow(parquet("narrow", PARQUET_ROWS, 26, 13), options.rounds)
            else:
                records(name, folder, parquet("narrow", PARQUET_ROWS, 26, 13)[0], options.rounds)


if __name__ == "__main__":
    main()
