"""PyTorch in its best plain form: one packed sparse table, fused Adam, batches in memory."""

import itertools
import time
from pathlib import Path

import torch
from torch import nn

import embertide as et
from workloads import DENSE, DIM, Vocabularies, Workload, read_round


class Network(nn.Module):
    def __init__(self, workload: Workload) -> None:
        super().__init__()
        width = len(workload.sizes) * DIM + DENSE
        layers: list[nn.Module] = []
        for inputs, units in itertools.pairwise((width, *workload.hidden)):
            layers += [nn.Linear(inputs, units), nn.ReLU(inplace=True)]
            layers += [nn.Dropout(workload.dropout)] if workload.dropout else []
        self.deep = nn.Sequential(*layers)
        count = workload.cross_layers
        self.cross_weights = nn.ParameterList(torch.randn(width, 1) / width for _ in range(count))
        self.cross_biases = nn.ParameterList(torch.zeros(width) for _ in range(count))
        self.logit = nn.Linear(workload.hidden[-1] + (width if count else 0), 1)

    def forward(self, x0: torch.Tensor) -> torch.Tensor:
        deep = self.deep(x0)
        if not self.cross_weights:
            return self.logit(deep)
        x = x0
        for weight, bias in zip(self.cross_weights, self.cross_biases, strict=True):
            x = torch.addcmul(x + bias, x0, x @ weight)
        return self.logit(torch.cat([deep, x], 1))


def settled_clock() -> float:
    """The time once a GPU has done all that is queued."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


class PyTorchSide:
    def __init__(self, workload: Workload, device: str = "cpu") -> None:
        torch.set_flush_denormal(True)
        self.workload, self.device = workload, device
        self.vocabularies = Vocabularies(workload)
        self.table = nn.Embedding(sum(workload.sizes), DIM, sparse=True, device=device)
        nn.init.normal_(self.table.weight, std=0.01)
        self.optimizers = [torch.optim.SparseAdam(self.table.parameters())]
        self.gradient = torch.randn(workload.batch, len(workload.sizes), DIM, device=device)
        if workload.hidden:
            self.network = Network(workload).to(device)
            self.optimizers.append(torch.optim.Adam(self.network.parameters(), fused=True))

    def run(self, path: Path) -> float:
        labels, dense, ids = read_round(path)
        ids = self.vocabularies.places(ids) + self.vocabularies.firsts
        columns = (torch.from_numpy(each).to(self.device) for each in (labels, dense, ids))
        parts = (each.split(self.workload.batch) for each in columns)
        batches = list(et.shard(zip(*parts, strict=True)))
        started = settled_clock()
        for batch in batches:
            self.backward(*batch)
            for optimizer in self.optimizers:
                optimizer.step()
                optimizer.zero_grad()
        return settled_clock() - started

    def backward(self, labels: torch.Tensor, dense: torch.Tensor, ids: torch.Tensor) -> None:
        rows = self.table(ids)
        if self.workload.hidden:
            logits = self.network(torch.cat([rows.flatten(1), dense], 1))
            nn.functional.binary_cross_entropy_with_logits(logits, labels).backward()
        else:
            rows.backward(self.gradient)


class Whole(nn.Module):
    def __init__(self, table: nn.Module, network: nn.Module) -> None:
        super().__init__()
        self.table, self.network = table, network

    def forward(self, dense: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
        return self.network(torch.cat([self.table(ids).flatten(1), dense], 1))


class DistributedSide(PyTorchSide):
    """Each process has the whole table, and Gloo sums its sparse gradients."""

    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        self.model = nn.parallel.DistributedDataParallel(
            Whole(self.table, self.network), gradient_as_bucket_view=True
        )

    def backward(self, labels: torch.Tensor, dense: torch.Tensor, ids: torch.Tensor) -> None:
        nn.functional.binary_cross_entropy_with_logits(self.model(dense, ids), labels).backward()
