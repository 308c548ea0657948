"""Times making and applying deltas of one size: in a small and a large table, early and late."""

import argparse
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import embertide as et
from embertide import _core
from embertide._base.face import inner
from figures import record
from resuming import verdict

CHANGED = 10_000
DIM = 8
SAMPLE = 50  # the deltas at each end that are compared
TARGET = 1.5


def clicks(ids: np.ndarray) -> et.Dataset:
    return et.Dataset({"id": ids, "y": ids % 2}, "y", len(ids), sparse="id", shuffle=False)


class Line:
    """A model in training, and a predictor that takes its deltas."""

    def __init__(self, folder: Path, keys: int) -> None:
        self.folder, self.keys, self.random = folder, keys, np.random.default_rng(0)
        schema = clicks(np.arange(CHANGED)).schema
        self.model = et.models.MLP(schema, DIM, [64], table_optimizer=et.SGD(0.1), path=folder)
        rows = self.random.standard_normal((100_000, DIM), np.float32) / 10
        for first in range(0, keys, len(rows)):
            self.model.store["id"].assign(np.arange(first, first + len(rows)), rows)
        started = time.perf_counter()
        self.model.export(folder / "export")
        self.export_seconds = time.perf_counter() - started
        self.writer = _core.DeltaWriter(inner(self.model).core, str(folder / "export"))
        self.predictor = et.Predictor(folder / "export")
        self.times: dict[str, list[float]] = {"making": [], "applying": []}

    def step(self) -> None:
        ids, delta = self.random.choice(self.keys, CHANGED, replace=False), self.folder / "delta"
        self.model.fit(clicks(ids), epochs=1, verbose=False)
        for name, work in [("making", self.writer.write), ("applying", self.predictor.apply)]:
            started = time.perf_counter()
            work(str(delta))
            self.times[name].append(time.perf_counter() - started)
        shutil.rmtree(delta)

    def check(self) -> None:
        request = {"id": self.random.integers(0, self.keys, 100_000)}
        np.testing.assert_allclose(
            self.predictor.predict(request), self.model.predict(request), atol=1e-6
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, nargs=2, default=[1_000_000, 30_000_000])
    parser.add_argument("--deltas", type=int, default=1000)
    parser.add_argument("--folder", default="/var/tmp", help="for the exports and deltas")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
        sizes = [*options.keys, options.keys[0]]
        small, large, fresh = (Line(Path(scratch, str(i)), keys) for i, keys in enumerate(sizes))
        # The first deltas are timed beside the last, so that both meet the same machine.
        for left in range(options.deltas, 0, -1):
            for line in [small, large, fresh][: 3 if left <= SAMPLE else 2]:
                line.step()
        for line in (small, large):
            line.check()
            print(f"{line.keys:,} keys: a whole export takes {line.export_seconds:.1f} s")
        for name in small.times:
            few, many, first = (statistics.median(x.times[name]) for x in (small, large, fresh))
            last = statistics.median(large.times[name][-SAMPLE:])
            print(f"{name}: at most {max(large.times[name]) * 1e3:.0f} ms")
            for what, a, b in [("small and large", few, many), ("first and last", first, last)]:
                print(f"  {what}: {a * 1e3:.2f} and {b * 1e3:.2f} ms, {verdict(b / a, TARGET)}")
            few, many, first, last = (1e3 * each for each in (few, many, first, last))
            record(
                "deltas", name, small=few, large=many, first=first, last=last, folder=options.folder
            )
        few, many = (1e3 * line.export_seconds for line in (small, large))
        record("deltas", "a whole export", small=few, large=many, folder=options.folder)


if __name__ == "__main__":
    main()
