"""A PyTorch model with the structure and the starting weights of one of ours."""

import json

import numpy as np
import torch
from torch.nn import functional


class Twin:
    def __init__(self, model, batches):
        definition = json.loads(model._core.definition())
        self.layers = definition["layers"]
        inputs = {each["type"]: each for each in definition["inputs"]}
        self.fields = inputs["bags"]["fields"]
        self.dense = inputs["dense"]["features"]
        self.weights = {
            name: torch.tensor(value, requires_grad=True)
            for name, value in model._core.weights().items()
        }
        seen = {field["table"]: [] for field in self.fields}
        for field in self.fields:
            seen[field["table"]] += [batch.keys(field["feature"]) for batch in batches]
        self.keys = {name: np.unique(np.concatenate(keys)) for name, keys in seen.items()}
        self.tables = {
            name: torch.tensor(model.store[name].lookup(keys), requires_grad=True)
            for name, keys in self.keys.items()
        }

    def _bags(self, batch, feature, table, pool):
        weights = batch.key_weights(feature)
        return functional.embedding_bag(
            torch.tensor(np.searchsorted(self.keys[table], batch.keys(feature))),
            self.tables[table],
            torch.tensor(batch.offsets(feature)[:-1]).long(),
            mode=pool,
            sparse=True,
            per_sample_weights=None if weights is None else torch.tensor(weights),
        )

    def logits(self, batch):
        values = {
            "embeddings": torch.cat([self._bags(batch, **field) for field in self.fields], 1),
            "dense": torch.tensor(np.hstack([batch.values(name) for name in self.dense])),
        }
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
        weights = None if batch.weights is None else torch.tensor(batch.weights)[:, None]
        loss = functional.binary_cross_entropy_with_logits(
            self.logits(batch), labels, weights, reduction="sum"
        ) / len(batch)
        loss.backward()
        return loss.item()
