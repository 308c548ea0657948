"""PyTorch's optimizers, and their state, in the terms of a table."""

from typing import Any

import numpy as np
import torch

from .._adaptors import contents
from .._tables.optimizers import SGD, Adagrad, Adam, AdamW, Optimizer
from ._parameter import TableParameter

Group = dict[str, Any]

_STATE = {"sgd": ["momentum_buffer"], "adagrad": ["sum"], "adam": ["exp_avg", "exp_avg_sq"]}
_STATE["adamw"] = _STATE["adam"]


def translated(optimizer: torch.optim.Optimizer, group: Group) -> Optimizer:
    """Raises ValueError if tables have no such optimizer."""
    kinds, kind = torch.optim, type(optimizer)
    if kind not in (kinds.SGD, kinds.Adagrad, kinds.Adam, kinds.AdamW, kinds.SparseAdam):
        raise ValueError(f"tables have no optimizer like {kind.__name__}")
    for name in ("maximize", "amsgrad", "dampening", "differentiable"):
        if group.get(name):
            raise ValueError(f"tables have no optimizer with {name}")
    lr, decay = float(group["lr"]), float(group.get("weight_decay", 0))
    if kind is kinds.SGD:
        return SGD(lr, group["momentum"], nesterov=group["nesterov"], l2=decay)
    eps = max(group["eps"], 1e-30)
    if kind is kinds.Adagrad:
        # PyTorch takes this from its defaults for every group.
        start = optimizer.defaults["initial_accumulator_value"]
        return Adagrad(lr, initial_accumulator_value=start, eps=eps, l2=decay)
    betas = float(group["betas"][0]), float(group["betas"][1])
    if kind is kinds.AdamW or group.get("decoupled_weight_decay"):
        return AdamW(lr, betas, eps, weight_decay=decay)
    return Adam(lr, betas, eps, l2=decay)


def becomes_lazy(optimizer: torch.optim.Optimizer, group: Group) -> bool:
    """Whether PyTorch moves rows that have no gradient."""
    dense_adam = isinstance(optimizer, torch.optim.Adam | torch.optim.AdamW)
    return dense_adam or bool(group.get("momentum") or group.get("weight_decay"))


def _state_names(parameter: TableParameter) -> list[str]:
    table = parameter.stored
    return _STATE[table.settings["optimizer"]["type"]] if table.has_state else []


def take_state(parameter: TableParameter, state: dict[str, Any]) -> bool:
    """Copies an optimizer's state for a whole weight into the table, if there is any."""
    table, names = parameter.table, _state_names(parameter)
    given = [state.get(name) for name in names]
    shape = parameter.whole, table.dim
    if not given or any(each is None or each.shape != shape for each in given):
        return False
    blocks = [each.to_dense().cpu().numpy() for each in given if each is not None]
    contents.write_rows(table, range(len(blocks[0])), None, *blocks)
    parameter.stored.set_clock(int(state.get("step", 0)))
    return True


def copy_state(parameter: TableParameter, optimizer: torch.optim.Optimizer) -> dict[str, Any]:
    """What the optimizer would hold for the whole weight."""
    table, names = parameter.table, _state_names(parameter)
    if not names:
        return {}
    blocks = contents.read_state(table, np.arange(parameter.whole or 0))
    parts = (each.contiguous() for each in torch.from_numpy(blocks).chunk(len(names), 1))
    state: dict[str, Any] = dict(zip(names, parts, strict=True))
    clock = parameter.stored.clock()
    if not isinstance(optimizer, torch.optim.SGD):
        counted = isinstance(optimizer, torch.optim.SparseAdam)
        state["step"] = clock if counted else torch.tensor(float(clock))
    return state
