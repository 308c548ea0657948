"""Keras's Adagrad sums the squares of an id's gradients, where a table squares their sum."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from ._variable import TableVariable


def shortfall(gradient: Any) -> tuple[Any, Any]:
    """The ids that repeat, and by how much the table's squares would fall short of Keras's."""
    keys, places, counts = tf.unique_with_counts(tf.cast(gradient.indices, tf.int64))
    sums, squares = (
        tf.math.unsorted_segment_sum(each, places, tf.size(keys))
        for each in (gradient.values, tf.square(gradient.values))
    )
    repeated = tf.where(counts > 1)[:, 0]
    return tf.gather(keys, repeated), tf.gather(squares - tf.square(sums), repeated)


@contextlib.contextmanager
def made_up(variable: TableVariable, keys: NDArray[Any], amounts: NDArray[Any]) -> Iterator[None]:
    """Around a step. It adds the shortfall first, and takes that back if the step is refused."""
    stored = variable.stored
    if not np.isfinite(amounts).all():  # the step will refuse these gradients
        keys, amounts = keys[:0], amounts[:0]
    before = _whole_rows(variable, keys)
    after = np.hstack([before[:, : stored.dim], before[:, stored.dim :] + amounts])
    stored.assign(keys.view(np.uint64), after)
    try:
        yield
    except BaseException:
        stored.assign(keys.view(np.uint64), before)
        raise


def _whole_rows(variable: TableVariable, keys: NDArray[Any]) -> NDArray[np.float32]:
    if len(variable.table) != variable.input_dim:
        variable.table.lookup(keys)  # which makes the rows that were only shown
    return variable.stored.present(keys.astype(np.uint64), variable.stored.width)[1]
