"""The zoo in PyTorch at its best: packed sparse tables, fused optimizers, batches in memory."""

import time
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from workloads import DIM
from zoo_networks import LATER, tower
from zoo_workloads import ZOO, ZooWorkload


class Dice(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(width, 1e-8, affine=False)
        self.alpha = nn.Parameter(torch.zeros(width))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x * torch.addcmul(self.alpha, self.norm(x).sigmoid(), 1 - self.alpha)


class Network(nn.Module):
    """`ids` has a column for each field of single ids, already shifted into the packed table."""

    def __init__(self, name: str, workload: ZooWorkload) -> None:
        super().__init__()
        self.name = name
        sizes = [each.size for each in workload.fields if not each.longest]
        dense, width = workload.dense, len(sizes) * DIM + workload.dense
        self.rows = nn.Embedding(sum(sizes), DIM, sparse=True) if name != "lr" else None
        self.wide = (
            nn.Embedding(sum(sizes), 1, sparse=True)
            if name in ("lr", "fm", "wide_deep", "deepfm", "xdeepfm")
            else None
        )
        for table in filter(None, (self.rows, self.wide)):
            nn.init.normal_(table.weight, std=0.01)
        parts = {"wide": nn.Linear(dense, 1)} if self.wide else {}
        if name in ("wide_deep", "deepfm"):
            parts["deep"] = tower(width, 256, 128, last=1)
        elif name == "dcn_v2":
            parts |= {f"cross{i}": nn.Linear(width, width) for i in range(2)}
            parts |= {"deep": tower(width, 256, 128), "logit": nn.Linear(width + 128, 1)}
        elif name == "dlrm":
            self.pairs = (
                torch.ones(len(sizes) + 1, len(sizes) + 1).tril(-1).flatten().nonzero()[:, 0]
            )
            parts |= {
                "bottom": tower(dense, 64, DIM),
                "deep": tower(DIM + len(self.pairs), 256, 128, last=1),
            }
        elif name == "din":
            scores = nn.Linear(4 * DIM, 64), Dice(64), nn.Linear(64, 32), Dice(32), nn.Linear(32, 1)
            parts |= {
                "scores": nn.Sequential(*scores),
                "deep": tower(width + DIM, 256, 128, last=1),
            }
        elif name == "shared_bottom":
            parts |= {"deep": tower(width, 256, 128)} | {
                f"task{i}": tower(128, 64, last=1) for i in range(2)
            }
        elif name == "mmoe":
            # The experts' first layers and the gates are one product.
            parts |= {"first": nn.Linear(width, 4 * 128 + 2 * 4)} | {
                f"expert{i}": tower(128, 64) for i in range(4)
            }
            parts |= {f"task{i}": tower(64, 64, last=1) for i in range(2)}
        elif name in LATER:
            parts["whole"] = LATER[name](len(sizes), dense)
        self.parts = nn.ModuleDict(parts)

    def forward(
        self, dense: torch.Tensor, ids: torch.Tensor, lists: list[tuple[torch.Tensor, ...]]
    ) -> torch.Tensor:
        part = self.parts
        if self.name == "din":
            return self.din(dense, ids, *lists[0])
        logit = self.wide(ids).sum(1) + part["wide"](dense) if self.wide else 0
        if self.name == "lr":
            return logit
        rows = self.rows(ids)
        if "whole" in part:
            return logit + part["whole"](rows, dense)
        if self.name in ("fm", "deepfm"):
            logit = logit + (rows.sum(1).square().sum(1) - rows.square().sum((1, 2)))[:, None] / 2
        if self.name == "fm":
            return logit
        if self.name == "dlrm":
            own = part["bottom"](dense)
            rows = torch.cat([own[:, None], rows], 1)
            return part["deep"](
                torch.cat([own, (rows @ rows.mT).flatten(1).index_select(1, self.pairs)], 1)
            )
        x = x0 = torch.cat([rows.flatten(1), dense], 1)
        if self.name == "dcn_v2":
            for i in range(2):
                x = torch.addcmul(x, x0, part[f"cross{i}"](x))
            return part["logit"](torch.cat([part["deep"](x0), x], 1))
        if self.name == "mmoe":
            *firsts, gates = part["first"](x).split(128, 1)
            experts = torch.stack(
                [part[f"expert{i}"](each.relu()) for i, each in enumerate(firsts)], 1
            )
            mixed = (gates.unflatten(1, (2, 4)).softmax(2) @ experts).unbind(1)
            return torch.cat([part[f"task{i}"](each) for i, each in enumerate(mixed)], 1)
        x = part["deep"](x)
        if self.name == "shared_bottom":
            return torch.cat([part[f"task{i}"](x) for i in range(2)], 1)
        return logit + x

    def din(
        self, dense: torch.Tensor, ids: torch.Tensor, history: torch.Tensor, offsets: torch.Tensor
    ) -> torch.Tensor:
        """Without padding, which would double the work."""
        rows, seen = self.rows(torch.cat([ids.flatten(), history])).split(
            [ids.numel(), len(history)]
        )
        rows, samples = rows.view(len(ids), -1), torch.repeat_interleave(offsets.diff())
        target = rows[:, :DIM].index_select(0, samples)
        scores = self.parts["scores"](torch.cat([target, seen, target - seen, target * seen], 1))
        weights = scores.exp()
        totals = torch.zeros(len(ids), 1).index_add(0, samples, weights)
        interest = torch.zeros(len(ids), DIM).index_add(0, samples, weights * seen) / totals
        return self.parts["deep"](torch.cat([interest, rows, dense], 1))


class Taobao(nn.Module):
    """Single ids are packed in one table for each width."""

    def __init__(self, workload: ZooWorkload) -> None:
        super().__init__()
        singles = [each for each in workload.fields if not each.longest]
        starts = np.cumsum([0, *(each.size for each in singles)])
        self.groups, self.tables = [], nn.ModuleList()
        for dim in sorted({each.dim for each in singles}):
            places = [i for i, each in enumerate(singles) if each.dim == dim]
            own = np.cumsum([0, *(singles[i].size for i in places)])
            self.groups.append((places, torch.tensor(own[:-1] - starts[places])))
            self.tables.append(nn.Embedding(own[-1], dim, sparse=True))
        self.bags = nn.ModuleList(
            nn.EmbeddingBag(each.size, each.dim, sparse=True, include_last_offset=True)
            for each in workload.fields
            if each.longest
        )
        for table in (*self.tables, *self.bags):
            nn.init.normal_(table.weight, std=0.01)
        width = workload.dense + sum(each.dim for each in workload.fields)
        self.parts = nn.ModuleDict(
            {"cross": tower(width, width), "deep": tower(width, 1024, 1024, 512, 256, last=1)}
        )

    def forward(
        self, dense: torch.Tensor, ids: torch.Tensor, lists: list[tuple[torch.Tensor, ...]]
    ) -> torch.Tensor:
        rows = [
            table(ids[:, places] + shift).flatten(1)
            for table, (places, shift) in zip(self.tables, self.groups, strict=True)
        ]
        x = torch.cat(
            [dense, *rows, *(bag(*each) for bag, each in zip(self.bags, lists, strict=True))], 1
        )
        return self.parts["deep"](torch.addcmul(x, x, self.parts["cross"](x)))


class PyTorchZoo:
    def __init__(self, name: str) -> None:
        torch.set_flush_denormal(True)
        torch.sparse.check_sparse_tensor_invariants.disable()
        self.workload = ZOO[name]
        self.network = Taobao(self.workload) if name == "taobao" else Network(name, self.workload)
        weights = list(self.network.parts.parameters())
        tables = [each for each in self.network.parameters() if all(each is not w for w in weights)]
        if name in ("lr", "taobao"):
            # PyTorch has no FTRL, and Adagrad does less work than that.
            rates = {"lr": 0.001, "initial_accumulator_value": 0.1}
            self.optimizers = [
                torch.optim.Adagrad(tables, **rates),
                torch.optim.Adagrad(weights, **rates, fused=True),
            ]
        else:
            self.optimizers = [
                torch.optim.SparseAdam(tables),
                torch.optim.Adam(weights, fused=True),
            ]

    def run(self, path: Path) -> float:
        arrays = {
            name: torch.from_numpy(each) for name, each in np.load(path.with_suffix(".npz")).items()
        }
        singles, lists, first = [], [], 0
        for i, each in enumerate(self.workload.fields):
            if each.longest:
                lists.append((arrays[f"ids_{i}"], arrays[f"offsets_{i}"]))
            else:
                singles.append(arrays[f"ids_{i}"] + first)
                first += each.size
        ids, size, batches = torch.stack(singles, 1), self.workload.batch, []
        for start in range(0, len(ids), size):
            rows = slice(start, start + size)
            bags = [
                (v[ends[start] : ends[start + size]], ends[start : start + size + 1] - ends[start])
                for v, ends in lists
            ]
            batches.append((arrays["labels"][rows], arrays["dense"][rows], ids[rows], bags))
        started = time.perf_counter()
        for labels, *inputs in batches:
            functional.binary_cross_entropy_with_logits(self.network(*inputs), labels).backward()
            for optimizer in self.optimizers:
                optimizer.step()
                optimizer.zero_grad()
        return time.perf_counter() - started
