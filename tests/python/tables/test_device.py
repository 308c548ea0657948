"""The back end for GPUs: on a card if the build has one, and otherwise on the emulated device."""

import copy
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import embertide as et
import embertide.torch as ett
from embertide import _core
from embertide._model.fit import training
from embertide._tables.device import Device, Sight, share_out
from embertide.features import Ids, Label
from helpers import contents, run, run_json

DEVICE = _core.device_kind()
pytestmark = pytest.mark.skipif(not DEVICE, reason="the build has no back end for devices")
TENSORS = "cuda" if DEVICE == "cuda" else "cpu"


def test_check_compares_the_tier_and_every_model_with_the_cpu():
    from embertide._tools.training.named_model import MODELS

    result = run_json("check", "--device", DEVICE)
    assert result["device"].startswith(f"{DEVICE}:0")
    assert result["models_compared"] == len(MODELS)
    assert float(result["largest_difference"]) <= 1e-4
    assert result["rows_written_back"] > 10_000


def test_check_fails_if_the_device_differs(monkeypatch):
    step = et.Store.step

    def twice_on_the_device(store):
        if "device" in store.stats():
            store[next(iter(store))].add_gradients([1], np.ones((1, 3), np.float32))
        step(store)

    monkeypatch.setattr(et.Store, "step", twice_on_the_device)
    with pytest.raises(RuntimeError, match="differ from the CPU's with SGD"):
        et.check(device=DEVICE)


RECIPES = {
    "clipped": ({"optimizer": et.SGD(0.3, momentum=0.9)}, {"clip_norm": 0.2, "warmup_steps": 5}),
    "accumulated": ({"optimizer": et.Adagrad(0.05, eps=1e-3)}, {"accumulate": 3, "clip_norm": 0.2}),
    "admitted": ({"optimizer": et.AdamW(0.01, eps=1e-4), "min_count": 3, "expire_after": 2}, {}),
    "frozen": (
        {
            "tables": {
                "user_id": et.TableOptions(
                    frozen=True, pretrained={"key": np.arange(100, 130), "vector": np.eye(30, 4)}
                )
            }
        },
        {},
    ),
    "stopped": (
        {"table_optimizer": et.RowWiseAdagrad(0.1)},
        {"holdout": 0.2, "eval_every": 5, "patience": 2},
    ),
}


@pytest.mark.parametrize("name", RECIPES)
def test_each_way_to_train_matches_the_cpu(visits, name):
    options, recipe = RECIPES[name]
    labels = [
        Label("spend", task="regression", loss_weight=0.3),
        Label("shelf", task="multiclass"),
        "click",
    ]
    table = visits.append_column("w", [np.linspace(0, 2, len(visits))])
    data = et.Dataset(
        table, labels, 100, ignore="buy", weight="w", features=[Ids("seen", pool="sqrtn")]
    )
    scores = []
    for where in ({}, {"device": DEVICE, "device_memory": "8kB"}):
        model = et.models.MLP(data.schema, 4, [8], batch_norm=True, **options, **where)
        model.fit(data, verbose=False, **recipe)
        scores.append(model.predict(visits))
    np.testing.assert_allclose(scores[1], scores[0], atol=1e-4)


def steady_counts(folder, fields):
    """Of a last pass, after one over the same batches."""
    et.generate(folder, 6400, fields=fields, ids=400, dense=2, exponent=0.5)
    data = et.Dataset(folder, "click", 128, shuffle=False)
    model = et.models.DCN(data.schema, 4, [8], device=DEVICE, device_memory=fields * 48 * 330)
    model.fit(data, verbose=False)
    seen = []
    model.fit(
        data,
        epochs=2,
        verbose=False,
        log_every=10,
        callbacks=[lambda _: seen.append(model.store.stats())],
    )
    first, last = seen[-5], seen[-2]
    return {name: last[name] - first[name] for name in last if name.startswith("device_")}


def test_a_steady_step_allocates_nothing_and_its_launches_do_not_follow_the_fields(tmp_path):
    few, many = steady_counts(tmp_path / "few", 3), steady_counts(tmp_path / "many", 60)
    assert few["device_allocations"] == many["device_allocations"] == 0
    assert 0 < many["device_launches"] <= few["device_launches"] * 1.02
    assert many["device_written_back"] > 1000
    assert many["device_fetched_ahead"] > 1000


