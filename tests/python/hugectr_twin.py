"""Runs HugeCTR's graph JSON in PyTorch, from its model files and in its own shapes."""

import math

import numpy as np
import torch
import torch.nn.functional as F


def names(given):
    return [given] if isinstance(given, str) else given


class Twin:
    """`tables` has each sparse model's rows by slot and key, or by 0 and key if it has no slots."""

    def __init__(self, graph, prefix):
        self.data, *self.layers = graph["layers"]
        floats = np.fromfile(f"{prefix}_dense_0.model", "<f4")
        self.dense = torch.tensor(floats, dtype=torch.float64, requires_grad=True)
        self.prefix, self.tables = prefix, {}

    def table(self, name, dim):
        if name not in self.tables:
            rows = read_rows(f"{self.prefix}{len(self.tables)}_sparse_0.model", dim)
            self.tables[name] = torch.tensor(rows, requires_grad=True)
        return self.tables[name]

    def take(self, *shape):
        self.taken += math.prod(shape)
        return self.dense[self.taken - math.prod(shape) : self.taken].reshape(shape)

    def product(self, x, units, relu=False, bias=True):
        y = x @ self.take(x.shape[-1], units) + self.take(units) * bias
        return y.relu() if relu else y

    def logits(self, dense, keys):
        """By label. `keys` has an array of (rows, keys) for each slot."""
        self.taken, slots, found = 0, iter(keys), {}
        values = {self.data["dense"]["top"]: torch.tensor(dense, dtype=torch.float64)}
        for each in self.data["sparse"]:
            values[each["top"]] = [torch.tensor(next(slots)) for _ in range(each["slot_num"])]
        for layer in self.layers:
            kind, bottoms = layer["type"], names(layer["bottom"])
            if kind == "BinaryCrossEntropyLoss":
                found[bottoms[1]] = values[bottoms[0]][:, 0]
                continue
            groups = [each for name, each in layer.items() if name.endswith("param")]
            inputs = [values[name] for name in bottoms if name in values]
            method = self.embed if "SparseEmbedding" in kind else getattr(self, kind)
            outputs = method(layer | (groups[0] if groups else {}), *inputs)
            outputs = outputs if isinstance(outputs, list) else [outputs]
            values |= zip(names(layer["top"]), outputs, strict=False)
        assert self.taken == len(self.dense)
        return torch.stack([found[name] for name in names(self.data["label"]["top"])], 1)

    def embed(self, s, slots):
        table = self.table(s["top"], s["embedding_vec_size"])
        places = range(len(slots)) if len(table) > 1 else [0] * len(slots)
        bags = [table[place][keys] for place, keys in zip(places, slots, strict=True)]
        return torch.stack([getattr(each, s["combiner"])(1) for each in bags], 1)

    def EmbeddingLookup(self, s, *slots):
        bags = [
            getattr(self.table(each["name"], each["ev_size"])[0][keys], each["combiner"])(1)
            for each, [keys] in zip(s["tables"], slots, strict=True)
        ]
        return bags[0][:, None] if isinstance(s["bottom"], str) else torch.cat(bags, 1)

    def InnerProduct(self, s, x):
        return self.product(x, s["num_output"])

    def FusedInnerProduct(self, s, x):
        return self.product(x, s["num_output"], s.get("activation") != "None")

    def MLP(self, s, x):
        for i, units in enumerate(s["num_outputs"]):
            relu = s["activations"][i] == "Relu" if "activations" in s else True
            x = self.product(x, units, relu, s["biases"][i] if "biases" in s else True)
        return x

    def MultiCross(self, s, first):
        x, width = first, first.shape[1]
        for _ in range(s["num_layers"]):
            if rank := s.get("projection_dim"):
                x = first * self.product(x @ self.take(width, rank), width) + x
            else:
                x = first * (x @ self.take(width, 1)) + self.take(width) + x
        return x

    def LayerNorm(self, s, x):
        return F.layer_norm(x, x.shape[-1:], *(self.take(x.shape[-1]) for _ in "gb"), s["eps"])

    def PReLU_Dice(self, s, x):
        gate = F.batch_norm(x, None, None, training=True, eps=s["eps"]).sigmoid()
        return x * (gate + s["alpha"] * (1 - gate))

    def SequenceMask(self, s, first, second):
        rows = torch.arange(s["max_sequence_len_from"]) < first
        columns = torch.arange(s["max_sequence_len_to"]) < second
        return (rows[:, None, :, None] & columns[:, None, None, :]).double()

    def MultiHeadAttention(self, s, *inputs):
        heads = [x.unflatten(2, (s["num_attention_heads"], -1)).transpose(1, 2) for x in inputs[:3]]
        penalty = -10000 * (1 - inputs[3]) if len(inputs) > 3 else None
        return F.scaled_dot_product_attention(*heads, penalty).transpose(1, 2).flatten(2)

    def FusedReshapeConcat(self, _, *inputs):
        joined = torch.cat(inputs, 2)
        return [joined[:, :-1].flatten(0, 1), joined[:, -1]]

    def Interaction(self, _, own, rows):
        vectors = torch.cat([own[:, None], rows], 1)
        n, m = torch.tril_indices(vectors.shape[1], vectors.shape[1], -1)
        return F.pad(torch.cat([own, (vectors[:, n] * vectors[:, m]).sum(2)], 1), (0, 1))

    def Reshape(self, s, x):
        return x.reshape(-1, *[s["time_step"]] * bool(s["time_step"]), s["leading_dim"])

    def Scale(self, s, x):
        return x.repeat_interleave(int(s["factor"]), 1 - s["axis"])

    def Slice(self, s, x):
        return [x[..., begin:end] for begin, end in s["ranges"]]

    def Concat(self, s, *inputs):
        return torch.cat(inputs, s["axis"])

    def ReduceMean(self, s, x):
        return x.mean(s["axis"], keepdim=True)

    def ReduceSum(self, s, x):
        return x.sum(s["axis"], keepdim=True)

    def Softmax(self, _, x):
        return x.softmax(-1)

    def ReLU(self, _, x):
        return x.relu()

    def Add(self, _, *inputs):
        return sum(inputs)

    def Sub(self, _, a, b):
        return a - b

    def ElementwiseMultiply(self, _, *inputs):
        return math.prod(inputs)

    DotProduct = ElementwiseMultiply

    def MatrixMultiply(self, _, a, b):
        return a @ b


def read_rows(folder, dim):
    keys = np.fromfile(f"{folder}/key", "<i8")
    try:
        slots = np.fromfile(f"{folder}/slot_id", "<i8")
    except FileNotFoundError:
        slots = np.zeros_like(keys)
    rows = np.zeros((slots.max() + 1, 200, dim))
    rows[slots, keys] = np.fromfile(f"{folder}/emb_vector", "<f4").reshape(-1, dim)
    return rows
