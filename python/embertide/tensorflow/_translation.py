"""Keras's optimizers and initializers in the terms of a table."""

from typing import Any

import keras

from .._tables.initializers import Constant, Initializer, Normal, TruncatedNormal, Uniform
from .._tables.optimizers import SGD, Adagrad, Adam, AdamW, Optimizer


def _key(optimizer: Any, variable: Any) -> Any:
    return optimizer._var_key(variable)  # noqa: SLF001


def spare_from_decay(optimizer: Any, variable: Any) -> None:
    """Keras's own method refuses once the optimizer is built."""
    optimizer._exclude_from_weight_decay.add(_key(optimizer, variable))  # noqa: SLF001


def is_decayed(optimizer: Any, variable: Any) -> bool:
    """Unless `exclude_from_weight_decay` has named it. Keras's own answer needs a built one."""
    if not optimizer.weight_decay:
        return False
    pattern = getattr(optimizer, "_exclude_from_weight_decay_pattern", None)
    listed = _key(optimizer, variable) in getattr(optimizer, "_exclude_from_weight_decay", ())
    return not listed and not (pattern and pattern.search(variable.name))


def translated(optimizer: Any, lr: float, *, decayed: bool = True) -> Optimizer:
    """Raises ValueError if tables have no such optimizer."""
    kinds, kind, decay = keras.optimizers, type(optimizer), decayed and optimizer.weight_decay
    if kind in (kinds.Adam, kinds.AdamW) and not optimizer.amsgrad:
        settings = lr, (optimizer.beta_1, optimizer.beta_2), optimizer.epsilon
        return AdamW(*settings, weight_decay=decay) if decay else Adam(*settings)
    if kind is kinds.SGD and not decay:
        return SGD(lr, optimizer.momentum, nesterov=optimizer.nesterov and optimizer.momentum > 0)
    if kind is kinds.Adagrad and not decay:
        # Keras has its epsilon under the root, which comes to a larger start.
        start = optimizer.initial_accumulator_value + optimizer.epsilon
        return Adagrad(lr, initial_accumulator_value=start, eps=1e-30)
    raise ValueError(f"tables have no optimizer like this {kind.__name__}")


def translated_state(optimizer: Any, slots: list[Any]) -> list[Any]:
    if type(optimizer) is keras.optimizers.Adagrad:
        return [slots[0] + optimizer.epsilon]
    if type(optimizer) is keras.optimizers.SGD:
        # Keras keeps the last move, where a table keeps the sum of gradients behind it.
        return [each / -(float(optimizer.learning_rate) or 1) for each in slots]
    return slots


def becomes_lazy(optimizer: Any) -> bool:
    return isinstance(optimizer, keras.optimizers.Adam) or bool(getattr(optimizer, "momentum", 0))


def translated_initializer(given: Any) -> Initializer:
    kinds, kind = keras.initializers, type(given)
    if kind is kinds.RandomUniform:
        return Uniform(given.minval, given.maxval)
    if kind in (kinds.RandomNormal, kinds.TruncatedNormal):
        return (Normal if kind is kinds.RandomNormal else TruncatedNormal)(given.mean, given.stddev)
    if kind is kinds.Zeros:
        return Constant(0)
    raise ValueError(f"it is not built, and tables have no initializer like {kind.__name__}")
