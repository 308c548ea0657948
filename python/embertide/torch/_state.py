"""Keeps the state in a swapped layer's table as the optimizer that steps it would keep its own."""

import weakref
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from .._adaptors.attachment import tables_aside
from .._adaptors.restart import check_kind, note_shared, restart
from ._parameter import TableParameter
from ._translation import Group, copy_state, take_state, translated

# In an optimizer's state for a table: True, or False once another optimizer has taken it over.
_CLAIMED = "in_table"

_watched: weakref.WeakSet[Optimizer] = weakref.WeakSet()


def held(optimizer: Optimizer) -> Iterator[tuple[Group, list[TableParameter]]]:
    """A swapped layer's weight in a group makes way for its table's parameter."""
    for group in optimizer.param_groups:
        tables, given = [], group["params"]
        for place, each in enumerate(given):
            if type(each) is TableParameter:
                tables.append(each)
            elif type(each) is not nn.Parameter and type(vars(each).get("rows")) is TableParameter:
                given[place] = each.rows
                tables.append(each.rows)
                if state := optimizer.state.pop(each, None):
                    optimizer.state[each.rows] = state
        if tables:
            yield group, tables


def claim(optimizer: Optimizer, rows: TableParameter) -> None:
    """Marks the table's state as this optimizer's. Whatever drops the mark starts it anew."""
    if rows.claim is not None:
        rows.claim[_CLAIMED] = False
    # PyTorch expects a step in any state that it loads.
    rows.claim = optimizer.state[rows] = {"step": torch.zeros((), device="cpu"), _CLAIMED: True}


def take_over(optimizer: Optimizer, group: Group, rows: TableParameter) -> None:
    """Gives the table the state that this optimizer has for it, which may be none yet."""
    settings, state = translated(optimizer, group), optimizer.state.get(rows, {})
    check_kind(rows.table, settings)
    if _CLAIMED in state:
        if not state[_CLAIMED]:
            note_shared(rows.table)
    elif not take_state(rows, state) and (rows.claim is not None or rows.whole is not None):
        restart(rows.table, settings, complete=rows.whole is not None)
    claim(optimizer, rows)


def watch_state(optimizer: Optimizer) -> None:
    """Has its `state_dict` hold the state of swapped layers, as it held the originals'."""
    if optimizer not in _watched:
        _watched.add(optimizer)
        optimizer.register_state_dict_post_hook(_add_state)
        optimizer.register_load_state_dict_post_hook(_take_loaded_state)


def _take_loaded_state(optimizer: Optimizer) -> None:
    for group, tables in held(optimizer):
        for each in filter(lambda each: each.follows_optimizer, tables):
            if tables_aside.get():
                claim(optimizer, each)
            elif each.requires_grad or optimizer.state.get(each):
                take_over(optimizer, group, each)


def _add_state(optimizer: Optimizer, saved: dict[str, Any]) -> None:
    for group, packed in zip(optimizer.param_groups, saved["param_groups"], strict=True):
        for each, index in zip(group["params"], packed["params"], strict=True):
            if _CLAIMED not in saved["state"].get(index, ()):
                continue
            if tables_aside.get() or each.whole is None:
                saved["state"][index] = saved["state"][index] | {_CLAIMED: True}
            elif state := copy_state(each, optimizer):
                saved["state"][index] = state
            else:
                del saved["state"][index]