NETWORKS = {
    "mlp": (et.models.MLP, {}),
    "dcn": (et.models.DCN, {"cross_layers": 6, "dropout": 0.5}),
}


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize(("budget", "accumulate"), [("20MB", 1), ("300kB", 1), ("20MB", 2)])
def test_a_steady_step_is_one_graph_and_never_waits(
    tmp_path, monkeypatch, name, budget, accumulate
):
    """New rows come in every step, and under the small budget changed ones leave."""
    monkeypatch.setattr(training, "POLL_SECONDS", 600)
    et.generate(tmp_path, 128 * 80 * accumulate, fields=26, ids=20_000, dense=13, exponent=1.3)
    data = et.Dataset(tmp_path, "click", 128)
    kind, options = NETWORKS[name]
    model = kind(data.schema, 4, [16, 8], **options, device=DEVICE, device_memory=budget)
    seen = []
    told = [lambda _: seen.append(model.store.stats())]
    model.fit(data, verbose=False, log_every=20, callbacks=told, accumulate=accumulate, clip_norm=1)
    spent = {key[7:]: seen[3][key] - seen[2][key] for key in seen[2] if key.startswith("device_")}
    batches = 20 * accumulate
    assert spent["launches"] <= 10 * batches
    assert spent["replays"] >= batches
    # The one is for the loss that the callback is told.
    assert (spent["waits"], spent["allocations"]) == (1, 0)
    assert spent["misses"] + spent["fetched_ahead"] > 2000
    if budget == "300kB":
        assert spent["written_back"] > 2000
    else:
        assert spent["bytes_to_host"] <= 20 * 32


def test_checkpoints_move_between_devices_and_resume_to_the_bit(clicks, tmp_path):
    train = [
        "train",
        clicks / "train",
        "--label",
        "click",
        "--hidden",
        "8",
        "--optimizer",
        "adagrad",
    ]
    on_device = ["--device", DEVICE, "--device-memory", "30kB"]
    run_json(*train, "--out", tmp_path / "whole", *on_device)
    for name, later in {"resumed": on_device, "moved": []}.items():
        run_json(*train, "--out", tmp_path / name, *on_device, "--max-steps", 9)
        run_json(*train, "--out", tmp_path / name, *later, "--resume")
    run_json(*train, "--out", tmp_path / "sharded", "--device", f"{DEVICE}:0", "--processes", 2)
    whole = et.load(tmp_path / "whole")
    assert contents(et.load(tmp_path / "resumed").store["id_0"]) == contents(whole.store["id_0"])
    for name in ("moved", "sharded"):
        model = et.load(tmp_path / name, device=DEVICE, device_memory="1MB")
        np.testing.assert_allclose(
            model.predict(clicks / "test"), whole.predict(clicks / "test"), atol=1e-4
        )
    measured = run_json(
        "evaluate", tmp_path / "whole", clicks / "test", *on_device, "--precision", "bf16"
    )
    assert measured["auc"] == pytest.approx(whole.evaluate(clicks / "test")["auc"], abs=0.005)


