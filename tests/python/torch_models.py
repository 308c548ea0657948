"""Small models and a training loop for the tests of the PyTorch adaptor."""

import pytest
import torch
from torch import nn

# Of torch.compile. Inductor is its default, and builds C++.
BACKENDS = ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)]


class Ranker(nn.Module):
    """Uses each way that PyTorch's two layers can be called."""

    def __init__(self, sparse=False, size=50):
        super().__init__()
        self.user = nn.Embedding(size, 4, sparse=sparse)
        self.item = nn.Embedding(size, 3, padding_idx=2, sparse=sparse)
        self.seen = nn.EmbeddingBag(size, 3, mode="mean", padding_idx=2, sparse=sparse)
        self.seen.weight = self.item.weight
        self.tags = nn.EmbeddingBag(size, 2, mode="sum", include_last_offset=True, sparse=sparse)
        self.top = nn.Linear(4 + 3 + 3 + 2 + 3, 1)

    def forward(self, ids):
        rows = len(ids)
        offsets = (torch.arange(rows + 1) // 2 * 2).clamp(max=rows)
        offsets[-1] = rows
        parts = [
            self.user(ids[:, 0].int()).relu_(),
            self.item(ids[:, 1:3]).prod(1),
            self.seen(ids[:, 2:]),
            self.tags(ids[:, 3], offsets, ids[:, 4].to(self.user.weight.device) / 50),
            self.seen(ids[:, 1].contiguous(), offsets[:-1]),
        ]
        return self.top(torch.cat(parts, 1))[:, 0]


def batch(step, rows=32):
    ids = torch.randint(50, (rows, 5), generator=torch.Generator().manual_seed(step))
    return ids, (ids[:, 0] % 2).float()


def loss_of(model, step):
    ids, labels = batch(step)
    return nn.functional.binary_cross_entropy_with_logits(model(ids).float(), labels)


def train(model, optimizers, steps):
    optimizers = optimizers if isinstance(optimizers, list) else [optimizers]
    for step in steps:
        model.zero_grad()
        loss_of(model, step).backward()
        for each in optimizers:
            each.step()


def scores(model):
    with torch.no_grad():
        return model(batch(999, 200)[0])


def seeded(make, *arguments, seed=0):
    torch.manual_seed(seed)
    return make(*arguments)
