"""Models against their papers' equations in PyTorch, which know nothing of our graphs."""

import numpy as np
import pyarrow as pa
import pytest
import torch
from torch.nn import functional

import embertide as et
from embertide import _core, models
from embertide.features import Label, Number
from twin import Twin

IDS = ["item_id", "seen", "shop_id", "user_id"]
LABELS = ["click", Label("shelf", task="multiclass")]
OUTPUTS = 4


class Paper(Twin):
    """It takes only the weights, the rows and the loss from `Twin`."""

    def rows_of(self, batch, names, suffix=""):
        return torch.stack([self._bags(batch, name, name + suffix, "mean") for name in names], 1)

    def numbers(self, batch, names=("pair", "x", "z")):
        return torch.tensor(np.hstack([batch.values(name) for name in names]))

    def flat(self, batch):
        return torch.cat([self.rows_of(batch, IDS).flatten(1), self.numbers(batch)], 1)

    def fields(self, batch):
        """A number scales a vector of its own, as in AutoInt."""
        scaled = self.numbers(batch, ["x", "z"])[:, :, None] * self.weights["numbers.weight"]
        pair = self.linear("vector0", self.numbers(batch, ["pair"]))
        return torch.cat([self.rows_of(batch, IDS), scaled, pair[:, None]], 1)

    def linear(self, name, x):
        return functional.linear(
            x, self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias")
        )

    def mlp(self, name, x, depth):
        for i in range(depth):
            x = self.linear(f"{name}{i}", x).relu()
        return x


class XDeepFM(Paper):
    """X[k]_h = sum_ij W[k]_hij (X[k-1]_i * X[0]_j), and each map is summed over its dim."""

    options = (("hidden", [8, 6]), ("cin", [5, 3, 4]))

    def logits(self, batch):
        x = x0 = self.fields(batch)
        pooled = []
        for k in range(3):
            w = self.weights[f"cin{k}.weight"]
            w = (w if k == 2 else w.T).unflatten(1, (x.shape[1], x0.shape[1]))
            x = torch.einsum("hij,bid,bjd->bhd", w, x, x0)
            pooled.append(x.sum(2))
        wide = self.rows_of(batch, IDS, ".wide").sum(1) + self.linear("wide", self.numbers(batch))
        deep = self.mlp("hidden", x0.flatten(1), 2)
        return wide + self.linear("logit", torch.cat([deep, *pooled], 1))


class AutoInt(Paper):
    """e_m = ReLU(heads(sum_k softmax_k(<Wq e_m, Wk e_k>) Wv e_k) + Wres e_m)."""

    options = (("hidden", []), ("attention_layers", 2), ("heads", 3), ("head_dim", 5))

    def interacting(self, e):
        for i in range(2):
            q, k, v, residual = (
                self.weights[f"attention{i}_{part}.weight"]
                for part in ("query", "key", "value", "residual")
            )
            heads = [
                torch.einsum("bmd,bkd->bmk", e @ wq, e @ wk).softmax(2) @ (e @ wv)
                for wq, wk, wv in zip(*(w.chunk(3, 1) for w in (q, k, v)), strict=True)
            ]
            e = (torch.cat(heads, 2) + e @ residual).relu()
        return e.flatten(1)

    def logits(self, batch):
        return self.linear("logit", self.interacting(self.fields(batch)))


class AutoIntPlus(AutoInt):
    options = (*AutoInt.options, ("hidden", [8]))

    def logits(self, batch):
        e = self.fields(batch)
        both = [self.mlp("hidden", e.flatten(1), 1), self.interacting(e)]
        return self.linear("logit", torch.cat(both, 1))


class FinalMLP(Paper):
    """h_i = 2 sigmoid(Gate_i(x_i)) * e, and b + w1 o1 + w2 o2 + the sum of o1_j W_j o2_j."""

    options = (("hidden", [8, 6]), ("second_hidden", [9]), ("heads", 3), ("context", "x,user_id"))

    def logits(self, batch):
        e = self.flat(batch)
        user = torch.cat([self.rows_of(batch, ["user_id"])[:, 0], self.numbers(batch, ["x"])], 1)
        g1 = self.linear("gate", self.mlp("gate_hidden", user, 1))
        g2 = self.linear("second_gate", self.mlp("second_gate_hidden", torch.ones(1, 1), 1))
        o1 = self.mlp("hidden", 2 * g1.sigmoid() * e, 2)
        o2 = self.mlp("second_hidden", 2 * g2.sigmoid() * e, 1)
        return self.linear("logit", torch.cat([o1, o2], 1)) + sum(
            functional.bilinear(a, b, self.weights[f"bilinear{j}.weight"].view(OUTPUTS, 2, 3))
            for j, (a, b) in enumerate(zip(o1.chunk(3, 1), o2.chunk(3, 1), strict=True))
        )


