"""Updates tables when a PyTorch optimizer that holds their parameters takes its step."""

import functools
import json
import weakref
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_pre_hook

from .._attachment import tables_aside
from .._link import Link
from .._messages import Notes
from ._averaging import share_tables
from ._parameter import TableParameter
from ._translation import Group, copy_state, take_state, translated

_note = Notes()
_watched: weakref.WeakSet[Optimizer] = weakref.WeakSet()


@functools.cache
def watch_optimizers() -> None:
    register_optimizer_step_pre_hook(_before_step)


def _held(optimizer: Optimizer) -> Iterator[tuple[Group, list[TableParameter]]]:
    for group in optimizer.param_groups:
        if tables := [each for each in group["params"] if type(each) is TableParameter]:
            yield group, tables


def watch_state(optimizer: Optimizer) -> None:
    """Has its `state_dict` hold the state of swapped layers, as it held the originals'."""
    if optimizer not in _watched:
        _watched.add(optimizer)
        optimizer.register_state_dict_pre_hook(_take_loaded_state)
        optimizer.register_state_dict_post_hook(_add_state)
        optimizer.register_load_state_dict_post_hook(_take_loaded_state)


def _take_loaded_state(optimizer: Optimizer) -> None:
    for _, tables in _held(optimizer):
        for each in tables:
            if each.whole is not None and (state := optimizer.state.pop(each, None)):
                take_state(each, state)


def _add_state(optimizer: Optimizer, saved: dict[str, Any]) -> None:
    for group, packed in zip(optimizer.param_groups, saved["param_groups"], strict=True):
        for each, index in zip(group["params"], packed["params"], strict=True):
            whole = type(each) is TableParameter and each.whole is not None
            if whole and not tables_aside.get() and (state := copy_state(each, optimizer)):
                saved["state"][index] = state


def _before_step(optimizer: Optimizer, args: Any, kwargs: Any) -> tuple[Any, Any] | None:
    if next(_held(optimizer), None) is None:
        return None
    if optimizer not in _watched:
        watch_state(optimizer)
        _take_loaded_state(optimizer)
    closure = args[1] if len(args) > 1 else kwargs.get("closure")
    if closure is None:
        _step_tables(optimizer)
        return None
    if isinstance(optimizer, torch.optim.LBFGS):
        raise ValueError("LBFGS cannot train Embertide's tables; give them another optimizer")

    def evaluate_then_step() -> Any:
        loss = closure()
        _step_tables(optimizer)
        return loss

    return (args[0], *args[2:]), kwargs | {"closure": evaluate_then_step}


def _step_tables(optimizer: Optimizer) -> None:
    """The optimizer then finds no gradient on their parameters, and passes over them."""
    steps: dict[Link, dict[tuple[float, str], list[int]]] = defaultdict(lambda: defaultdict(list))
    stepped = []
    for group, tables in _held(optimizer):
        share = 1.0 if all(each.follows_optimizer for each in tables) else _share_of_peak(group)
        following = ""
        for each in _unscaled(optimizer, tables):
            rate = share
            if each.follows_optimizer:
                following = following or json.dumps(translated(optimizer, group)._json())
                rate = _decayed(group, each)
            settings = following if each.follows_optimizer else ""
            steps[each.table._link][rate, settings].append(each.table._number)
            stepped.append(each)
    try:
        share_tables(stepped)
        for link, groups in steps.items():
            link.core.step_groups([(numbers, *how) for how, numbers in groups.items()])
    except BaseException:
        for each in stepped:
            each.drop_gradients()
        raise
    for each in stepped:
        each.pending = each.looked_up = False


def _share_of_peak(group: Group) -> float:
    """The present learning rate over the highest that the group has had or is planned to have."""
    rates = [float(group.get(name) or 0) for name in ("lr", "initial_lr", "max_lr", "peak_lr")]
    group["peak_lr"] = peak = max(rates)
    return rates[0] / peak if peak else 0.0


def _decayed(group: Group, parameter: TableParameter) -> float:
    decay: float = group.get("lr_decay", 0)
    table = parameter.table
    return 1 / (1 + decay * table._store.clock(table._number)) if decay else 1.0


def _unscaled(optimizer: Optimizer, tables: list[TableParameter]) -> Iterator[TableParameter]:
    """Those with gradients. A `GradScaler` leaves its work to fused optimizers, and so to this."""
    scale, overflowed = (getattr(optimizer, name, None) for name in ("grad_scale", "found_inf"))
    for each in tables:
        # DistributedDataParallel gives every parameter a gradient.
        if each.was_differentiated() and not each.table._link.group:
            _note(
                f"the loss uses the parameter of table {each.table.name!r}, which is not its rows, "
                "so that term does not reach them; give the optimizer a weight_decay instead"
            )
        if overflowed:
            each.drop_gradients()
        if each.may_have_gradients and scale is not None:
            each.replace_gradients(each.copy_gradients() / float(scale))
        if each.pending or each.table._link.group:
            yield each
