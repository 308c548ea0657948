import gc

import numpy as np
import pytest
import torch
from torch import nn, optim
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import embertide as et
import embertide.torch as ett
from embertide import _core
from helpers import contents
from torch_models import BACKENDS, batch, scores, train


class Native(nn.Module):
    def __init__(self, store, **options):
        super().__init__()
        user, item = (store.table(name, 4, et.Adam(0.05), **options) for name in ("user", "item"))
        self.fields = ett.EmbeddingCollection(
            {"user": user, "seen": item, "bag": item}, {"seen": None, "bag": "sqrtn"}, padding_idx=7
        )
        self.item = ett.Embedding(item)
        self.norm = nn.BatchNorm1d(12)
        self.top = nn.Linear(12, 1)

    def forward(self, ids):
        ids = ids * -(2**40)  # any 64 bits are an id
        rows = self.fields({"user": ids[:, 0], "seen": ids[:, 1:3], "bag": ids[:, 3:]})
        interest = rows["seen"].sum(1) * self.item(ids[:, 1])
        return self.top(self.norm(torch.cat([rows.pooled, interest], 1)))[:, 0]


def started(seed=0, store=None, **options):
    torch.manual_seed(seed)
    model = Native(store or et.Store(), **options)
    return model, optim.Adam(model.parameters(), 0.05)


BAGS = ett.Bags(torch.tensor([5, 1, 5, 7, 7, 3]), torch.tensor([0, 0, 3, 4, 6, 6]))
WEIGHTS = torch.tensor([0.5, 2, 1, 3, 1, 1.5])


@pytest.mark.parametrize("mode", ["sum", "mean", "sqrtn", "max"])
@pytest.mark.parametrize("weights", ["none", "fixed", "learned"])
def test_bags_and_their_gradients_match_a_loop(mode, weights):
    table = et.Store().table("t", 3, et.SGD(1))
    layer = ett.EmbeddingBag(table, mode, padding_idx=7)
    ours, theirs = (WEIGHTS.clone().requires_grad_(weights == "learned") for _ in range(2))
    bags = BAGS._replace(weights=None if weights == "none" else ours)
    if mode == "max" and weights != "none":
        with pytest.raises(ValueError, match="takes no weights"):
            layer(bags)
        return
    pooled = layer(bags)
    assert sorted(contents(table)) == [1, 3, 5]
    rows = torch.from_numpy(table.lookup(range(8), train=False)).requires_grad_()
    wanted = torch.zeros(5, 3)
    for bag, places in {1: [0, 1, 2], 3: [5]}.items():
        w = (torch.ones(6) if weights == "none" else theirs)[places, None]
        some = rows[BAGS.ids[places]]
        divisor = {"mean": w.sum(), "sqrtn": w.norm()}.get(mode, 1)
        wanted[bag] = some.amax(0) if mode == "max" else (some * w).sum(0) / divisor
    assert_close(pooled, wanted)
    for each in (pooled, wanted):
        each.backward(torch.arange(15.0).view(5, 3))
    assert_close(ours.grad, theirs.grad)
    optim.SGD(layer.parameters()).step()
    assert_close(torch.from_numpy(table.lookup(range(8), train=False)), rows - rows.grad)


def test_a_collection_matches_separate_layers():
    results = []
    for packed in (True, False):
        store = et.Store(threads=2)
        tables = {f"f{i}": store.table(f"t{i % 9}", 1 + i % 9, et.Adagrad(0.1)) for i in range(12)}
        fields = ett.EmbeddingCollection(tables)
        layers = nn.ModuleList(ett.Embedding(each) for each in tables.values())
        layers[3].requires_grad_(False)
        optimizer = optim.SGD(fields.parameters())
        for step in range(3):
            ids = torch.randint(900, (400, 12), generator=torch.Generator().manual_seed(step))
            rows = fields(ids)
            assert_close(rows["f2"], layers[2](ids[:, 2]))
            apart = [layer(column) for layer, column in zip(layers, ids.t(), strict=True)]
            (rows.pooled if packed else torch.cat(apart, 1)).cumsum(1).sin().sum().backward()
            optimizer.step()
        assert len(store["t3"]) == 0
        results.append([store[name].lookup(range(900), train=False) for name in store])
    assert_close(*results)


