import copy
import functools
import io
import subprocess
import sys

import pytest
import torch
from torch import nn, optim
from torch.testing import assert_close

import embertide.torch as ett
from torch_models import BACKENDS, Ranker, batch, loss_of, scores, seeded, train

pytestmark = pytest.mark.filterwarnings("ignore:Sparse invariant")


def sgd(model):
    return optim.SGD(model.parameters(), 0.5)


def adagrad(model):
    return optim.Adagrad(model.parameters(), 0.1, lr_decay=0.01, initial_accumulator_value=0.1)


def two_adams(model):
    tables = [each for name, each in model.named_parameters() if not name.startswith("top")]
    return [optim.SparseAdam(tables, 0.05), optim.Adam(model.top.parameters(), 0.05)]


def pair(make_optimizer, make=Ranker, *arguments):
    """The original with its optimizer, and the same accelerated."""
    plain, fast = (seeded(make, *arguments) for _ in range(2))
    return (plain, make_optimizer(plain)), ett.accelerate(fast, make_optimizer(fast))


def assert_same(plain, fast):
    assert_close(fast.state_dict(), plain.state_dict(), atol=1e-5, rtol=1e-4)
    assert_close(scores(fast), scores(plain), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(
    ("make", "sparse"), [(sgd, False), (sgd, True), (adagrad, False), (two_adams, True)]
)
def test_the_numbers_equal_the_originals(make, sparse, caplog):
    (plain, own), (fast, ours) = pair(make, Ranker, sparse)
    assert sum(each.numel() for each in fast.parameters()) == 3 + 16
    assert sorted(ett.store_of(fast)) == ["item", "tags", "user"]
    first = scores(fast)
    train(plain, own, range(20))
    train(fast, ours, range(20))
    assert (scores(fast) - first).abs().mean() > 0.05
    assert_same(plain, fast)
    assert ett.store_of(fast).steps == 20
    assert not caplog.text


def test_rows_of_16_bits_stay_near_the_originals():
    plain, fast = (seeded(Ranker, True) for _ in range(2))
    own, ours = two_adams(plain), two_adams(fast)
    train(plain, own, range(3))
    train(fast, ours, range(3))
    ett.accelerate(fast, ours, rows="fp16")
    first = scores(fast)
    train(plain, own, range(3, 20))
    train(fast, ours, range(3, 20))
    assert (scores(fast) - first).abs().mean() > 0.05
    assert_close(scores(fast), scores(plain), atol=0.02, rtol=0)
    weight = fast.state_dict()["item.weight"]
    assert torch.equal(weight, weight.half().float())


def clipped(model, optimizer, step):
    loss_of(model, step).backward()
    norm = nn.utils.clip_grad_norm_(model.parameters(), 0.1, [2, 1, "inf"][step % 3])
    optimizer.step()
    optimizer.zero_grad()
    return norm


def clamped(model, optimizer, step):
    loss_of(model, step).backward()
    nn.utils.clip_grad_value_(model.parameters(), 0.02, foreach=step % 2 == 0)
    for each in model.parameters():
        each.grad.data.clamp_(max=0.01)
        each.grad /= 2
        each.grad = each.grad * 3
    optimizer.step()
    optimizer.zero_grad(set_to_none=False)


def accumulated(model, optimizer, step):
    loss_of(model, 100 + step).backward()
    model.zero_grad(set_to_none=step % 2 == 0)
    before = scores(model)
    (loss_of(model, step) + loss_of(model, step + 1)).backward()
    loss_of(model, step + 2).backward()
    assert torch.equal(scores(model), before)
    optimizer.step()


def by_closure(model, optimizer, step):
    def closure():
        optimizer.zero_grad()
        loss = loss_of(model, step)
        loss.backward()
        return loss

    return optimizer.step(closure)


def scaled(model, optimizer, step):
    scaler = vars(optimizer).setdefault("scaler", torch.amp.GradScaler("cpu", 1024))
    optimizer.zero_grad()
    scaler.scale(loss_of(model, step) * (torch.inf if step == 3 else 1)).backward()
    scaler.step(optimizer)
    scaler.update()
    return scaler.get_scale()


def scheduled(model, optimizer, step):
    if step == 0:
        optimizer.schedule = optim.lr_scheduler.LambdaLR(optimizer, lambda at: at / 4)
    train(model, optimizer, [step])
    optimizer.schedule.step()


def frozen_at_times(model, optimizer, step):
    model.user.weight.requires_grad = step % 2 == 0
    model.train(step % 3 == 0)
    train(model, optimizer, [step])


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize(
    "loop", [clipped, clamped, accumulated, by_closure, scaled, scheduled, frozen_at_times]
)
def test_training_loops_give_the_originals_numbers(loop, fused):
    sides = pair(lambda model: optim.SGD(model.parameters(), 0.5, fused=fused))
    for step in range(6):
        assert_close(loop(*sides[1], step), loop(*sides[0], step))
    assert_same(sides[0][0], sides[1][0])


def test_autocast():
    sides = pair(sgd)
    for model, optimizer in sides:
        with torch.autocast("cpu", torch.bfloat16):
            loss = loss_of(model, 0)
        loss.backward()
        optimizer.step()
    assert_same(sides[0][0], sides[1][0])


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_compiled_model_is_one_graph(backend):
    (plain, own), (fast, ours) = pair(adagrad, Tied, False)
    compiled = torch.compile(fast, fullgraph=True, backend=backend)
    train(plain, own, range(5))
    train(compiled, ours, range(5))
    for model, optimizer in ((plain, own), (compiled, ours)):
        model.words.requires_grad_(False)
        train(model, optimizer, range(2))
    assert_close(scores(compiled), scores(plain))
    assert_same(plain, fast)


def test_a_lazy_optimizer_is_announced_once(caplog):
    _, (fast, ours) = pair(lambda model: optim.AdamW(model.parameters()))
    train(fast, ours, range(2))
    assert caplog.text.count("lazy") == 1


def test_changing_betas_reach_the_rows():
    """With every row in every batch, lazy and dense are the same."""
    sides = pair(lambda model: optim.AdamW(model.parameters()), nn.Embedding, 5, 3)
    for model, optimizer in sides:
        schedule = optim.lr_scheduler.OneCycleLR(optimizer, 0.3, 10)
        for _ in range(9):
            optimizer.zero_grad()
            model(torch.arange(5)).square().sum().backward()
            optimizer.step()
            schedule.step()
    assert_close(sides[1][0].state_dict(), sides[0][0].state_dict())


def test_a_nan_gradient_changes_nothing():
    _, (fast, ours) = pair(sgd)
    before = scores(fast)
    (loss_of(fast, 0) * torch.nan).backward()
    with pytest.raises(ValueError, match="refused whole"):
        ours.step()
    assert torch.equal(scores(fast), before)
    train(fast, ours, [0])
    assert scores(fast).isfinite().all()


def test_ids_are_checked_as_pytorch_checks_them():
    _, (fast, _) = pair(sgd)
    for bad in (50, -1):
        with pytest.raises(IndexError, match=f"id {bad} is out of range for 50 rows"):
            fast.user(torch.tensor([3, bad]))
    with pytest.raises(TypeError, match="ids must be integers"):
        fast.user(torch.tensor([3.0]))
    ids = torch.tensor([1, 2])
    rows = fast.user(ids)
    ids += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        rows.sum().backward()


class Tied(nn.Module):
    def __init__(self, direct=True):
        super().__init__()
        self.words = nn.Embedding(50, 4)
        self.other = nn.EmbeddingBag(50, 4, mode="max" if direct else "mean")
        self.direct = direct

    def forward(self, ids):
        return (self.words(ids[:, 0]) * self.other(ids)).sum(1)


class Decoder(Tied):
    def forward(self, ids):
        return super().forward(ids) + self.penalty()

    def penalty(self):
        return self.words.weight.square().mean() + self.other.weight.shape[0] / 100


class Hidden(Tied):
    def __init__(self):
        super().__init__()
        self.penalised = [self.words.weight]

    def forward(self, ids):
        return super().forward(ids) + sum(each.square().mean() for each in self.penalised)


class Doubled(nn.Embedding):
    def forward(self, ids):
        return 2 * super().forward(ids)


def changed(change):
    model = Tied()
    change(model)
    return model


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (Decoder, "Decoder uses its weight directly"),
        (lambda: changed(lambda m: setattr(m, "out", m.words.weight)), "shared with 'the model'"),
        (lambda: changed(lambda m: setattr(m.words, "max_norm", 1)), "max_norm"),
        (lambda: changed(lambda m: setattr(m, "words", Doubled(50, 4))), "forward of its own"),
        (lambda: changed(lambda m: nn.utils.parametrizations.weight_norm(m.words)), "computed"),
        (lambda: changed(lambda m: m.words.double()), "float64"),
    ],
)
def test_a_layer_that_cannot_be_swapped_stays(make, reason, caplog):
    (plain, own), (fast, ours) = pair(sgd, make)
    assert "left 'words' alone" in caplog.text
    assert reason in caplog.text
    assert list(ett.store_of(fast)) == ["other"]
    train(plain, own, range(5))
    train(fast, ours, range(5))
    assert_same(plain, fast)


