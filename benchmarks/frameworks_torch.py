"""PyTorch training loops, with its own tables and with Embertide's. All have batches in memory."""

import time
from pathlib import Path

import torch
from torch import nn

import embertide as et
import embertide.torch as ett
from best_stack import fused_tables
from pytorch_peer import Network
from workloads import DIM, Vocabularies, Workload, read_round


class Loop:
    optimizers: list[torch.optim.Optimizer]

    def __init__(self, workload: Workload) -> None:
        torch.set_flush_denormal(True)
        torch.sparse.check_sparse_tensor_invariants.disable()
        self.workload, self.vocabularies = workload, Vocabularies(workload)

    def arranged(self, ids: torch.Tensor) -> torch.Tensor:
        """A batch's ids as the side likes them best. This is not timed."""
        return ids

    def backward(self, labels: torch.Tensor, dense: torch.Tensor, ids: torch.Tensor) -> None:
        raise NotImplementedError

    def run(self, path: Path) -> float:
        labels, dense, ids = read_round(path)
        columns = labels, dense, self.vocabularies.places(ids)
        parts = (torch.from_numpy(each).split(self.workload.batch) for each in columns)
        batches = [(y, x, self.arranged(ids)) for y, x, ids in zip(*parts, strict=True)]
        started = time.perf_counter()
        for batch in batches:
            self.backward(*batch)
            for optimizer in self.optimizers:
                optimizer.step()
                optimizer.zero_grad()
        return time.perf_counter() - started


class Modules(Loop):
    """A module for each field, as models are written."""

    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        self.tables = nn.ModuleList(nn.Embedding(size, DIM, sparse=True) for size in workload.sizes)
        for table in self.tables:
            nn.init.normal_(table.weight, std=0.01)
        self.network = Network(workload)
        self.optimizers = [
            torch.optim.SparseAdam(self.tables.parameters()),
            torch.optim.Adam(self.network.parameters(), fused=True),
        ]

    def arranged(self, ids: torch.Tensor) -> torch.Tensor:
        return ids.t().contiguous()

    def backward(self, labels: torch.Tensor, dense: torch.Tensor, ids: torch.Tensor) -> None:
        rows = [table(column) for table, column in zip(self.tables, ids, strict=True)]
        logits = self.network(torch.cat([*rows, dense], 1))
        nn.functional.binary_cross_entropy_with_logits(logits, labels).backward()


class Accelerated(Modules):
    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        ett.accelerate(nn.ModuleList([self.tables, self.network]), self.optimizers)


class TablesAlone(Loop):
    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        self.gradient = torch.randn(workload.batch, len(workload.sizes) * DIM)


class Packed(TablesAlone):
    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        self.table = nn.Embedding(sum(workload.sizes), DIM, sparse=True)
        self.optimizers = [torch.optim.Adagrad(self.table.parameters())]

    def arranged(self, ids: torch.Tensor) -> torch.Tensor:
        return ids + torch.from_numpy(self.vocabularies.firsts)

    def backward(self, labels: torch.Tensor, dense: torch.Tensor, ids: torch.Tensor) -> None:
        self.table(ids).flatten(1).backward(self.gradient)


class Fbgemm(TablesAlone):
    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        self.tables = fused_tables(workload)
        self.offsets = torch.arange(workload.batch * len(workload.sizes) + 1)
        self.optimizers = []

    def arranged(self, ids: torch.Tensor) -> torch.Tensor:
        return ids.t().flatten()

    def backward(self, labels: torch.Tensor, dense: torch.Tensor, ids: torch.Tensor) -> None:
        self.tables(ids, self.offsets).backward(self.gradient)


class Collection(TablesAlone):
    """It makes its rows as it meets them, while the peers' are allocated beforehand."""

    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        store, names = et.Store(), [f"id_{i}" for i in range(len(workload.sizes))]
        tables = {name: store.table(name, DIM, et.Adagrad()) for name in names}
        self.tables = ett.EmbeddingCollection(tables)
        self.optimizers = [torch.optim.SGD(self.tables.parameters())]

    def arranged(self, ids: torch.Tensor) -> torch.Tensor:
        return ids.t().contiguous().t()

    def backward(self, labels: torch.Tensor, dense: torch.Tensor, ids: torch.Tensor) -> None:
        self.tables(ids).pooled.backward(self.gradient)