class Tower(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.user = torch.nn.Embedding(500, 4, padding_idx=0, sparse=True)
        self.seen = torch.nn.EmbeddingBag(500, 6, mode="mean", sparse=True)
        self.top = torch.nn.Linear(10, 1)

    def forward(self, ids):
        return self.top(torch.cat([self.user(ids[:, 0]), self.seen(ids)], 1)).square().mean()


def train_tower(model, optimizer, batches):
    for ids in batches:
        model(ids.to(TENSORS)).backward()
        ett.average_gradients(model)
        torch.nn.utils.clip_grad_norm_(model.top.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
    return model


@et.parallel(processes=2, engine="torch")
def train_sharded(model, batches):
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    ett.accelerate(model, optimizer, device=f"{DEVICE}:0", device_memory="4kB")
    return train_tower(model, optimizer, et.shard(batches))


@pytest.mark.filterwarnings("ignore:Sparse invariant")
def test_pytorch_trains_through_the_device():
    torch.manual_seed(0)
    plain, batches = Tower().to(TENSORS), list(torch.randint(500, (30, 16, 3)))
    ours, sharded = copy.deepcopy(plain), train_sharded(copy.deepcopy(plain), batches)
    optimizer = torch.optim.SGD(ours.parameters(), 0.1)
    ett.accelerate(ours, optimizer, device=DEVICE, device_memory="4kB")
    train_tower(ours, optimizer, batches)
    train_tower(plain, torch.optim.SGD(plain.parameters(), 0.1), batches)
    for name, wanted in plain.state_dict().items():
        for model in (ours, sharded):
            torch.testing.assert_close(model.state_dict()[name].cpu(), wanted.cpu())
    stats = ours.user.weight.rows.stored.link.core.statistics()
    assert '"device_misses":0' not in stats


def test_a_layers_step_deduplicates_once_and_its_gradients_stay_on_the_device():
    store = et.Store(device=DEVICE, device_memory="1MB")
    layers = torch.nn.ModuleList(ett.Embedding(store.table(name, 4)) for name in "ab").to(TENSORS)
    optimizer = torch.optim.SGD(layers.parameters())
    batches = torch.randint(300, (5, 2, 100, 3))
    before, ids = store.stats(), _core.tallied()["deduplicated_ids"]
    _core.start_trace(10_000)
    for batch in batches:
        sum(
            layer(each).square().sum() for layer, each in zip(layers, batch, strict=True)
        ).backward()
        optimizer.step()
    _core.take_spans()
    assert _core.tallied()["deduplicated_ids"] - ids == batches.numel()
    assert store.stats()["device_bytes_to_host"] - before["device_bytes_to_host"] <= 5 * 32


def scaled_training(device):
    """Two backward passes a step, with a hot key, an overflow and clipping."""
    store = et.Store(device=device, **({} if device == "cpu" else {"device_memory": "1MB"}))
    layer = ett.Embedding(store.table("t", 4, et.SGD(0.5))).to(TENSORS)
    optimizer, scaler = torch.optim.SGD(layer.parameters()), torch.amp.GradScaler(TENSORS, 1024)
    ids = torch.randint(60, (6, 2, 900), generator=torch.Generator().manual_seed(0)).clamp(max=20)
    for step, halves in enumerate(ids):
        for half in halves:
            scaler.scale(
                (layer(half) - 1).square().mean() * (torch.inf if step == 2 else 1)
            ).backward()
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(layer.parameters(), 0.5)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
    assert (store.steps, scaler.get_scale()) == (5, 512)
    return store.stats(), store["t"].lookup(np.arange(21), train=False)


def test_scaling_and_clipping_reach_gradients_on_the_device():
    (stats, found), (_, wanted) = scaled_training(DEVICE), scaled_training("cpu")
    assert stats["device_bytes_to_host"] <= 5 * 32
    # On a card, PyTorch finds the norm there.
    np.testing.assert_allclose(found, wanted, rtol=1e-5 * (DEVICE == "cuda"))


@pytest.mark.skipif(DEVICE != "emulated", reason="it stands in for PyTorch's card")
def test_unscaling_on_the_host_waits_for_the_scale_to_come_from_a_card(monkeypatch):
    layer = ett.Embedding(et.Store().table("t", 1))
    layer(torch.tensor([7])).sum().backward()
    (parameter,) = layer.parameters()
    inverse = torch.tensor(float("nan"))
    stream = SimpleNamespace(synchronize=lambda: inverse.fill_(0.25))
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: stream)
    torch._amp_foreach_non_finite_check_and_unscale_([parameter.grad], torch.zeros(()), inverse)
    assert parameter.grad.sum() == 0.25


def test_a_bad_gradient_on_the_device_is_named():
    store = et.Store(device=DEVICE, device_memory="1MB")
    layer = ett.Embedding(store.table("t", 1)).to(TENSORS)
    layer(torch.tensor([3, 9])).backward(torch.tensor([[1], [torch.nan]], device=TENSORS))
    with pytest.raises(ValueError, match=r"gradient of key 9 in table .t. is NaN"):
        torch.optim.SGD(layer.parameters()).step()
    assert store.steps == 0


def test_the_loader_sends_a_batch_ahead(clicks, monkeypatch):
    from embertide.torch import _loader

    sent, made = [], _loader.Sent
    monkeypatch.setattr(_loader, "Sent", lambda *arguments: sent.append(1) or made(*arguments))
    data = et.Dataset(clicks / "test", "click", 500)
    loader = ett.Loader(data, device=TENSORS)
    for number, (batch, wanted) in enumerate(zip(loader, data, strict=True)):
        assert len(sent) == min(number + 2, 4)
        assert loader.state_dict()["start"] == number + 1
        assert batch.dense.device.type == TENSORS
        np.testing.assert_array_equal(batch.dense.cpu(), wanted.dense)


def test_what_a_device_cannot_do_is_an_error(clicks, tmp_path):
    other = "emulated" if DEVICE == "cuda" else "cuda"
    with pytest.raises(ValueError, match=f"built without the device '{other}'; install it with"):
        et.Store(device=other)
    with pytest.raises(ValueError, match=r"there is no .* 99"):
        et.Store(device=f"{DEVICE}:99")
    with pytest.raises(ValueError, match=r"is more than the .* that is free"):
        et.Store(device=DEVICE, device_memory="9TB")
    with pytest.raises(ValueError, match="needs the device 'cuda'"):
        et.Store(device_memory="1GB")
    with pytest.raises(ValueError, match="device must be"):
        et.Store(device="gpu")

    store = et.Store(device=DEVICE, device_memory=1000)
    table = store.table("t", 4)
    before = table.lookup(np.arange(100))
    table.add_gradients(np.arange(100), np.ones((100, 4), np.float32))
    with pytest.raises(ValueError, match="cannot hold the rows of one batch, which need"):
        store.step()
    assert store.steps == 0
    np.testing.assert_array_equal(table.lookup(np.arange(100)), before)

    done = run(
        "train", clicks / "train", "--label", "click", "--out", tmp_path / "m", "--device", other
    )
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "built without" in done.stderr


@pytest.mark.skipif(DEVICE != "emulated", reason="it needs four devices")
def test_each_process_takes_its_own_device():
    @et.parallel(processes=3, engine="mpi")
    def names():
        from embertide._dist.group import current

        def name():
            return current().gather(et.Store(device="emulated", device_memory=99).stats()["device"])

        together = name()
        # As under `srun --gpus-per-task=1`, each now sees one card, as its number 0.
        _core.device_ids = lambda: [f"card {current().rank}"]
        return together, name()

    assert names() == (["emulated:0", "emulated:1", "emulated:2"], ["emulated:0"] * 3)


def test_cards_are_told_apart_by_their_ids():
    def chosen(*sights):
        return share_out([Sight(list(cards), *rest) for cards, *rest in sights], "cuda")

    assert chosen(("ab", None, None), ("ba", None, None)) == [0, 0]
    assert chosen(("ab", None, None), ("a", None, None)) == [1, 0]
    assert chosen(("abc", None, 2), ("abc", None, 1)) == [2, 1]
    assert chosen(("ab", None, 0), ("ab", None, 0)) == [0, 1]
    assert chosen(("ab", 1, 0), ("ab", 1, 0)) == [1, 1]
    with pytest.raises(ValueError, match="2 processes here need a GPU each, and there are 1"):
        chosen(("a", None, None), ("a", None, None), ("b", None, None))


def test_a_bare_name_follows_pytorchs_card(monkeypatch):
    cuda = SimpleNamespace(is_initialized=lambda: True, current_device=lambda: 3)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    monkeypatch.setattr(_core, "device_kind", lambda: "cuda")
    assert (Device("cuda").index(None), Device("cuda:0").index(None)) == (3, 0)


@pytest.mark.skipif(DEVICE != "emulated", reason="its fourth device is an old one")
def test_a_precision_that_the_card_lacks_is_refused(visits):
    schema = et.Dataset(visits, "click", ignore="buy").schema
    with pytest.raises(ValueError, match=r"bf16 needs compute capability 8\.0, and emulated:3 has"):
        et.models.MLP(schema, device="emulated:3", precision="bf16")
