"""The sides on a device. Our ids start on the host, while PyTorch's are on the device already."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from torch import nn

import embertide as et
import embertide.torch as ett
from embertide._tools.planted import scrambled
from pytorch_peer import PyTorchSide, settled_clock
from workloads import DIM, Vocabularies, Workload, new_model, read_round

# Of the case that DynamicEmb reports.
WIDE_DIM, WIDE_RATE = 128, 0.1


class Side(Protocol):
    def passes(self, count: int) -> float:
        """The seconds that this many passes over the data take."""


def tensors_place(device: str) -> str:
    return "cpu" if device == "emulated" else device


class Loop:
    """A side whose batches are in memory."""

    batches: Sequence[Any]

    def step(self, batch: Any) -> None:
        raise NotImplementedError

    def passes(self, count: int) -> float:
        started = settled_clock()
        for _ in range(count):
            for batch in self.batches:
                self.step(batch)
        return settled_clock() - started


class Table(Loop):
    """`settled_clock` waits for every stream of the card, and so for our last update."""

    def __init__(self, workload: Workload, device: str, data: Path) -> None:
        place = tensors_place(device)
        self.layer = ett.Embedding(et.Store(device=device).table("all", DIM, et.Adam())).to(place)
        self.optimizer = torch.optim.SGD(self.layer.parameters())
        self.gradient = torch.randn(workload.batch, len(workload.sizes), DIM, device=place)
        self.batches = torch.from_numpy(read_round(data)[2]).split(workload.batch)

    def step(self, batch: torch.Tensor) -> None:
        self.layer(batch).backward(self.gradient)
        self.optimizer.step()


class Tables(Loop):
    """A wide table for each field, under SGD."""

    def __init__(self, workload: Workload, device: str, data: Path) -> None:
        store, place = et.Store(device=device), tensors_place(device)
        names = [f"id_{field}" for field in range(len(workload.sizes))]
        tables = {name: store.table(name, WIDE_DIM, et.SGD(WIDE_RATE)) for name in names}
        self.layer = ett.EmbeddingCollection(tables, "sum").to(place)
        self.optimizer = torch.optim.SGD(self.layer.parameters())
        self.gradient = torch.randn(workload.batch, len(names) * WIDE_DIM, device=place)
        self.batches = [
            dict(zip(names, ids.t().contiguous(), strict=True))
            for ids in torch.from_numpy(read_round(data)[2]).split(workload.batch)
        ]

    def step(self, batch: dict[str, torch.Tensor]) -> None:
        self.layer(batch).pooled.backward(self.gradient)
        self.optimizer.step()


class Model:
    """Opening, reading and shuffling the Parquet files are timed too."""

    def __init__(
        self, workload: Workload, device: str, data: Path, budget: int | None = None
    ) -> None:
        self.data = et.Dataset(data, "click", workload.batch)
        self.model = new_model(workload, self.data.schema, device=device, device_memory=budget)

    def passes(self, count: int) -> float:
        started = time.perf_counter()
        self.model.fit(self.data, epochs=count, verbose=False)
        return time.perf_counter() - started


class Filled(Model):
    """Every row has been on the device, so it stays there if all fit."""

    def __init__(
        self, workload: Workload, device: str, data: Path, budget: int | None = None
    ) -> None:
        super().__init__(workload, device, data, budget)
        most = min(100_000, sum(workload.sizes) // 20)
        for field, size in enumerate(workload.sizes):
            ids = scrambled(np.arange(size, dtype=np.uint64), field)
            for part in np.array_split(ids, size // most + 1):
                self.model.store[f"id_{field}"].add_gradients(part, np.zeros((len(part), DIM)))
                self.model.store.step()


def packed_places(known: Vocabularies, ids: np.ndarray, place: str) -> torch.Tensor:
    """Each id's row in one table of all fields. The device searches far sooner than the host."""
    columns = torch.from_numpy(ids).to(place).t().contiguous()
    found = [
        torch.searchsorted(torch.from_numpy(own).to(place), column) + int(first)
        for own, column, first in zip(known.ids, columns, known.firsts, strict=True)
    ]
    return torch.stack(found, 1)


class PlainPyTorch(Loop):
    def __init__(self, workload: Workload, device: str, data: Path) -> None:
        place = tensors_place(device)
        self.peer = PyTorchSide(workload, place)
        labels, dense, ids = read_round(data)
        columns = [torch.from_numpy(each).to(place) for each in (labels, dense)]
        columns.append(packed_places(self.peer.vocabularies, ids, place))
        self.batches = list(zip(*(each.split(workload.batch) for each in columns), strict=True))

    def step(self, batch: tuple[torch.Tensor, ...]) -> None:
        self.peer.backward(*batch)
        for optimizer in self.peer.optimizers:
            optimizer.step()
            optimizer.zero_grad()


class WidePyTorch(Loop):
    def __init__(self, workload: Workload, device: str, data: Path) -> None:
        place = tensors_place(device)
        self.table = nn.Embedding(sum(workload.sizes), WIDE_DIM, sparse=True, device=place)
        self.optimizer = torch.optim.SGD(self.table.parameters(), WIDE_RATE)
        self.gradient = torch.randn(workload.batch, len(workload.sizes), WIDE_DIM, device=place)
        places = packed_places(Vocabularies(workload), read_round(data)[2], place)
        self.batches = places.split(workload.batch)

    def step(self, batch: torch.Tensor) -> None:
        self.table(batch).backward(self.gradient)
        self.optimizer.step()
        self.optimizer.zero_grad()
