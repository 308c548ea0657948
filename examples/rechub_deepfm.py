"""Trains a published DeepFM as it is, and then accelerated. It needs: pip install torch-rechub."""

import argparse
import time

import torch
from torch_rechub.basic.features import DenseFeature, SparseFeature
from torch_rechub.models.ranking import DeepFM

from embertide.torch import accelerate

Batch = tuple[dict[str, torch.Tensor], torch.Tensor]


def new_model(fields: int, ids: int) -> DeepFM:
    sparse = [SparseFeature(f"id_{i}", ids, embed_dim=16) for i in range(fields)]
    return DeepFM([DenseFeature("price"), *sparse], sparse, {"dims": [256, 128]})


def new_batch(fields: int, ids: int, rows: int) -> Batch:
    features = {f"id_{i}": (torch.rand(rows) ** 8 * ids).long() for i in range(fields)}
    clicks = torch.rand(rows) < 0.1 + 0.7 * (features["id_0"] % 2)
    return features | {"price": torch.randn(rows)}, clicks.float()


def main(arguments: list[str] | None = None) -> dict[str, list[float]]:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"fields": 26, "ids": 200_000, "batch-size": 4096, "steps": 30}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args(arguments)
    losses = {}
    for way in ("plain", "accelerated"):
        torch.manual_seed(0)
        model = new_model(options.fields, options.ids)
        optimizer = torch.optim.Adagrad(model.parameters(), 0.05, initial_accumulator_value=0.01)
        if way == "accelerated":
            model, optimizer = accelerate(model, optimizer)
        sizes = options.fields, options.ids, options.batch_size
        batches, losses[way] = [new_batch(*sizes) for _ in range(options.steps)], []
        started = time.perf_counter()
        for features, clicks in batches:
            loss = torch.nn.functional.binary_cross_entropy(model(features), clicks)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses[way].append(loss.item())
        seconds = (time.perf_counter() - started) / options.steps
        print(f"{way}: {seconds * 1000:.0f} ms a step, loss {losses[way][-1]:.4f}")
    return losses


if __name__ == "__main__":
    main()
