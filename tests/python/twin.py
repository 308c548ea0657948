"""A PyTorch model with the structure and the starting weights of one of ours."""

import json

import numpy as np
import torch
from torch.nn import functional

PLAIN = {
    **{
        name: getattr(torch, name)
        for name in ("relu", "sigmoid", "tanh", "exp", "log", "sqrt", "abs")
    },
    **{name: getattr(torch, name) for name in ("add", "subtract", "multiply", "divide")},
}


class Twin:
    """A ragged tensor is its rows; `self.samples` has each row's sample, by the feature's name."""

    member = None  # of an ensemble, while its own loss is taken

    def __init__(self, model, batches):
        definition = json.loads(model._inner.core.definition())
        self.graph = model.graph
        self.inputs, layers = definition["inputs"], definition["layers"]
        self.layers = [each for each in layers if each["type"] != "output"]
        self.named = {each["name"]: each["inputs"][0] for each in layers[len(self.layers) :]}
        self.labels = definition["schema"]["labels"]
        self.training = True
        given = {name: torch.tensor(value) for name, value in model._inner.core.weights().items()}
        self.statistics = {n: v for n, v in given.items() if n.endswith((".mean", ".variance"))}
        self.weights = {n: v.requires_grad_() for n, v in given.items() if n not in self.statistics}
        seen = {table["name"]: [] for table in definition["tables"]}
        for each in self.inputs:
            for field in each.get("fields", [each] * ("table" in each)):
                seen[field["table"]] += [batch.keys(field["feature"]) for batch in batches]
        self.keys = {name: np.unique(np.concatenate(keys)) for name, keys in seen.items()}
        self.tables = {
            name: torch.tensor(model.store[name].lookup(keys), requires_grad=True)
            for name, keys in self.keys.items()
        }

    def _places(self, batch, feature, table):
        return torch.tensor(np.searchsorted(self.keys[table], batch.keys(feature)))

    def _bags(self, batch, feature, table, pool):
        weights = batch.key_weights(feature)
        return functional.embedding_bag(
            self._places(batch, feature, table),
            self.tables[table],
            torch.tensor(batch.offsets(feature)[:-1]).long(),
            mode=pool,
            sparse=True,
            per_sample_weights=None if weights is None else torch.tensor(weights),
        )

    def _input(self, batch, settings):
        if settings["type"] == "dense":
            return torch.tensor(np.hstack([batch.values(name) for name in settings["features"]]))
        if settings["type"] == "bags":
            return torch.cat([self._bags(batch, **field) for field in settings["fields"]], 1)
        feature, table = settings["feature"], settings["table"]
        self.samples[feature] = torch.tensor(
            np.repeat(np.arange(len(batch)), np.diff(batch.offsets(feature)))
        )
        return functional.embedding(
            self._places(batch, feature, table), self.tables[table], sparse=True
        )

    def values(self, batch):
        self.rows, self.samples = len(batch), {}
        values = {each["name"]: self._input(batch, each) for each in self.inputs}
        for layer in self.layers:
            inputs = [values[name] for name in layer["inputs"]]
            compute = PLAIN.get(layer["type"])
            if compute and len(inputs) == 2 and inputs[0].dim() != inputs[1].dim():
                rank = max(each.dim() for each in inputs)
                inputs = [
                    x if x.dim() == rank else x.reshape(-1, *[1] * (rank - 1)) for x in inputs
                ]
            y = compute(*inputs) if compute else getattr(self, f"_{layer['type']}")(layer, *inputs)
            values[layer["name"]] = y.reshape(len(y), *self.graph[layer["name"]].dims)
        return values

    def logits(self, batch):
        return self.values(batch)[self.layers[-1]["name"]].flatten(1)

    def _ensemble(self, _, *members):
        return torch.stack(members).mean(0) if self.member is None else members[self.member]

    def loss(self, batch):
        widths = [len(label.get("classes", "1")) for label in self.labels]
        parts = zip(
            self.labels,
            self.logits(batch).split(widths, 1),
            torch.tensor(batch.labels).T,
            strict=True,
        )
        total = 0
        for label, x, y in parts:
            if label["task"] == "multiclass":
                losses = functional.cross_entropy(x, y.long(), reduction="none")
            elif label["task"] == "regression":
                losses = functional.mse_loss(x[:, 0], y, reduction="none")
            else:
                losses = functional.binary_cross_entropy_with_logits(x[:, 0], y, reduction="none")
            total = total + label["loss_weight"] * losses
        return (total if batch.weights is None else total * torch.tensor(batch.weights)).mean()

    def backward(self, batch):
        members = next((len(x["inputs"]) for x in self.layers if x["type"] == "ensemble"), 1)
        loss = 0
        for member in range(members):
            self.member = member
            loss = loss + self.loss(batch)
        self.member = None
        loss.backward()
        return loss.item() / members

    def train(self, batches, optimizers):
        for batch in batches:
            self.backward(batch)
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()

    def scores(self, batches):
        self.training = False
        with torch.no_grad():
            return torch.cat([self.logits(batch).sigmoid() for batch in batches]).numpy()

    def output(self, batches, name):
        self.training = False
        with torch.no_grad():
            return torch.cat([self.values(batch)[self.named[name]] for batch in batches]).numpy()

    def _own(self, layer, name):
        name = f"{layer['name']}.{name}"
        found = self.weights.get(name, self.statistics.get(name))
        return (
            found
            if found is None
            or (name.endswith("weight") and layer["type"] in ("linear", "cross", "number_vectors"))
            else found.squeeze(0)
        )

    def _samples_of(self, layer):
        return self.samples[self.graph[layer["inputs"][0]].ragged]

    def _by_sample(self, layer, x):
        return torch.zeros(self.rows, *x.shape[1:]).index_add(0, self._samples_of(layer), x)

    def _linear(self, layer, x):
        y = functional.linear(x, self._own(layer, "weight"), self._own(layer, "bias"))
        return PLAIN.get(layer["activation"], lambda same: same)(y)

    def _cross(self, layer, x0):
        x = x0
        for w, b in zip(
            self._own(layer, "weight"), self.weights[f"{layer['name']}.bias"], strict=True
        ):
            x = x0 * (x @ w)[:, None] + b + x
        return x

    def _batch_norm(self, layer, x):
        own = (self._own(layer, name) for name in ("mean", "variance", "weight", "bias"))
        return functional.batch_norm(
            x.flatten(1), *own, self.training, layer["momentum"], layer["eps"]
        )

    def _layer_norm(self, layer, x):
        x = x.flatten(1)
        return functional.layer_norm(
            x, x.shape[1:], self._own(layer, "weight"), self._own(layer, "bias"), layer["eps"]
        )

    def _prelu(self, layer, x):
        return functional.prelu(x.flatten(1), self._own(layer, "alpha"))

    def _dice(self, layer, x, standard):
        return standard.sigmoid() * x + (1 - standard.sigmoid()) * self._own(layer, "alpha") * x

    def _reduce(self, layer, x):
        return {"sum": torch.sum, "mean": torch.mean, "max": torch.amax}[layer["mode"]](
            x, layer["axis"] + 1
        )

    def _matmul(self, layer, a, b):
        return (a.mT if layer["transpose_a"] else a) @ (b.mT if layer["transpose_b"] else b)

    def _dot_interaction(self, _, x):
        return (x @ x.mT)[:, *torch.tril_indices(x.shape[1], x.shape[1], -1)]

    def _number_vectors(self, layer, x):
        return x[:, :, None] * self.weights[layer["name"] + ".weight"]

    def _project(self, layer, x):
        return x @ self.weights[layer["name"] + ".weight"]

    def _self_attention(self, layer, *inputs):
        by_head = (x.unflatten(2, (layer["heads"], -1)).transpose(1, 2) for x in inputs)
        mixed = functional.scaled_dot_product_attention(*by_head, scale=layer["scale"])
        return mixed.transpose(1, 2)

    def _compressed_interaction(self, layer, a, b):
        weight = self.weights[layer["name"] + ".weight"].unflatten(0, (a.shape[1], -1))
        return torch.einsum("bid,bjd,ijh->bhd", a, b, weight)

    def _fm(self, layer, x):
        return self._dot_interaction(layer, x).sum(1)

    def _lists(self, layer, x):
        return x.split(self._samples_of(layer).bincount(minlength=self.rows).tolist())

    def _position(self, layer, x):
        places = torch.cat([torch.arange(len(each)) for each in self._lists(layer, x)])
        return functional.one_hot(places.clamp(max=layer["length"] - 1), layer["length"]).float()

    def _running_mean(self, layer, x):
        samples, places = self._samples_of(layer), torch.arange(len(x))
        weights = (layer["decay"] ** (places[:, None] - places).abs()).tril()
        weights = weights * (samples[:, None] == samples)
        return weights / weights.sum(1, keepdim=True) @ x

    def _sequence_attention(self, layer, *inputs):
        seen = self._samples_of(layer)[:, None] == self._samples_of(layer)
        by_head = (x.unflatten(1, (layer["heads"], -1)).transpose(0, 1) for x in inputs)
        mask = seen.tril() if layer["causal"] else seen
        return functional.scaled_dot_product_attention(*by_head, mask).transpose(0, 1)

    def _normalize(self, layer, x):
        return x / (x.flatten(1).square().sum(1, keepdim=True) + layer["eps"]).sqrt()

    def _pool(self, layer, x):
        if layer["mode"] == "last":
            return torch.stack([each[-1:].sum(0) for each in self._lists(layer, x)])
        counts = self._by_sample(layer, torch.ones_like(x)).clamp(min=1)
        return self._by_sample(layer, x) / (counts if layer["mode"] == "mean" else 1)

    def _attention(self, layer, scores, values):
        if layer["softmax"]:
            scores = scores.exp() / self._by_sample(layer, scores.exp())[self._samples_of(layer)]
        return self._by_sample(layer, scores * values.flatten(1))

    def _repeat(self, layer, _, x):
        return x[self._samples_of(layer)]

    def _bias(self, layer, x):
        return x.flatten(1) + self._own(layer, "bias")

    def _affine(self, layer, x):
        return x * layer["scale"] + layer["shift"]

    def _elu(self, layer, x):
        return functional.elu(x, layer.get("alpha", 1.0))

    def _slice(self, layer, x):
        return x[:, layer["begin"] : layer["end"]]

    def _multiply_add(self, _, a, b, c):
        return a * b + c

    def _softmax(self, _, x):
        return x.softmax(-1)

    def _concat(self, _, *inputs):
        return torch.cat(inputs, 1)

    def _reshape(self, _, x):
        return x


class Ftrl:
    """McMahan et al.'s Algorithm 1 without penalties, on the sum of a batch's gradients."""

    def __init__(self, weights, alpha, beta, rows):
        self.state = [(w, torch.zeros_like(w), torch.zeros_like(w)) for w in weights]
        self.alpha, self.beta, self.rows = alpha, beta, rows

    @torch.no_grad()
    def step(self):
        for w, n, z in self.state:
            g = w.grad.to_dense() * self.rows
            z += g - ((n + g * g).sqrt() - n.sqrt()) / self.alpha * w
            n += g * g
            w.copy_(-z * self.alpha / (self.beta + n.sqrt()))

    def zero_grad(self):
        for w, _, _ in self.state:
            w.grad = None
