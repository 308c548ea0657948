"""One packed lookup as a differentiable operation, and the pooling of its rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from .. import _core
from .._base.aligned import aligned_empty
from .._base.messages import Notes
from .._tables.keys import keys
from ._limits import check_no_strategy, check_no_xla
from ._variable import TableVariable

# From here on, neighbouring integers become the same float.
EXACT_BELOW = {"bfloat16": 2**8, "float16": 2**11, "float32": 2**24}

_note = Notes()


def _unrounded_keys(ids: Any) -> Any:
    if (limit := EXACT_BELOW.get(ids.dtype.name)) is not None:
        kind, ids = ids.dtype.name, ids.astype(np.float32, copy=False)
        if (largest := np.abs(ids).max(initial=0)) >= limit:
            raise ValueError(
                f"id {largest:.0f} came as a {kind}, which rounds ids from {limit:,} on; pass "
                "integers, and start the model with keras.Input(shape, dtype='int64')"
            )
    elif ids.dtype == np.float64:
        large = ids[np.abs(ids) >= EXACT_BELOW["float32"]]
        if len(large) and (large == large.astype(np.float32)).all():
            _note("ids seem to have been rounded to float32, as fit rounds floats; pass integers")
    return keys(ids)


def flat_keys(ids: Any) -> Any:
    ids = tf.reshape(ids, [-1])
    if ids.dtype.is_integer:
        return tf.cast(ids, tf.int64)
    found = tf.numpy_function(_unrounded_keys, [ids], tf.int64, stateful=False)
    return tf.ensure_shape(found, ids.shape)


def _access(variable: TableVariable, training: bool | None) -> _core.Access:
    if not variable.trainable or training is False:
        return _core.Access.read
    if training:
        return _core.Access.train
    if variable.stored.settings["min_count"] > 1:
        raise ValueError(
            f"table {variable.table.name!r} counts the ids that it is trained on, so call its "
            "layer with training=True or training=False"
        )
    # This may be training or not. The step makes the rows that this shows, if it comes.
    return _core.Access.preview


def look_up(
    variables: Sequence[TableVariable],
    fields: Sequence[Any],
    training: bool | None,
    padding: int | None,
    bound: int | None,
) -> list[Any]:
    """A matrix of rows for each field of flat keys."""
    check_no_strategy()
    check_no_xla()
    tables = [each.stored for each in variables]
    accesses = [_access(each, training) for each in variables]

    def in_engine(*arrays: Any) -> list[Any]:
        rows = [aligned_empty((len(ids), t.dim)) for ids, t in zip(arrays, tables, strict=True)]
        for access in dict.fromkeys(accesses):
            chosen = [i for i, each in enumerate(accesses) if each == access]
            ids = [
                _core.Ids(tables[i].number, np.asarray(arrays[i]), padding=padding, bound=bound)
                for i in chosen
            ]
            tables[0].link.core.lookup(ids, access, [rows[i] for i in chosen])
        return rows

    @tf.custom_gradient
    def differentiable(*anchors: Any) -> tuple[list[Any], Any]:
        found = tf.nest.flatten(tf.numpy_function(in_engine, fields, [tf.float32] * len(fields)))
        for rows, ids, table in zip(found, fields, tables, strict=True):
            rows.set_shape([ids.shape[0], table.dim])

        def backward(*gradients: Any) -> list[Any]:
            each_field = zip(gradients, fields, anchors, strict=True)
            return [_slices(*each, padding) for each in each_field]

        return found, backward

    return list(differentiable(*(tf.convert_to_tensor(each.value) for each in variables)))


def _slices(gradient: Any, ids: Any, anchor: Any, padding: int | None) -> Any:
    if gradient is None:
        return None
    values = tf.convert_to_tensor(gradient)
    if padding is not None:
        values, ids = (tf.boolean_mask(each, tf.not_equal(ids, padding)) for each in (values, ids))
    return tf.IndexedSlices(values, ids, tf.shape(anchor, tf.int64))


def as_lists(values: Any) -> Any:
    """A sparse matrix's rows become lists of the values that it stores."""
    if not isinstance(values, tf.SparseTensor):
        return values if isinstance(values, tf.RaggedTensor) else tf.convert_to_tensor(values)
    if values.shape.rank != 2:
        raise ValueError(f"sparse ids must have two dimensions, not shape {values.shape}")
    ordered = tf.sparse.reorder(values)
    rows = ordered.indices[:, 0]
    return tf.RaggedTensor.from_value_rowids(ordered.values, rows, values.dense_shape[0])


def values_of(lists: Any) -> Any:
    return lists.flat_values if isinstance(lists, tf.RaggedTensor) else lists


def shaped_like(ids: Any, rows: Any) -> Any:
    values = values_of(ids)
    rows = tf.reshape(rows, tf.concat([tf.shape(values), rows.shape[1:]], 0))
    rows.set_shape(values.shape.concatenate(rows.shape[-1:]))
    return ids.with_flat_values(rows) if isinstance(ids, tf.RaggedTensor) else rows


def pool_rows(ids: Any, rows: Any, weights: Any, how: str) -> Any:
    """Over the second dimension of the ids, as the engine pools. `weights` are flat, or None."""
    if ids.shape.rank == 1:
        lists = tf.RaggedTensor.from_uniform_row_length(ids, 1)
    elif ids.shape.rank == 2:
        lists = ids if isinstance(ids, tf.RaggedTensor) else tf.RaggedTensor.from_tensor(ids)
    else:
        raise ValueError(f"ids to pool have one or two dimensions, not shape {ids.shape}")
    bags, count = lists.value_rowids(), lists.nrows()
    total = tf.math.unsorted_segment_sum(
        rows if weights is None else rows * weights[:, None], bags, count
    )
    if how == "sum":
        return total
    if weights is None:
        size = tf.cast(lists.row_lengths(), tf.float32)
    else:
        size = tf.math.unsorted_segment_sum(weights if how == "mean" else weights**2, bags, count)
    divisor = tf.where(tf.equal(size, 0), 1.0, size)
    divisor = divisor if how == "mean" else tf.sqrt(divisor)
    return tf.where(tf.equal(size, 0)[:, None], 0.0, total / divisor[:, None])