class Plain(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.top = nn.Embedding(50, 4), nn.Linear(4, 1)

    def forward(self, ids):
        return self.top(self.words(ids[:, 0]))[:, 0]


class Decorated(Plain):
    @functools.wraps(functools.partial(Plain.forward))
    def forward(self, ids):
        return super().forward(ids)


def traced():
    return torch.fx.symbolic_trace(Plain())


def with_a_scripted_part():
    model = Plain()
    model.top = torch.jit.script(model.top)
    return model


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize("make", [traced, with_a_scripted_part, Decorated])
def test_a_model_with_generated_code_is_swapped(make):
    (plain, own), (fast, ours) = pair(sgd, make)
    assert list(ett.store_of(fast)) == ["words"]
    train(plain, own, range(5))
    train(fast, ours, range(5))
    assert_same(plain, fast)


def test_an_optimizer_that_tables_lack_leaves_the_layers(caplog):
    _, (fast, _) = pair(lambda model: optim.RMSprop(model.parameters()))
    assert type(fast.user) is nn.Embedding
    assert "no optimizer like RMSprop" in caplog.text


def test_a_use_of_the_weight_that_cannot_be_foreseen_is_still_right(caplog):
    (plain, own), (fast, ours) = pair(adagrad, Hidden)
    train(plain, own, range(5))
    train(fast, ours, range(5))
    assert caplog.text.count("looks up all of its rows") == 1
    assert_same(plain, fast)
    for model in (plain, fast):
        torch.manual_seed(1)
        nn.init.uniform_(model.words.weight)
        model.words.weight.data[3].fill_(7)
        model.other.weight.data = model.other.weight.data * 2
        with torch.no_grad():
            model.other.weight[:5] -= 1
    assert_same(plain, fast)
    assert_close(fast.words.weight.detach().clone(), plain.words.weight.detach())


def test_a_penalty_over_all_parameters_is_reported(caplog):
    _, (fast, ours) = pair(sgd, Tied)
    (loss_of(fast, 0) + sum(each.square().sum() for each in fast.parameters())).backward()
    ours.step()
    assert "does not reach them" in caplog.text


def reloaded(value):
    torch.save(value, file := io.BytesIO())
    file.seek(0)
    return torch.load(file)


@pytest.mark.parametrize("make", [adagrad, two_adams])
def test_checkpoints_pass_between_plain_and_accelerated_models(make):
    def listed(optimizers):
        return optimizers if isinstance(optimizers, list) else [optimizers]

    wanted = seeded(Ranker, make is two_adams)
    train(wanted, make(wanted), range(16))
    saved = None
    for stage, when in enumerate(["never", "after loading", "before loading", "never"]):
        model = seeded(Ranker, make is two_adams, seed=stage)
        optimizers = listed(make(model))
        if when == "before loading":
            ett.accelerate(model, optimizers)
        for each, state in zip([model, *optimizers], saved or [], strict=False):
            each.load_state_dict(state)
        if when == "after loading":
            ett.accelerate(model, optimizers)
        train(model, optimizers, range(4 * stage, 4 * stage + 4))
        saved = reloaded([each.state_dict() for each in (model, *optimizers)])
    assert_same(wanted, model)


def test_a_loaded_chain_of_schedulers_goes_on_as_it_would_have(tmp_path):
    def made():
        model = seeded(Ranker)
        _, optimizer = ett.accelerate(model, sgd(model))
        kinds = optim.lr_scheduler
        parts = [kinds.LinearLR(optimizer), kinds.MultiStepLR(optimizer, [1, 1, 2], gamma=0.5)]
        return model, optimizer, kinds.SequentialLR(optimizer, parts, [2])

    def rates(model, optimizer, scheduler, steps):
        for step in steps:
            train(model, optimizer, [step])
            scheduler.step()
            yield scheduler.get_last_lr()[0]

    first, second = made(), made()
    list(rates(*first, [0]))
    ett.save(tmp_path, *first)
    ett.load(tmp_path, *second)
    assert list(rates(*second, [1, 2, 3])) == list(rates(*first, [1, 2, 3])) == [0.5, 0.125, 0.0625]
    assert torch.equal(scores(second[0]), scores(first[0]))


def test_pickling_fails_loudly_and_a_wrong_weight_is_refused():
    _, (fast, _) = pair(sgd)
    for attempt in (copy.deepcopy, reloaded):
        with pytest.raises(TypeError, match="cannot be pickled or copied"):
            attempt(fast)
    with pytest.raises(RuntimeError, match="a row for each of its 50 ids"):
        fast.load_state_dict(Ranker(size=40).state_dict())


def test_a_swapped_model_becomes_what_it_was():
    (plain, own), (fast, ours) = pair(sgd)
    train(fast, ours, range(3))
    back, ids = ett.to_plain(fast)
    assert [type(each) for each in back.modules()] == [type(each) for each in plain.modules()]
    assert back.seen.weight is back.item.weight
    assert ids["user"].tolist() == list(range(50))
    train(plain, own, range(6))
    train(back, sgd(back), range(3, 6))
    train(fast, ours, range(3, 6))
    assert_same(plain, copy.deepcopy(back))
    assert_same(plain, fast)


def test_a_model_on_the_meta_device_never_allocates_its_tables():
    with torch.device("meta"):
        model = Ranker(size=10**12)
    model, optimizer = ett.accelerate(model, adagrad(model), memory="20MB")
    assert model.top.weight.std() > 0.05
    before = loss_of(model, 0).item()
    train(model, optimizer, [0] * 30)
    assert loss_of(model, 0).item() < 0.8 * before
    assert len(model.user.table) == len(batch(0)[0][:, 0].unique())
    assert not model.item(torch.tensor([2])).any()
    assert model.user(torch.tensor([10**12 - 1])).any()
    with pytest.raises(RuntimeError, match="meta device"):
        model.user.weight.sum()
    assert_close(scores(ett.to_plain(model.eval())[0].to("cpu")), scores(model))


def test_a_budget_changes_no_bit(tmp_path):
    results = []
    for options in ({}, {"memory": "8MB", "path": tmp_path}):
        model = seeded(nn.Embedding, 100_000, 32)
        model, optimizer = ett.accelerate(model, adagrad(model), **options)
        for _ in range(10):
            optimizer.zero_grad()
            model(torch.randint(100_000, (500,))).square().sum().backward()
            optimizer.step()
        results.append(model.state_dict()["weight"])
    assert ett.store_of(model).stats()["keys_on_disk"] > 50_000
    assert torch.equal(*results)


def test_importing_embertide_imports_no_framework():
    code = "import sys, embertide; print({'torch', 'tensorflow', 'keras'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
