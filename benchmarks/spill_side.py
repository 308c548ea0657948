"""The `spill` workload's rows in one store, under a whole-process budget like `--memory`'s."""

import time
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import embertide as et
from embertide._base.face import inner
from embertide._tools.planted import scrambled
from embertide._tools.resources import Resources
from processes import status_bytes
from workloads import DIM, HUGE, SPILL, fill, new_model


class SpillSide:
    def __init__(self, memory: int, folder: Path, sample: Path, compact: bool) -> None:
        options = {"rows": "fp16", "table_optimizer": et.RowWiseAdam()} if compact else {}
        resources = Resources(memory=memory)
        data = et.Dataset(sample, "click", SPILL["mlp"].batch)

        def make(memory: int, **_: Any) -> et.Model:
            self.store = et.Store(memory, folder)
            link = inner(self.store)
            with (
                mock.patch("embertide._model.definition.Link", return_value=link),
                mock.patch.object(link, "create"),
            ):
                self.models = {
                    name: new_model(SPILL[name], data.schema, **options) for name in ("mlp", "dcn")
                }
            return self.models["dcn"]

        resources.open(make, data.schema, data, shuffled=True, metrics=False)
        self.names = list(self.store)
        for field, size in enumerate(HUGE):
            fill(self.store[self.names[field]], field, size)

    def run(self, name: str, path: Path) -> dict[str, Any]:
        """A round's time and what the tiers did in it, for each step."""
        before = self.store.stats()
        seconds = self.update_tables(path) if name == "table" else self.train(name, path)
        spent = {key: value - before[key] for key, value in self.store.stats().items()}
        return {
            key: value / SPILL[name].steps for key, value in (spent | {"seconds": seconds}).items()
        }

    def train(self, name: str, path: Path) -> float:
        data = et.Dataset(path, "click", SPILL[name].batch)
        started = time.perf_counter()
        self.models[name].fit(data, verbose=False)
        return time.perf_counter() - started

    def update_tables(self, path: Path) -> float:
        batches = np.load(path).transpose(0, 2, 1).copy()
        gradient = np.random.default_rng(0).standard_normal((batches.shape[2], DIM), np.float32)
        started = time.perf_counter()
        for step, batch in enumerate(batches):
            for coming in batches[step + 1 : step + 2]:
                self.store.prefetch(dict(zip(self.names, coming, strict=True)))
            for name, ids in zip(self.names, batch, strict=True):
                self.store[name].lookup(ids)
                self.store[name].add_gradients(ids, gradient)
            self.store.step()
        return time.perf_counter() - started

    def checkpoint_twice(self, folder: Path) -> tuple[int, float]:
        """The bytes of the second one's new files, and its seconds, after 1% of rows changed."""
        self.store.save(folder / "full")
        for field, size in enumerate(HUGE):
            ranks = np.arange(50, size, 100, dtype=np.uint64)
            for ids in np.array_split(scrambled(ranks, field), len(ranks) // 20_000 + 1):
                self.store[self.names[field]].add_gradients(
                    ids, np.ones((len(ids), DIM), np.float32)
                )
                self.store.step()
        started = time.perf_counter()
        self.store.save(folder / "next")
        seconds = time.perf_counter() - started
        old = {path.stat().st_ino for path in (folder / "full").iterdir()}
        sizes = (path.stat() for path in (folder / "next").iterdir())
        return sum(size.st_size for size in sizes if size.st_ino not in old), seconds

    def totals(self) -> dict[str, Any]:
        return self.store.stats() | {"peak": status_bytes("VmHWM")}
