"""PLE, xDeepFM, AutoInt and FinalMLP in PyTorch, with our default sizes and our short cuts."""

import itertools

import torch
from torch import nn
from torch.nn import functional

from workloads import DIM


def tower(*widths: int, last: int | None = None) -> nn.Sequential:
    layers = [
        each
        for a, b in itertools.pairwise(widths)
        for each in (nn.Linear(a, b), nn.ReLU(inplace=True))
    ]
    return nn.Sequential(*layers, *([nn.Linear(widths[-1], last)] if last else []))


class Ple(nn.Module):
    """Two labels. The experts are the first label's, the second's, and two shared ones."""

    def __init__(self, fields: int, dense: int) -> None:
        super().__init__()
        self.first = nn.Linear(fields * DIM + dense, 4 * 128 + 3 + 3 + 4)
        self.upper = nn.ModuleList(tower(128, 128) for _ in range(4))
        self.gates = nn.ModuleList(nn.Linear(128, 3, bias=False) for _ in range(2))
        self.towers = nn.ModuleList(tower(128, 64, last=1) for _ in range(2))

    def forward(self, rows: torch.Tensor, dense: torch.Tensor) -> torch.Tensor:
        def mix(gate: torch.Tensor, experts: list[torch.Tensor]) -> torch.Tensor:
            return (gate.softmax(1)[:, None] @ torch.stack(experts, 1))[:, 0]

        parts = self.first(torch.cat([rows.flatten(1), dense], 1)).split([128] * 4 + [3, 3, 4], 1)
        found = [x.relu() for x in parts[:4]]
        mixed = [mix(parts[4 + k], [found[k], *found[2:]]) for k in range(2)]
        mixed += [mix(parts[6], found)] * 2
        found = [expert(x) for expert, x in zip(self.upper, mixed, strict=True)]
        tasks = [mix(self.gates[k](mixed[k]), [found[k], *found[2:]]) for k in range(2)]
        return torch.cat([own(x) for own, x in zip(self.towers, tasks, strict=True)], 1)


class OverFields(nn.Module):
    """An MLP beside `interactions`, which give `width` values."""

    def __init__(self, fields: int, dense: int, width: int) -> None:
        super().__init__()
        self.numbers = nn.Parameter(torch.randn(dense, DIM) / dense)
        self.deep = tower((fields + dense) * DIM, 256, 128)
        self.logit = nn.Linear(128 + width, 1)

    def forward(self, rows: torch.Tensor, dense: torch.Tensor) -> torch.Tensor:
        x = torch.cat([rows, dense[:, :, None] * self.numbers], 1)
        return self.logit(torch.cat([self.deep(x.flatten(1)), *self.interactions(x)], 1))


class XDeepFM(OverFields):
    """Multiplying by the weights first makes a smaller tensor than the pairs' products are."""

    def __init__(self, fields: int, dense: int) -> None:
        super().__init__(fields, dense, 32)
        self.first = nn.Linear(fields + dense, 16 * (fields + dense), bias=False)
        self.last = nn.Linear(16 * (fields + dense), 16, bias=False)

    def interactions(self, x: torch.Tensor) -> list[torch.Tensor]:
        turned = x.mT.contiguous()
        maps = (self.first(turned).unflatten(2, (16, -1)) @ turned[..., None])[..., 0].mT
        return [maps.sum(2), self.last((maps @ turned).flatten(1))]


class AutoInt(OverFields):
    def __init__(self, fields: int, dense: int) -> None:
        super().__init__(fields, dense, (fields + dense) * 32)
        self.layers = nn.ModuleList(nn.Linear(dim, 4 * 32, bias=False) for dim in (DIM, 32, 32))

    def interactions(self, x: torch.Tensor) -> list[torch.Tensor]:
        for layer in self.layers:
            *parts, residual = layer(x).chunk(4, 2)
            heads = (each.unflatten(2, (2, 16)).transpose(1, 2) for each in parts)
            mixed = functional.scaled_dot_product_attention(*heads, scale=1)
            x = (mixed.transpose(1, 2).flatten(2) + residual).relu()
        return [x.flatten(1)]


class FinalMLP(nn.Module):
    """Its gates are computed once for the batch."""

    def __init__(self, fields: int, dense: int) -> None:
        super().__init__()
        width = fields * DIM + dense
        self.gates = nn.ModuleList(tower(1, 32, last=width) for _ in range(2))
        self.streams = nn.ModuleList([tower(width, 256, 128), tower(width, 128, 64)])
        self.bilinear = nn.ModuleList(nn.Linear(32, 64, bias=False) for _ in range(2))
        self.logit = nn.Linear(128 + 64, 1)

    def forward(self, rows: torch.Tensor, dense: torch.Tensor) -> torch.Tensor:
        x = torch.cat([rows.flatten(1), dense], 1)
        a, b = (
            stream(x * (2 * gate(torch.ones(1)).sigmoid()))
            for stream, gate in zip(self.streams, self.gates, strict=True)
        )
        mapped = [head(y) for head, y in zip(self.bilinear, b.chunk(2, 1), strict=True)]
        return self.logit(torch.cat([a, b], 1)) + (a * torch.cat(mapped, 1)).sum(1, keepdim=True)


LATER = {"ple": Ple, "xdeepfm": XDeepFM, "autoint": AutoInt, "final_mlp": FinalMLP}
