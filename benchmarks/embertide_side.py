"""Embertide through its public interface, with its defaults."""

import time
from pathlib import Path

import numpy as np

import embertide as et
from embertide import _core
from workloads import DIM, Workload, new_model, read_round


class EmbertideSide:
    def __init__(
        self, workload: Workload, optimizer: str = "Adam", precision: str = "fp32"
    ) -> None:
        self.workload, self.optimizer = workload, getattr(et, optimizer)()
        self.options = {"optimizer": self.optimizer, "precision": precision}
        self.model: et.Model | None = None
        self.store = et.Store()
        self.table = self.store.table("all", DIM, self.optimizer)

    def run(self, path: Path) -> float:
        return self.train(path) if self.workload.hidden else self.update_table(path)

    def train(self, path: Path) -> float:
        """Opening, reading and shuffling the Parquet files are timed too."""
        data = et.Dataset(path, "click", self.workload.batch)
        self.model = self.model or new_model(self.workload, data.schema, **self.options)
        started = time.perf_counter()
        self.model.fit(data, verbose=False)
        return time.perf_counter() - started

    def update_table(self, path: Path) -> float:
        batches = np.split(read_round(path)[2], self.workload.steps)
        gradient = np.random.default_rng(0).standard_normal((*batches[0].shape, DIM), np.float32)
        started = time.perf_counter()
        for ids in batches:
            self.table.lookup(ids)
            self.table.add_gradients(ids, gradient)
            self.store.step()
        return time.perf_counter() - started


class LimitSide:
    """The time that a round's arithmetic would take with its operands in the first-level cache."""

    def __init__(self, workload: Workload) -> None:
        self.operations = workload.operations() * workload.steps
        self.store = et.Store()

    def run(self, _: Path) -> float:
        return self.operations / _core.peak_rate(self.store._inner.core)
