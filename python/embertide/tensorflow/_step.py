"""Updates tables when an optimizer is given their gradients."""

import contextlib
import functools
import json
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from .. import _core
from .._adaptors import restart
from .._base.messages import Notes
from .._dist.group import current
from .._tables.link import Link
from .._tables.optimizers import Optimizer
from .._tables.settings import as_json
from . import _adagrad
from ._averaging import AveragedSlices, average_gradients
from ._limits import check_no_strategy, check_no_xla
from ._translation import is_decayed, translated
from ._variable import TableVariable

# For a table's variable, a rate and an iteration: its own rate's factor, and settings or "".
Rule = Callable[[TableVariable, float, int], tuple[float, str]]

_note = Notes()


@tf.autograph.experimental.do_not_convert
def apply_gradients(gradients_and_variables: Iterable[tuple[Any, Any]], rate: Any = 1.0) -> Any:
    """Takes one step of the tables' own optimizers, for loops that have no Keras optimizer.

    `rate` multiplies their learning rates. In a `tf.compat.v1` graph, run what this returns.
    """
    pairs = list(gradients_and_variables)
    for _, variable in pairs:
        if not isinstance(variable, TableVariable):
            raise TypeError(f"{variable!r} is not a variable of one of Embertide's layers")
    pairs = [(_checked(*each), each[1]) for each in pairs if each[0] is not None]
    return _step(pairs, rate, 0, lambda _, factor, __: (factor, ""))


def _checked(gradient: Any, variable: TableVariable) -> Any:
    if not isinstance(gradient, tf.IndexedSlices):
        raise TypeError(
            f"the gradient of table {variable.table.name!r} must stay tf.IndexedSlices; change its "
            "values, and keep its indices"
        )
    return gradient


def _step(
    pairs: list[tuple[Any, TableVariable]],
    rate: Any,
    iteration: Any,
    rule: Rule,
    squares_each: bool = False,
) -> Any:
    """With a negative `iteration`, no step is due, and the gradients wait in the store.

    `squares_each` is whether the optimizer squares a repeated id's gradients one by one.
    """
    check_no_xla()
    by_store: dict[Link, list[int]] = defaultdict(list)
    variables = [variable for _, variable in pairs]
    for i, variable in enumerate(variables):
        by_store[variable.stored.link].append(i)
    exact = [i for i, each in enumerate(variables) if squares_each and each.exact_adagrad]

    def in_engine(rate: Any, iteration: Any, *arrays: Any) -> Any:
        for link, places in by_store.items():
            groups = defaultdict(list)
            for i in places if iteration >= 0 else ():
                how = rule(variables[i], float(rate), int(iteration))
                groups[how].append(variables[i].stored.number)
            ids = [_core.Ids(variables[i].stored.number, arrays[2 * i]) for i in places]
            link.core.add_gradients(ids, [arrays[2 * i + 1] for i in places])
            with contextlib.ExitStack() as stack:
                for at, i in enumerate(exact, len(pairs)):
                    if i in places:
                        stack.enter_context(
                            _adagrad.made_up(variables[i], *arrays[2 * at : 2 * at + 2])
                        )
                if groups:
                    link.core.step_groups([(numbers, *how) for how, numbers in groups.items()])
        return np.bool_(iteration >= 0)

    arrays = [each for g, _ in pairs for each in (tf.cast(g.indices, tf.int64), g.values)]
    arrays += [each for i in exact for each in _adagrad.shortfall(pairs[i][0])]
    return tf.numpy_function(in_engine, [tf.cast(rate, tf.float64), iteration, *arrays], tf.bool)


@functools.cache
def watch_optimizers() -> None:
    """Keras has no hook for a step, so this wraps `apply`. Without tables it passes straight on."""
    base = keras.optimizers.Optimizer
    apply, check_finite = base.apply, keras.optimizers.LossScaleOptimizer.check_finite

    @functools.wraps(apply)
    @tf.autograph.experimental.do_not_convert
    def apply_with_tables(self: Any, grads: Any, trainable_variables: Any = None) -> Any:
        given = trainable_variables if trainable_variables is None else list(trainable_variables)
        variables = getattr(self, "_trainable_variables", []) if given is None else given
        if len(variables) != len(grads) or not any(type(v) is TableVariable for v in variables):
            return apply(self, grads, given)
        others, done = _step_tables(self, list(grads), variables)
        # If the tables refuse the step, no other weight changes either.
        with tf.control_dependencies([done]):
            return apply(self, others, given)

    @functools.wraps(check_finite)
    def check_slices(self: Any, grads: Any) -> Any:
        if current() and any(isinstance(each, tf.IndexedSlices) for each in grads):
            raise ValueError("sharded tables cannot be trained with a LossScaleOptimizer")
        return check_finite(
            self, [g.values if isinstance(g, tf.IndexedSlices) else g for g in grads]
        )

    base.apply = apply_with_tables
    keras.optimizers.LossScaleOptimizer.check_finite = check_slices


