"""Saves a model with tables of any size to one folder."""

from collections import Counter, OrderedDict
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LRScheduler

from .._adaptors.attachment import load_with, save_with, without_tables
from .._base.arguments import PathLike
from .._base.face import inner
from ._layers import store_of
from ._lookup import share_threads
from ._parameter import table_parameters
from ._state import watch_state

_TENSOR = "embertide.tensor"


class Stateful(Protocol):
    def state_dict(self) -> Any: ...
    def load_state_dict(self, state: Any, /) -> Any: ...


def save(folder: PathLike, model: nn.Module, *others: Stateful) -> None:
    """Saves the model's store and the rest of its state, whole or not at all.

    `others` have a `state_dict` too, as optimizers, schedulers and loaders do. Rows are streamed,
    and only those that changed since the last save are written.
    """
    with without_tables():
        states = [each.state_dict() for each in (model, *others)]
    versions = getattr(states[0], "_metadata", None)
    save_with(store_of(model), folder, "torch", (_as_arrays(states), versions))


def load(folder: PathLike, model: nn.Module, *others: Stateful) -> None:
    """Loads into a model and others like those that were saved, under the model's own budget."""

    def take(saved: Any) -> None:
        states, versions = _as_tensors(saved[0]), saved[1]
        if len(others) >= len(states):
            raise ValueError(f"{folder} holds {len(states) - 1} objects beside the model")
        states[0] = OrderedDict(states[0])
        states[0]._metadata = versions  # noqa: SLF001
        with without_tables():
            for each, state in zip((model, *others), states, strict=False):
                if isinstance(each, torch.optim.Optimizer):
                    watch_state(each)
                schedules = isinstance(each, LRScheduler)
                each.load_state_dict(
                    _with_counters(state, each.state_dict()) if schedules else state
                )

    load_with(store := store_of(model), folder, "torch", take)
    share_threads(inner(store))
    for each in table_parameters(model):
        each.pending = False
        each.revision += 1


def _with_counters(saved: Any, like: Any) -> Any:
    """A save has only plain dicts, but `MultiStepLR` needs its milestones as a `Counter`."""
    if isinstance(saved, dict) and isinstance(like, dict):
        members = {key: _with_counters(each, like.get(key)) for key, each in saved.items()}
        return Counter(members) if isinstance(like, Counter) else members
    if isinstance(saved, list) and isinstance(like, list) and len(saved) == len(like):
        return list(map(_with_counters, saved, like))
    return saved


def _each_leaf(value: Any, change: Any) -> Any:
    if isinstance(value, dict) and _TENSOR not in value:
        return {key: _each_leaf(each, change) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_each_leaf(each, change) for each in value)
    return change(value)


def _as_arrays(state: object) -> Any:
    """As bytes, since NumPy lacks some of PyTorch's types."""

    def change(value: object) -> object:
        if not isinstance(value, Tensor):
            return value
        flat = value.detach().to_dense().cpu().contiguous().view(-1)
        kind = str(value.dtype).removeprefix("torch.")
        data = flat.view(torch.uint8).numpy() if len(flat) else np.empty(0, np.uint8)
        return {_TENSOR: kind, "shape": list(value.shape), "bytes": data}

    return _each_leaf(state, change)


def _as_tensors(state: object) -> Any:
    def change(value: object) -> object:
        if not isinstance(value, dict):
            return value
        tensor = torch.empty(value["shape"], dtype=getattr(torch, value[_TENSOR]), device="cpu")
        if tensor.numel():
            tensor.view(-1).view(torch.uint8).copy_(torch.from_numpy(value["bytes"]))
        return tensor

    return _each_leaf(state, change)
