import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

import embertide as et
from embertide import models
from embertide._tools.training.named_model import MODELS
from embertide.features import Label
from helpers import run_json
from served import check_served
from twin import Ftrl, Twin

pytestmark = pytest.mark.filterwarnings("ignore:Sparse invariant")

SMALL = {"dim": 4, "hidden": [16, 8]}
CASES = [
    (models.LR, {}),
    (models.FM, {"dim": 4}),
    (models.MLP, SMALL | {"batch_norm": True, "activation": "prelu"}),
    (models.WideDeep, SMALL),
    (models.DeepFM, SMALL),
    (models.DCN, SMALL),
    (models.DCNv2, SMALL),
    (models.DCNv2, SMALL | {"structure": "stacked", "rank": 3}),
    (models.Ensemble, SMALL),
    (models.DLRM, SMALL),
    (models.DIN, SMALL),
    (models.DIN, SMALL | {"softmax": False, "history": {"seen": "item_id"}}),
    (models.SharedBottom, SMALL),
    (models.MMoE, SMALL),
    (models.PLE, SMALL | {"hidden": [16]}),
    (models.XDeepFM, SMALL),
    (models.AutoInt, SMALL | {"head_dim": 4}),
    (models.FinalMLP, SMALL | {"second_hidden": [6], "context": ["user_id", "x"]}),
]


@pytest.mark.parametrize(("kind", "options"), CASES, ids=[kind.__name__ for kind, _ in CASES])
def test_fifty_steps_match_pytorch_and_the_export_serves(visits, kind, options, tmp_path):
    several = kind in (models.SharedBottom, models.MMoE, models.PLE)
    labels = ["click", Label("buy", loss_weight=2)] if several else "click"
    data = et.Dataset(visits, labels, 64, ignore="spend,shelf" + ",buy" * (not several))
    batches = list(data)
    # Adam's default eps would blow up the rounding of gradients that batch norm makes zero.
    model = kind(
        data.schema, **options, optimizer=None if kind is models.LR else et.Adam(0.01, eps=1e-4)
    )
    twin = Twin(model, batches)
    if kind is models.LR:
        optimizers = [Ftrl([*twin.weights.values(), *twin.tables.values()], et.FTRL().lr, 1, 64)]
    else:
        optimizers = [
            torch.optim.Adam(twin.weights.values(), 0.01, eps=1e-4),
            torch.optim.SparseAdam(twin.tables.values(), 0.01, eps=1e-4),
        ]
    twin.train(batches, optimizers)
    assert model.fit(data, verbose=False)["steps"] == 50
    wanted = twin.scores(et.Dataset(visits, shuffle=False).batches(schema=data.schema))
    assert wanted.std(axis=0).min() > 0.005
    np.testing.assert_allclose(model.predict(visits), wanted.squeeze(), atol=2e-4)
    check_served(model, visits, tmp_path)


def test_fm_and_dcn_v2_follow_their_papers(visits):
    table = visits.select(["click", "item_id", "user_id", "x"])
    data = et.Dataset(table, "click", len(table), shuffle=False)
    batch = next(iter(data))

    def trained(model):
        model.fit(data, epochs=5, verbose=False)
        rows = {
            name: model.store[name].lookup(batch.keys(name.removesuffix(".wide")))
            for name in model.store
        }
        scores = model.predict(table).astype(float)
        return rows, model._inner.core.weights(), np.log(scores / (1 - scores))

    rows, w, logits = trained(models.FM(data.schema, 3, optimizer=et.Adam(0.1)))
    linear = (
        rows["item_id.wide"]
        + rows["user_id.wide"]
        + batch.dense * w["wide.weight"]
        + w["wide.bias"]
    )
    np.testing.assert_allclose(
        logits, linear[:, 0] + (rows["item_id"] * rows["user_id"]).sum(1), atol=1e-5
    )

    rows, w, logits = trained(
        models.DCNv2(data.schema, 3, [], structure="stacked", rank=2, optimizer=et.Adam(0.05))
    )
    x = x0 = np.hstack([rows["item_id"], rows["user_id"], batch.dense])
    for i in range(2):
        x = (
            x0 * (x @ w[f"cross{i}_low.weight"].T @ w[f"cross{i}.weight"].T + w[f"cross{i}.bias"])
            + x
        )
    np.testing.assert_allclose(logits, (x @ w["logit.weight"].T + w["logit.bias"])[:, 0], atol=1e-4)


def test_fm_pairs_the_ids_of_a_libsvm_line(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.uniform(0.5, 2, (2000, 6)).round(2) * (rng.random((2000, 6)) < 0.5)
    labels = (x[:, 0] > 0) != (x[:, 1] > 0)
    lines = [
        " ".join([str(int(label)), *(f"{i}:{v}" for i, v in enumerate(row) if v)])
        for label, row in zip(labels, x, strict=True)
    ]
    (path := tmp_path / "xor.libsvm").write_text("\n".join(lines))
    data = et.Dataset(path, "label")
    model = models.FM(data.schema, 3, optimizer=et.Adam(0.05))
    assert model.fit(data, eval=data, epochs=10, verbose=False)["auc"] > 0.95
    v, w = (model.store[name].lookup(range(6)) for name in sorted(model.store))
    pairs = np.einsum("ri,ij,rj->r", x, np.triu(v @ v.T, 1), x)
    logits = pairs + x @ w[:, 0] + model._inner.core.weights()["wide.bias"].item()
    np.testing.assert_allclose(model.predict(path), 1 / (1 + np.exp(-logits)), atol=1e-5)


def test_din_reads_its_targets_table_at_any_length(visits):
    data = et.Dataset(visits, "click", ignore="buy,spend,shelf")
    model = models.DIN(data.schema)
    assert sorted(model.store) == ["item_id", "shop_id", "user_id"]
    rows = visits[:3].to_pydict()
    assert model.fit(rows | {"seen": [[], [], []]}, verbose=False)["steps"] == 1
    assert np.isfinite(model.predict(rows | {"seen": [[], None, list(range(30)) * 700]})).all()
    with pytest.raises(ValueError, match="din needs a list of ids"):
        models.DIN(et.Dataset(visits, "click", ignore="seen").schema)


@pytest.mark.parametrize("name", MODELS)
def test_each_model_trains_by_name(visits, tmp_path, name):
    pq.write_table(visits, tmp_path / "data")
    flags = [
        "--label",
        "click,buy",
        "--ignore",
        "spend",
        "--holdout",
        0.25,
        "--lr",
        0.02,
        "--epochs",
        3,
    ]
    result = run_json("train", tmp_path / "data", "--model", name, *flags, "--out", tmp_path / "m")
    assert min(each["auc"] for each in result["labels"].values()) > 0.65
    assert et.inspect(tmp_path / "m")["model"] == name