def _step_tables(optimizer: Any, gradients: list[Any], variables: Any) -> tuple[list[Any], Any]:
    """Returns the gradients that are left for Keras, and the operation."""
    check_no_strategy()
    if optimizer.use_ema:
        _note("use_ema averages the network's weights, but not the rows of tables")
    places = [
        i for i, v in enumerate(variables) if type(v) is TableVariable and gradients[i] is not None
    ]
    if any(variables[i].stored.link.group for i in places):
        if optimizer.clipnorm or optimizer.global_clipnorm:
            raise ValueError("sharded tables can be clipped by value, but not by norm")
        if not all(isinstance(gradients[i], AveragedSlices) for i in places):
            gradients = average_gradients(gradients, variables)
    batches = optimizer.gradient_accumulation_steps or 1
    divisor = batches * (optimizer.loss_scale_factor or 1)
    for i in places:
        gradients[i] = _checked(gradients[i], variables[i])
        if divisor != 1:
            whole = gradients[i]
            gradients[i] = tf.IndexedSlices(
                whole.values / divisor, whole.indices, whole.dense_shape
            )
    if optimizer.clipnorm or optimizer.clipvalue or optimizer.global_clipnorm:
        if divisor != 1:
            raise ValueError("with tables, clipping cannot go with accumulation or a fixed scale")
        gradients = _clipped(optimizer, gradients, places)
    iteration = tf.convert_to_tensor(optimizer.iterations)
    if batches > 1:
        iteration = tf.where(tf.equal((optimizer._iterations + 1) % batches, 0), iteration, -1)  # noqa: SLF001
    pairs = [(gradients[i], variables[i]) for i in places]
    # Keras sums the gradients that it accumulates, and squares that.
    squares_each = type(optimizer) is keras.optimizers.Adagrad and batches == 1
    done = _step(pairs, optimizer.learning_rate, iteration, _rule_of(optimizer), squares_each)
    for i in places:
        gradients[i] = tf.zeros(variables[i].shape)
    return gradients, done


def _rule_of(optimizer: Any) -> Rule:
    @functools.lru_cache(2)
    def in_this_step(lr: float, _: int, decayed: bool) -> tuple[Optimizer, str]:
        settings = translated(optimizer, lr, decayed=decayed)
        return settings, json.dumps(as_json(settings))

    def rule(variable: TableVariable, lr: float, iteration: int) -> tuple[float, str]:
        if variable.input_dim is not None:
            settings, text = in_this_step(lr, iteration, is_decayed(optimizer, variable))
            _follow_state(optimizer, iteration, variable, settings)
            return 1.0, text
        _follow_state(optimizer, iteration, variable, None)
        planned = getattr(optimizer._learning_rate, "warmup_target", None) or 0.0  # noqa: SLF001
        variable.peak_rate = max(variable.peak_rate, lr, planned)
        return lr / variable.peak_rate if variable.peak_rate else 0.0, ""

    return rule


def _follow_state(
    optimizer: Any, iteration: int, variable: TableVariable, settings: Optimizer | None
) -> None:
    """Before each step, keeps a table's state as the optimizer would keep its own.

    `settings` are the optimizer's, or None if the table has its own.
    """
    last, table = variable.last_step, variable.table
    if last is None or last[0]() is not optimizer or iteration < max(last[1], 1):
        if settings is None:
            if last is not None and not iteration and variable.stored.clock():
                restart.note_kept(table)
        else:
            restart.check_kind(table, settings)
            if not iteration and not restart.is_unused(table, settings):
                restart.restart(table, settings, complete=len(table) == variable.input_dim)
            elif iteration and last is not None:
                restart.note_shared(table)
    variable.last_step = weakref.ref(optimizer), iteration


def _clipped(optimizer: Any, gradients: list[Any], places: list[int]) -> list[Any]:
    """As Keras clips slices: before a repeated id's are summed. It cannot take ours for a matrix.

    After a global norm, Keras finds nothing left to do for the other gradients.
    """
    if optimizer.global_clipnorm:
        return list(tf.clip_by_global_norm(gradients, optimizer.global_clipnorm)[0])
    for i in places:
        if optimizer.clipnorm:
            gradients[i] = tf.clip_by_norm(gradients[i], optimizer.clipnorm)
        else:
            gradients[i] = tf.clip_by_value(gradients[i], -optimizer.clipvalue, optimizer.clipvalue)
    return gradients
