"""The fastest stack that PyTorch offers on a CPU: FBGEMM's fused tables and a compiled network."""

import itertools
import math
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import nn

from pytorch_peer import Network
from workloads import DIM, Vocabularies, Workload, read_round

RATE = 0.01  # Adagrad's default, in PyTorch and in Embertide
# Autotuning, PyTorch's own random numbers and 32-bit indices gain nothing more.
COMPILE_OPTIONS = {"cpp_wrapper": True}

Batch = tuple[torch.Tensor, torch.Tensor, torch.Tensor]


def fused_tables(workload: Workload) -> nn.Module:
    """The module that TorchRec's fused tables call. It updates rows during the backward pass."""
    from fbgemm_gpu import split_table_batched_embeddings_ops_training as fused

    place = fused.EmbeddingLocation.HOST, fused.ComputeDevice.CPU
    tables = fused.SplitTableBatchedEmbeddingBagsCodegen(
        [(size, DIM, *place) for size in workload.sizes],
        optimizer=fused.OptimType.EXACT_ADAGRAD,
        learning_rate=RATE,
        bounds_check_mode=fused.BoundsCheckMode.NONE,
        device="cpu",
    )
    tables.init_embedding_weights_uniform(-0.01, 0.01)
    return tables


class BestStackSide:
    """Batches are in memory, with their ids as places, field by field, as FBGEMM takes them."""

    def __init__(self, workload: Workload) -> None:
        torch.set_flush_denormal(True)
        self.workload, self.vocabularies = workload, Vocabularies(workload)
        self.tables = fused_tables(workload)
        self.offsets = torch.arange(workload.batch * len(workload.sizes) + 1)
        self.gradient = torch.randn(workload.batch, len(workload.sizes) * DIM)
        self.weights = self.tables.split_embedding_weights()
        self.loss: Callable[..., torch.Tensor] | None = None
        if workload.hidden:
            self.network = Network(workload)
            self.weights += self.network.parameters()
            self.optimizer = torch.optim.Adagrad(self.network.parameters(), RATE, fused=True)

    def plain_loss(
        self, labels: torch.Tensor, dense: torch.Tensor, rows: torch.Tensor
    ) -> torch.Tensor:
        logits = self.network(torch.cat([rows, dense], 1))
        return nn.functional.binary_cross_entropy_with_logits(logits, labels)

    def step(self, labels: torch.Tensor, dense: torch.Tensor, ids: torch.Tensor) -> None:
        rows = self.tables(ids, self.offsets)
        if not self.workload.hidden:
            rows.backward(self.gradient)
            return
        self.loss(labels, dense, rows).backward()
        self.optimizer.step()
        self.optimizer.zero_grad()

    def choose_loss(self, batches: list[Batch]) -> None:
        """Compiling loses where it draws dropout's masks, so the faster form is kept."""
        compiled = torch.compile(self.plain_loss, dynamic=False, options=COMPILE_OPTIONS)
        forms = {"compiled": compiled, "eager": self.plain_loss}
        times: dict[str, list[float]] = {name: [] for name in forms}
        for batch, name in zip(batches, itertools.cycle(forms)):
            self.loss = forms[name]
            times[name].append(self.seconds([batch]))
        medians = {name: statistics.median(each) for name, each in times.items()}
        self.loss = forms[min(medians, key=medians.get)]
        shown = ", ".join(f"{name} {1000 * each:.1f} ms" for name, each in medians.items())
        print(f"the best stack keeps the faster of: {shown}", flush=True)

    def seconds(self, batches: list[Batch]) -> float:
        started = time.perf_counter()
        for batch in batches:
            self.step(*batch)
        return time.perf_counter() - started

    def sums(self) -> torch.Tensor:
        return torch.stack([each.detach().sum(dtype=torch.float64) for each in self.weights])

    def run(self, path: Path) -> float:
        labels, dense, ids = read_round(path)
        columns = labels, dense, self.vocabularies.places(ids)
        parts = (torch.from_numpy(each).split(self.workload.batch) for each in columns)
        batches = [(y, x, ids.t().flatten()) for y, x, ids in zip(*parts, strict=True)]
        if self.workload.hidden and self.loss is None:
            self.choose_loss(batches)
            return math.nan  # the first round only warms up
        before = self.sums()
        seconds = self.seconds(batches)
        after = self.sums()
        if (after == before).any() or not after.isfinite().all():
            raise RuntimeError("a table or a layer of the best stack did not train")
        return seconds