class PLE(Paper):
    """g[k, j] = softmax(W[k, j] g[k, j-1]) S[k, j], where S has k's experts and the shared ones."""

    options = (("hidden", [8, 6]), ("experts", 3), ("task_experts", 2), ("levels", 3))

    def logits(self, batch):
        g = dict.fromkeys(["task0", "task1", "shared"], self.flat(batch))
        for j in range(3):
            experts = {
                k: [
                    self.mlp(f"level{j}_{k}_expert{i}_hidden", x, 2)
                    for i in range(3 if k == "shared" else 2)
                ]
                for k, x in g.items()
            }
            chosen = {k: experts[k] + experts["shared"] for k in ("task0", "task1")}
            if j < 2:
                chosen["shared"] = experts["task0"] + experts["task1"] + experts["shared"]
            g = {
                k: torch.einsum(
                    "be,ebd->bd", self.linear(f"level{j}_{k}_gate", g[k]).softmax(1), torch.stack(s)
                )
                for k, s in chosen.items()
            }
        towers = [self.linear(f"{k}_logit", self.mlp(f"{k}_hidden", x, 1)) for k, x in g.items()]
        return torch.cat(towers, 1)


PAPERS = {
    XDeepFM: models.XDeepFM,
    AutoInt: models.AutoInt,
    AutoIntPlus: models.AutoInt,
    FinalMLP: models.FinalMLP,
    PLE: models.PLE,
}
PLACES = [
    {},
    *[{"device": _core.device_kind(), "device_memory": "1MB"}] * bool(_core.device_kind()),
]


@pytest.fixture(scope="module")
def data(visits):
    rows = visits[:700]
    pairs = np.random.default_rng(1).standard_normal((len(rows), 2))
    rows = rows.append_column("pair", pa.array(pairs.tolist()))
    numbers = [Number(name) for name in ("pair", "x", "z")]
    return et.Dataset(
        rows, LABELS, len(rows), sparse=IDS, ignore="buy,spend", features=numbers, shuffle=False
    )


@pytest.mark.parametrize("place", PLACES, ids=lambda place: place.get("device", "cpu"))
@pytest.mark.parametrize("paper", PAPERS, ids=lambda paper: paper.__name__)
def test_scores_and_gradients_follow_the_paper(data, paper, place):
    # Rows that start large, so that their products count.
    tables = {"*": et.TableOptions(initializer=et.Normal(std=0.7))}
    model = PAPERS[paper](
        data.schema, 4, **dict(paper.options), optimizer=et.SGD(1), tables=tables, **place
    )
    batch = next(iter(data))
    twin = paper(model, [batch])
    logits = twin.logits(batch).detach()
    scores = torch.cat([logits[:, :1].sigmoid(), logits[:, 1:].softmax(1)], 1)
    np.testing.assert_allclose(model.predict(data), scores, atol=2e-6)

    loss = twin.backward(batch)
    assert model.fit(data, epochs=1, verbose=False)["loss"] == pytest.approx(loss, rel=1e-5)
    after = model._inner.core.weights()
    after |= {name: model.store[name].lookup(keys) for name, keys in twin.keys.items()}
    for name, start in (twin.weights | twin.tables).items():
        gradient = start.grad.to_dense()
        assert gradient.abs().max() > 2e-7, name
        moved = start.detach().numpy() - after[name]
        np.testing.assert_allclose(moved, gradient, atol=2e-7, rtol=1e-3, err_msg=name)


@pytest.mark.parametrize("kind", [models.XDeepFM, models.AutoInt, models.FinalMLP, models.PLE])
@pytest.mark.parametrize("column", ["x", "item_id"])
def test_one_feature_of_either_kind_is_enough(visits, kind, column):
    data = et.Dataset(visits.select(["click", column]), "click", 64)
    model = kind(data.schema, 4, [8], optimizer=et.Adam(0.01))
    assert model.fit(data, eval=data, verbose=False)["auc"] > 0.62


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        (models.XDeepFM, {"cin": []}, "needs a layer in cin"),
        (models.FinalMLP, {"heads": 3}, "3 heads must divide .* 128 and 64"),
        (models.FinalMLP, {"second_hidden": []}, "needs a hidden layer"),
        (models.FinalMLP, {"context": ["user"]}, "no feature 'user' for a gate"),
        (models.PLE, {"hidden": []}, "need a hidden layer"),
        (models.AutoInt, {"heads": 0}, "heads must be"),
    ],
)
def test_a_shape_that_cannot_be_built_is_named(data, kind, options, message):
    with pytest.raises(ValueError, match=message):
        kind(data.schema, **options)


def test_the_layers_of_vectors_check_their_shapes(data):
    g = et.Graph(data.schema)
    flat = g.embeddings(dim=6)
    x = g.reshape(flat, [4, 6])
    for make, message in [
        (lambda: g.project(flat, 3), "it takes .batch, vectors, dim."),
        (lambda: g.self_attention(x, x, x, 4), "among 4 heads"),
        (lambda: g.self_attention(flat, flat, flat), "it takes .batch, vectors, dim."),
        (lambda: g.self_attention(x, g.project(x, 2), x), r"\(batch, 4, 2\)"),
        (lambda: g.compressed_interaction(x, g.project(x, 2), 3), "cannot pair the vectors"),
    ]:
        with pytest.raises(ValueError, match=message):
            make()
