"""SASRec in PyTorch, with our defaults and our loss. Its batches are made before it is timed."""

import inspect
import time

import numpy as np
import torch
from torch import nn
from torch.nn import functional

import embertide as et

OURS = {name: each.default for name, each in inspect.signature(et.models.SASRec).parameters.items()}
DIM, HEADS, DROPOUT = OURS["dim"], OURS["heads"], OURS["dropout"]
LENGTH, BATCH_EVENTS = 50, 1024


class Network(nn.Module):
    def __init__(self, items: int, packed: bool) -> None:
        super().__init__()
        self.packed = packed
        self.items, self.places = nn.Embedding(items, DIM), nn.Embedding(LENGTH, DIM)
        self.norms = nn.ModuleList(nn.LayerNorm(DIM) for _ in range(2))
        self.parts, self.mix = nn.Linear(DIM, 3 * DIM, bias=False), nn.Linear(DIM, DIM)
        self.tower = nn.Sequential(nn.Linear(DIM, DIM), nn.ReLU(), nn.Linear(DIM, DIM))
        self.drop = nn.Dropout(DROPOUT)
        for table in (self.items, self.places):
            nn.init.normal_(table.weight, std=0.02)

    def forward(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        history, real = batch["history"], batch["real"]
        shape, places = history.shape, torch.arange(history.shape[1]).expand_as(history)
        if self.packed:
            history, places = history.ravel()[real], real % shape[1]
        x = self.drop(self.items(history) * DIM**0.5 + self.places(places)).reshape(-1, DIM)
        parts = self.parts(self.norms[0](x))
        if self.packed:
            parts = parts.new_zeros(shape.numel(), 3 * DIM).index_copy(0, real, parts)
        by_head = parts.view(*shape, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(*by_head, is_causal=True)
        mixed = mixed.transpose(1, 2).reshape(-1, DIM)
        x = x + self.drop(self.mix(mixed.index_select(0, real) if self.packed else mixed))
        x = x + self.drop(self.tower(self.norms[1](x)))
        queries = functional.normalize(x if self.packed else x.index_select(0, real))
        candidates = functional.normalize(self.items(batch["candidates"]))
        scores = torch.addmm(batch["offsets"], queries / OURS["temperature"], candidates.T)
        return functional.cross_entropy(scores, batch["answers"])


class Peer:
    """If it is `packed`, only its attention has padding."""

    def __init__(self, lists: list[list[int]], steps: int, packed: bool) -> None:
        self._counts = np.bincount(np.concatenate(lists))
        self._rng = np.random.default_rng(0)
        windows = [x[max(e - LENGTH - 1, 0) : e] for x in lists for e in range(len(x), 1, -LENGTH)]
        size = round(BATCH_EVENTS * len(windows) / sum(len(each) - 1 for each in windows))
        order = self._rng.permutation(len(windows))[: steps * size].reshape(steps, size)
        self._batches = [self._batch([windows[i] for i in each]) for each in order]
        self._network = Network(len(self._counts), packed)
        self._optimizer = torch.optim.Adam(self._network.parameters(), fused=True)

    def _batch(self, windows: list[list[int]]) -> dict[str, torch.Tensor]:
        """Its `offsets` have the correction for popularity, and mask a list's other answers."""
        lengths = np.array([len(each) - 1 for each in windows])
        real = np.arange(lengths.max()) < lengths[:, None]
        history = np.zeros(real.shape, np.int64)
        history[real] = np.concatenate([each[:-1] for each in windows])
        answers, items = np.concatenate([each[1:] for each in windows]), len(self._counts)
        candidates = np.union1d(answers, self._rng.integers(0, items, OURS["negatives"]))
        shares = self._counts[candidates] / self._counts.sum()
        missed = (1 - shares) ** len(answers) * (1 - 1 / items) ** OURS["negatives"]
        answers, owners = candidates.searchsorted(answers), np.nonzero(real)[0]
        offsets = np.tile(-np.log1p(-missed).astype(np.float32), (len(windows), 1))
        offsets[owners, answers] = -1e30
        offsets = offsets[owners]
        offsets[np.arange(len(answers)), answers] = 0
        arrays = {"history": history, "real": np.flatnonzero(real), "answers": answers}
        arrays |= {"candidates": candidates, "offsets": offsets}
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    def rate(self) -> float:
        """Events a second."""
        started = time.perf_counter()
        for batch in self._batches:
            self._network(batch).backward()
            self._optimizer.step()
            self._optimizer.zero_grad()
        return sum(len(each["answers"]) for each in self._batches) / (time.perf_counter() - started)
