"""Saves a model with tables of any size to one folder."""

from typing import Any

import numpy as np

from .._adaptors.attachment import load_with, save_with
from .._adaptors.layers import only_store
from .._base.arguments import PathLike
from .._tables.store import Store
from ._variable import TableVariable


def _tables(model: Any) -> list[TableVariable]:
    return [each for each in model.variables if isinstance(each, TableVariable)]


def _others(holder: Any) -> list[Any]:
    return [each for each in holder.variables if not isinstance(each, TableVariable)]


def _arrays(variables: list[Any]) -> list[Any]:
    """NumPy's own types lack bfloat16, which float32 holds exactly."""
    return [np.asarray(e.numpy(), "float32" if e.dtype == "bfloat16" else None) for e in variables]


def store_of(model: Any) -> Store:
    """The store that holds a model's tables. `accelerate` names each after its layer."""
    return only_store(each.table for each in _tables(model))


def save(folder: PathLike, model: Any, optimizer: Any = None) -> None:
    """Saves the model's store, its other variables and the optimizer's, whole or not at all.

    `optimizer` defaults to the compiled model's. Rows are streamed, and only those that changed
    since the last save are written.
    """
    optimizer = optimizer or getattr(model, "optimizer", None)
    built = optimizer is not None and optimizer.built
    state = {
        "model": _arrays(_others(model)),
        "optimizer": _arrays(optimizer.variables) if built else None,
        "peak_rates": [each.peak_rate for each in _tables(model)],
    }
    save_with(store_of(model), folder, "tensorflow", state)


def load(folder: PathLike, model: Any, optimizer: Any = None) -> None:
    """Loads into a built model like the one that was saved, under the model's own budget."""
    optimizer = optimizer or getattr(model, "optimizer", None)

    def take(state: dict[str, Any]) -> None:
        pairs = _matched(folder, "model", _others(model), state["model"])
        if optimizer is not None and state["optimizer"] is not None:
            if not optimizer.built:
                optimizer.build(model.trainable_variables)
            pairs += _matched(folder, "optimizer", optimizer.variables, state["optimizer"])
        for variable, value in pairs:
            variable.assign(value)
        for variable, rate in zip(_tables(model), state["peak_rates"], strict=False):
            variable.peak_rate, variable.last_step = rate, None

    load_with(store_of(model), folder, "tensorflow", take)


def _matched(folder: PathLike, what: str, variables: list[Any], values: list[Any]) -> list[Any]:
    if len(variables) != len(values):
        raise ValueError(
            f"{folder} has {len(values)} variables, and the {what} {len(variables)}; is it built?"
        )
    for variable, value in zip(variables, values, strict=True):
        if tuple(variable.shape) != value.shape:
            raise ValueError(
                f"{folder} has shape {value.shape} for {variable.path}: {variable.shape}"
            )
    return list(zip(variables, values, strict=True))
