"""Averages gradients over the processes of a job."""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from .._dist import group
from ._variable import TableVariable

# By id, since a variable cannot be hashed.
_aligned = weakref.WeakValueDictionary[int, Any]()


class AveragedSlices(tf.IndexedSlices):
    """A table's gradient, scaled so that its sum over the processes is their mean."""


@tf.autograph.experimental.do_not_convert
def average_gradients(
    gradients: Sequence[Any], variables: Sequence[Any], rows: Any = None
) -> list[Any]:
    """The means of the gradients over all processes, for an optimizer to apply.

    With `rows`, this process's part of the batch, the mean is exact for uneven parts too. The first
    call also gives all processes the variables of rank 0. In one process it changes nothing.
    """
    if (job := group.current()) is None:
        return list(gradients)
    _align(job, [each for each in variables if not isinstance(each, TableVariable)])
    pairs = list(enumerate(zip(gradients, variables, strict=True)))
    tables = [i for i, (g, v) in pairs if g is not None and isinstance(v, TableVariable)]
    dense = {i: tf.convert_to_tensor(g) for i, (g, _) in pairs if g is not None and i not in tables}

    def in_job(count: Any, *arrays: Any) -> list[Any]:
        share = job.share_of(None if count < 0 else int(count))
        return [np.float32(share), *job.add_up(arrays, share)]

    count = tf.cast(-1 if rows is None else rows, tf.int64)
    floats = [tf.cast(each, tf.float32) for each in dense.values()]
    results = tf.numpy_function(in_job, [count, *floats], [tf.float32] * (1 + len(floats)))
    share, *sums = tf.nest.flatten(results)
    means = list(gradients)
    for (i, given), total in zip(dense.items(), sums, strict=True):
        means[i] = tf.cast(tf.ensure_shape(total, given.shape), given.dtype)
    for i in tables:
        values = means[i].values * tf.ensure_shape(share, [])
        means[i] = AveragedSlices(values, means[i].indices, means[i].dense_shape)
    return means


def _align(job: group.Group, variables: list[Any]) -> None:
    new = [each for each in variables if id(each) not in _aligned]
    if not new:
        return
    with tf.init_scope():
        values = job.add_up([each.numpy() for each in new], float(job.rank == 0))
        for each, value in zip(new, values, strict=True):
            each.assign(tf.cast(value, each.dtype))
            _aligned[id(each)] = each