def test_only_training_makes_rows_and_only_a_step_changes_them():
    table = et.Store().table("t", 2, et.SGD(0.5))
    layer, ids = ett.Embedding(table), torch.tensor([[4, -1], [4, 2**62]])
    optimizer = optim.SGD(layer.parameters(), 0.01)
    assert not layer.eval()(ids).any()
    with torch.no_grad():
        preview = layer.train()(ids)
    assert len(table) == 0
    assert preview.all()
    checkpoint(layer, ids, use_reentrant=False).sum().backward()
    assert torch.equal(layer(ids), preview)
    schedule = optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
    for moved in (0.5, 0.75):
        optimizer.step()
        schedule.step()
        assert_close(layer(ids), preview - moved * torch.tensor([[2], [1]]).t()[..., None])
        layer(ids).sum().backward()
    optimizer.zero_grad()
    before = contents(table)
    optimizer.step()
    assert contents(table) == before


def test_each_optimizer_steps_its_own_tables():
    store = et.Store()
    a, b = (ett.Embedding(store.table(name, 2)) for name in "ab")
    ids = torch.tensor([1])
    (a(ids) * b(ids)).sum().backward()
    before = contents(a.table), contents(b.table)
    optim.SGD(a.parameters()).step()
    assert (contents(a.table) == before[0], contents(b.table) == before[1]) == (False, True)
    optim.SGD(b.parameters()).step()
    assert contents(b.table) != before[1]


def test_forward_passes_with_no_backward_hold_nothing():
    layer, ids = ett.Embedding(et.Store().table("t", 64)), torch.arange(20_000)
    gc.disable()
    try:
        sizes = [(layer(ids.clone()).shape, _core.resident_memory())[1] for _ in range(300)]
    finally:
        gc.enable()
    assert sizes[-1] - sizes[20] < 20e6


def test_outputs_follow_the_modules_device_and_type():
    model, optimizer = started()
    train(model.double(), optimizer, range(2))
    assert scores(model).dtype == torch.float64
    assert model.item.to("meta", torch.half)(torch.tensor([1])).is_meta


def test_empty_batches():
    model, optimizer = started()
    model.eval()(torch.empty(0, 5, dtype=torch.long)).sum().backward()
    optimizer.step()
    assert len(model.item.table) == 0


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_compiled_collection(backend):
    (model, optimizer), (twin, own) = started(), started()
    train(torch.compile(model, fullgraph=True, backend=backend), optimizer, range(3))
    train(twin, own, range(3))
    assert_close(scores(model), scores(twin))


@pytest.mark.parametrize("rows", ["fp32", "fp16"])
@pytest.mark.parametrize("way", ["state_dict", "folder"])
def test_a_restored_run_goes_on_bit_for_bit(way, rows, tmp_path):
    options = {"rows": rows} | ({"min_count": 2, "expire_after": 3} if way == "folder" else {})
    model, optimizer = started(**options)
    train(model, optimizer, range(5))
    other, others = started(1, et.Store(memory="20MB"), **options)
    other(batch(0)[0] + 50)
    if way == "folder":
        ett.save(tmp_path, model, optimizer)
        ett.load(tmp_path, other, others)
        assert contents(et.Store.load(tmp_path)["item"]) == contents(model.item.table)
    else:
        torch.save([model.state_dict(), optimizer.state_dict()], tmp_path / "file")
        for each, state in zip((other, others), torch.load(tmp_path / "file"), strict=True):
            each.load_state_dict(state)
    train(model, optimizer, range(5, 10))
    train(other, others, range(5, 10))
    assert contents(other.item.table) == contents(model.item.table)
    assert torch.equal(scores(other), scores(model))


class Scaled(ett.Embedding):
    def __init__(self, seed):
        super().__init__(et.Store().table("item", 4))
        torch.manual_seed(seed)
        self.scale = nn.Parameter(torch.randn(4))
        self.register_buffer("shift", torch.randn(4))
        self.top = nn.Linear(4, 1)

    def forward(self, ids):
        return self.top(super().forward(ids) * self.scale + self.shift)


@pytest.mark.parametrize("way", ["state_dict", "folder", "plain", "double"])
def test_a_subclass_keeps_its_own_parameters(way, tmp_path):
    model, other, ids = Scaled(0), Scaled(1), torch.arange(5)
    wanted = model(ids)
    if way == "state_dict":
        other.load_state_dict(model.state_dict())
    elif way == "folder":
        ett.save(tmp_path, model)
        ett.load(tmp_path, other)
    elif way == "plain":
        other = ett.to_plain(model)[0]
    else:
        other, wanted = model.double(), wanted.double()
        assert other.scale.dtype == other.shift.dtype == torch.float64
    assert_close(other.eval()(ids), wanted)


def test_only_an_earlier_release_may_leave_out_a_subclasss_parameters():
    model = Scaled(0)
    state = model.state_dict()
    del state["scale"]
    with pytest.raises(RuntimeError, match=r'Missing key.*"scale"'):
        model.load_state_dict(state)
    state._metadata[""]["version"] = 1
    model.load_state_dict(state)


