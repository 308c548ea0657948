"""A PyTorch model with the structure and the starting weights of one of ours."""

import json

import numpy as np
import torch
from torch.nn import functional


class Twin:
    def __init__(self, model, batches):
        self.layers = json.loads(model._core.definition())["layers"]
        self.weights = {
            name: torch.tensor(value, requires_grad=True)
            for name, value in model._core.weights().items()
        }
        self.keys = {
            name: np.unique(np.concatenate([batch.keys(name) for batch in batches]))
            for name in model.schema.sparse
        }
        self.tables = {
            name: torch.tensor(model.store[name].lookup(keys), requires_grad=True)
            for name, keys in self.keys.items()
        }

    def logits(self, batch):
        bags = [
            functional.embedding_bag(
                torch.tensor(np.searchsorted(self.keys[name], batch.keys(name))),
                table,
                torch.tensor(batch.offsets(name)[:-1]).long(),
                mode="mean",
                sparse=True,
            )
            for name, table in self.tables.items()
        ]
        values = {"embeddings": torch.cat(bags, 1), "dense": torch.tensor(batch.dense)}
        for layer in self.layers:
            values[layer["name"]] = self._layer(layer, [values[name] for name in layer["inputs"]])
        return values["logit"]

    def _layer(self, layer, inputs):
        if layer["type"] == "concat":
            return torch.cat(inputs, 1)
        weight, bias = (self.weights[f"{layer['name']}.{part}"] for part in ("weight", "bias"))
        x = x0 = inputs[0]
        if layer["type"] == "cross":
            for w, b in zip(weight, bias, strict=True):
                x = x0 * (x @ w)[:, None] + b + x
            return x
        y = functional.linear(x, weight, bias[0])
        return y.relu() if layer.get("activation") == "relu" else y

    def backward(self, batch):
        labels = torch.tensor(batch.labels)
        loss = functional.binary_cross_entropy_with_logits(self.logits(batch), labels)
        loss.backward()
        return loss.item()
