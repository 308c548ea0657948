"""Embertide on a device. Its ids start on the host, while PyTorch's are on the device already."""

import time
from pathlib import Path

import numpy as np
import torch

import embertide as et
import embertide.torch as ett
from embertide._tools.planted import scrambled
from pytorch_peer import settled_clock
from workloads import DIM, Workload, new_model, read_round


class Table:
    def __init__(self, workload: Workload, device: str) -> None:
        self.workload, place = workload, "cpu" if device == "emulated" else device
        table = et.Store(device=device).table("all", DIM, et.Adam())
        self.layer = ett.Embedding(table).to(place)
        self.optimizer = torch.optim.SGD(self.layer.parameters())
        self.gradient = torch.randn(workload.batch, len(workload.sizes), DIM, device=place)

    def run(self, path: Path) -> float:
        batches = torch.from_numpy(read_round(path)[2].view(np.int64)).split(self.workload.batch)
        started = settled_clock()
        for ids in batches:
            self.layer(ids).backward(self.gradient)
            self.optimizer.step()
        return settled_clock() - started


class Model:
    def __init__(self, workload: Workload, device: str, budget: int | None = None) -> None:
        self.workload, self.options = workload, {"device": device, "device_memory": budget}
        self.model: et.Model | None = None

    def build(self, schema: et.Schema) -> et.Model:
        return new_model(self.workload, schema, **self.options)

    def run(self, path: Path) -> float:
        """Opening, reading and shuffling the Parquet files are timed too."""
        data = et.Dataset(path, "click", self.workload.batch)
        self.model = self.model or self.build(data.schema)
        started = time.perf_counter()
        self.model.fit(data, verbose=False)
        return time.perf_counter() - started


class Filled(Model):
    """Every row has been on the device, so it stays there if all fit."""

    def build(self, schema: et.Schema) -> et.Model:
        model = super().build(schema)
        for field, size in enumerate(self.workload.sizes):
            ids = scrambled(np.arange(size, dtype=np.uint64), field)
            for part in np.array_split(ids, size // 100_000 + 1):
                model.store[f"id_{field}"].add_gradients(part, np.zeros((len(part), DIM)))
                model.store.step()
        return model
