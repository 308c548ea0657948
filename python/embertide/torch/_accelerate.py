"""Swaps an existing model's embedding layers for tables."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch
from torch import nn
from torch.optim import Optimizer

from .._adaptors import contents
from .._base.arguments import PathLike
from .._base.messages import listed, note, note_lazy
from .._base.options import checked
from .._base.sizes import Size
from .._tables.initializers import Normal
from .._tables.optimizers import SGD
from .._tables.store import Store
from .._tables.table import RowType
from ._obstacles import Layer, obstacles
from ._parameter import TableParameter, table_parameters
from ._state import claim, watch_state
from ._swapped import swap
from ._translation import Group, becomes_lazy, take_state, translated
from ._weight import SwappedWeight

Model = TypeVar("Model", bound=nn.Module)
Optimizers = TypeVar("Optimizers", bound=Optimizer | Sequence[Optimizer])


@dataclass
class _Weight:
    name: str
    values: nn.Parameter
    holder: tuple[Optimizer, Group] | None
    layers: list[Layer] = field(default_factory=list)


@checked()
def accelerate(
    model: Model,
    optimizer: Optimizers,
    memory: Size | None = None,
    path: PathLike | None = None,
    *,
    threads: int | None = None,
    device: torch.device | str = "cpu",
    device_memory: Size | None = None,
    rows: RowType = "fp32",
) -> tuple[Model, Optimizers]:
    """Moves the weights of `nn.Embedding` and `nn.EmbeddingBag` layers into tables.

    It changes the model and the optimizer, or a list of optimizers, in place, and returns both.
    `rows="fp16"` stores the rows in 16 bits, and the other arguments are those of a `Store`.
    A layer that cannot be swapped stays as it is, with a message.
    """
    optimizers: list[Any] = list(optimizer) if isinstance(optimizer, Sequence) else [optimizer]
    if not isinstance(model, nn.Module) or not all(isinstance(o, Optimizer) for o in optimizers):
        raise TypeError("accelerate takes a torch.nn.Module, and an optimizer or a list of them")
    if any(isinstance(each, nn.parallel.DistributedDataParallel) for each in model.modules()):
        raise ValueError("accelerate a model before it is wrapped in DistributedDataParallel")
    store = Store(
        memory, path, torch.initial_seed(), threads, device=str(device), device_memory=device_memory
    )
    weights = _swappable(model, optimizers)
    # Filling the tables may fail, so the model stays as it is until all are full.
    parameters = [_new_table(store, each, rows) for each in weights]
    for weight, parameter in zip(weights, parameters, strict=True):
        _replace(weight, parameter)
    _materialise(model, optimizers)
    note_lazy([each.name for each in weights if each.holder and becomes_lazy(*each.holder)])
    return model, optimizer


def _swappable(model: nn.Module, optimizers: list[Optimizer]) -> list[_Weight]:
    holders = {
        id(each): (optimizer, group)
        for optimizer in optimizers
        for group in optimizer.param_groups
        for each in group["params"]
    }
    weights: dict[int, _Weight] = {}
    for name, layer in model.named_modules():
        if isinstance(layer, Layer) and not isinstance(values := layer.weight, SwappedWeight):
            new = _Weight(name or "model", values, holders.get(id(values)))  # type: ignore[arg-type]
            weights.setdefault(id(values), new).layers.append(layer)
    if not weights and table_parameters(model):
        note("the model's embeddings are in tables already, which keep their store and its budget")
    elif not weights:
        note("the model has no nn.Embedding or nn.EmbeddingBag to swap")
    held = Counter(id(each) for o in optimizers for g in o.param_groups for each in g["params"])
    twice = "its weight is given to an optimizer twice, or to two, and so takes two steps at a time"
    known = {key: twice for key, count in held.items() if count > 1} | obstacles(model)
    left: dict[str, list[str]] = {}
    for key, weight in list(weights.items()):
        if reason := known.get(key) or _training_obstacle(weight):
            left.setdefault(reason, []).append(weights.pop(key).name)
    for reason, names in left.items():
        note("left %s alone: %s", listed(names), reason)
    return list(weights.values())


def _training_obstacle(weight: _Weight) -> str | None:
    if not isinstance(weight.values, nn.Parameter):
        return "its weight is computed"
    if weight.holder is None:
        return "no given optimizer holds its weight" if weight.values.requires_grad else None
    try:
        translated(*weight.holder)
    except ValueError as error:
        return str(error)
    return None


def _new_table(store: Store, weight: _Weight, kind: RowType) -> TableParameter:
    values = weight.values
    settings = translated(*weight.holder) if weight.holder else SGD()
    table = store.table(weight.name, values.shape[1], settings, Normal(0, 1), rows=kind)
    rows = TableParameter.of(table)
    rows.follows_optimizer = True
    rows.requires_grad = values.requires_grad
    if values.is_meta:
        padding = [each.padding_idx for each in weight.layers if each.padding_idx is not None]
        rows.table.assign(padding, [[0.0] * rows.table.dim] * len(padding))
        return rows
    rows.whole = len(values)
    rows.follow(lambda each: each.to(values.device))
    contents.write_rows(rows.table, range(len(values)), values.detach().cpu().numpy())
    if weight.holder:
        take_state(rows, dict(weight.holder[0].state.get(values, {})))
    return rows


def _replace(weight: _Weight, rows: TableParameter) -> None:
    if weight.holder:
        optimizer, group = weight.holder
        optimizer.state.pop(weight.values, None)
        group["params"][:] = [rows if each is weight.values else each for each in group["params"]]
        claim(optimizer, rows)
        watch_state(optimizer)
    SwappedWeight.convert(weight.values, rows)
    for layer in weight.layers:
        swap(layer)


def _materialise(model: nn.Module, optimizers: list[Optimizer]) -> None:
    """Gives memory to what else is on the meta device. Tensors keep their identity."""
    unset = []
    for name, module in reversed(list(model.named_modules())):
        own = [*module.named_parameters(name, False), *module.named_buffers(name, False)]
        absent = [(full_name, each) for full_name, each in own if each.is_meta]
        for _, each in absent:
            real = torch.zeros_like(each, device="cpu")
            is_parameter = isinstance(each, nn.Parameter)
            new = nn.Parameter(real, each.requires_grad) if is_parameter else real
            torch.utils.swap_tensors(each, new)  # type: ignore[no-untyped-call]
        reset = getattr(module, "reset_parameters", getattr(module, "_reset_parameters", None))
        if absent and reset and len(absent) == len(own):
            reset()
        else:
            unset += [full_name for full_name, _ in absent]
    if unset:
        note("%s came from the meta device as zeros; give them their first values", listed(unset))
    for optimizer in optimizers:
        start = optimizer.defaults.get("initial_accumulator_value", 0)
        for state in optimizer.state.values():
            for name, each in state.items():
                if isinstance(each, torch.Tensor) and each.is_meta:
                    state[name] = torch.full_like(each, start * (name == "sum"), device="cpu")
