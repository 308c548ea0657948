"""Updates tables when a PyTorch optimizer that holds their parameters takes its step."""

import functools
import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_pre_hook

from .._adaptors.restart import note_kept
from .._tables.link import Link
from .._tables.settings import as_json
from ._averaging import share_tables
from ._parameter import TableParameter
from ._state import held, take_over, watch_state
from ._translation import Group, translated


@functools.cache
def watch_optimizers() -> None:
    register_optimizer_step_pre_hook(_before_step)


def _before_step(optimizer: Optimizer, args: Any, kwargs: Any) -> tuple[Any, Any] | None:
    if next(held(optimizer), None) is None:
        return None
    watch_state(optimizer)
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
    for group, tables in held(optimizer):
        follows = all(each.follows_optimizer for each in tables)
        share = 1.0 if follows else _share_of_peak(group, tables)
        following = ""
        for each in _unscaled(optimizer, tables):
            rate = share
            if each.follows_optimizer:
                if optimizer.state.get(each, ()) is not each.claim:
                    take_over(optimizer, group, each)
                following = following or json.dumps(as_json(translated(optimizer, group)))
                rate = _decayed(group, each)
            settings = following if each.follows_optimizer else ""
            steps[each.stored.link][rate, settings].append(each.stored.number)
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
        each.revision += 1


def _share_of_peak(group: Group, tables: list[TableParameter]) -> float:
    """The present learning rate over the highest that the group has had or is planned to have."""
    for each in () if "peak_lr" in group else tables:
        if each.revision and not each.follows_optimizer:
            note_kept(each.table)
    rates = [float(group.get(name) or 0) for name in ("lr", "initial_lr", "max_lr", "peak_lr")]
    group["peak_lr"] = peak = max(rates)
    return rates[0] / peak if peak else 0.0


def _decayed(group: Group, parameter: TableParameter) -> float:
    decay: float = group.get("lr_decay", 0)
    return 1 / (1 + decay * parameter.stored.clock()) if decay else 1.0


def _unscaled(optimizer: Optimizer, tables: list[TableParameter]) -> Iterator[TableParameter]:
    """Those with gradients. A `GradScaler` leaves its work to fused optimizers, and so to this."""
    scale, overflowed = (getattr(optimizer, name, None) for name in ("grad_scale", "found_inf"))
    for each in tables:
        each.report_misuse()
        if overflowed:
            each.drop_gradients()
        if each.may_have_gradients and scale is not None:
            each.replace_gradients(each.copy_gradients() / float(scale))
        if each.pending or each.stored.link.group:
            yield each