def test_a_subclasss_weight_gives_way_to_its_tables(caplog):
    model = Scaled(0)
    model.weight = nn.Parameter(torch.ones(3))
    model(torch.arange(5))
    state = model.state_dict()
    assert state["weight"].shape == (5, 4)
    assert "leaves out the layer's own weight" in caplog.text
    model.load_state_dict(state)


def test_loading_the_wrong_thing_changes_no_row(tmp_path):
    model, optimizer = started()
    train(model, optimizer, [0])
    before = contents(model.item.table)
    ett.save(tmp_path / "other", ett.Embedding(et.Store().table("user", 5)))
    with pytest.raises(ValueError, match=r"'user' of dim 5 for adam where the model has .* dim 4"):
        ett.load(tmp_path / "other", model)
    ett.store_of(model).save(tmp_path / "bare")
    with pytest.raises(ValueError, match=r"not written by embertide\.torch\.save"):
        ett.load(tmp_path / "bare", model)
    state = model.item.state_dict()
    with pytest.raises(RuntimeError, match=r'Missing key.*"keys"'):
        model.item.load_state_dict({name: state[name] for name in state.keys() - {"keys"}})
    with pytest.raises(RuntimeError, match="holds NaN"):
        model.item.load_state_dict(state | {"weight": state["weight"] * torch.nan})
    assert contents(model.item.table) == before


def test_a_copy_beyond_the_free_memory_is_refused(monkeypatch):
    model, optimizer = started()
    train(model, optimizer, [0])
    monkeypatch.setattr(_core, "usable_memory", _core.resident_memory)
    with pytest.raises(MemoryError, match=r"save\(\) streams"):
        model.state_dict()


def test_a_plain_copy_scores_the_same_and_can_be_pickled(tmp_path):
    model, optimizer = started()
    train(model, optimizer, [0])
    plain, ids = ett.to_plain(model.eval())
    assert ids["item"].tolist() == sorted(contents(model.item.table))
    weight = plain.item.plain[0][1].weight
    assert_close(weight[:-1], model.item(ids["item"]))
    torch.save(plain, tmp_path / "file")
    assert_close(scores(torch.load(tmp_path / "file", weights_only=False)), scores(model))
    plain.load_state_dict(plain.state_dict())
    assert plain.fields.plain[1][1].weight is weight


def test_the_loader_shares_the_readers_memory_and_resumes(visits):
    data = et.Dataset(visits, "click", 500, ignore="buy,spend")
    loader = ett.Loader(data)
    for epoch in range(2):
        for ours, arrays in zip(loader, data.batches(epoch), strict=True):
            assert_close(ours.labels, torch.from_numpy(arrays.labels))
            assert_close(ours["x"], torch.from_numpy(arrays.values("x")))
            ids, offsets, _ = ours["seen"]
            assert ids.data_ptr() == ours._batch.keys("seen").ctypes.data
            assert ids.data_ptr() % 64 == 0
            bags = np.split(arrays.keys("seen"), arrays.offsets("seen")[1:-1])
            wanted = [[*bag[:3], -1, -1, -1][:3] for bag in bags]
            assert ett.Bags(ids, offsets).padded(3, -1).tolist() == wanted
    batches = iter(loader)
    next(batches)
    other = ett.Loader(data, device="meta")
    other.load_state_dict(loader.state_dict())
    assert [each["user_id"].ids.tolist() for each in other] == [
        each["user_id"].ids.tolist() for each in batches
    ]
    assert next(iter(other)).dense.is_meta
    moved = ours.to("meta")
    assert (moved.labels.is_meta, moved["x"].is_meta, ours.labels.is_meta) == (True, True, False)
    assert moved["seen"].ids.tolist() == ours["seen"].ids.tolist()


@pytest.mark.parametrize("reshaped", [False, True])
def test_the_loader_tells_the_store_which_ids_come_next(reshaped, tmp_path):
    store = et.Store(memory="8MB", path=tmp_path)
    layer = ett.Embedding(store.table("ad", 32))
    layer.table.lookup(np.arange(100_000))
    ids = np.random.default_rng(0).integers(0, 100_000, 10_000)
    data = et.Dataset({"ad": ids}, batch_size=200, sparse="ad")
    before = store.stats()
    for each in ett.Loader(data, prefetch={"ad": layer} if reshaped else None):
        layer(each["ad"].padded() if reshaped else each["ad"].ids)
    ahead, read = (store.stats()[name] - before[name] for name in ("fetched_ahead", "disk_hits"))
    assert ahead > 0.8 * read > 3000
