"""A `Dataset` as a `tf.data.Dataset`."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from .._adaptors.epochs import Epochs
from .._base.face import inner
from .._data.reading.batch import Batch
from .._data.reading.dataset import Dataset
from .._data.schema.schema import Schema
from .._tables.keys import keys
from ._variable import TableVariable


def as_dataset(
    data: Dataset,
    *,
    schema: Schema | None = None,
    fill: int | None = None,
    prefetch: Mapping[str, Any] | None = None,
) -> Any:
    """Batches as `fit` takes them: the features by name, then the labels, then any weights.

    Each iteration is the next epoch. A sparse feature is ragged, and its ids' weights are
    `name.weights`. With `fill`, a sparse feature that is not a list becomes a vector, with that id
    where a row has none.
    `prefetch` maps features to their layers, whose tables are then told which ids come next.
    """
    readers = {
        name: [each.table for each in layer.weights if isinstance(each, TableVariable)]
        for name, layer in (prefetch or {}).items()
    }
    if isinstance(data, Dataset) and inner(data).group and (readers or inner(data).streams > 1):
        raise ValueError(
            "in a job, prefetch and streams need the processes to talk, which tf.data's threads "
            "cannot do in turn with the training step"
        )
    epochs = Epochs(data, schema, readers)
    schema, layout = schema or data.schema, epochs.layout
    sparse = inner(schema).sparse
    singles = {each["name"] for each in sparse if fill is not None and not each.get("is_list")}
    singles -= layout.weighted
    lists = [name for name in schema.sparse if name not in singles]

    def vector(dtype: Any) -> Any:
        return tf.TensorSpec([None], dtype)

    signature = {
        "dense": tf.TensorSpec([None, max([0, *(at.stop for at in layout.dense.values())])]),
        "labels": tf.TensorSpec([None, len(schema.labels)]),
        "weights": (vector(tf.float32),) * layout.has_weights,
        "keys": {name: vector(tf.int64) for name in schema.sparse},
        "offsets": {name: vector(tf.int32) for name in lists},
        "key_weights": {name: vector(tf.float32) for name in layout.weighted},
    }

    def arrays() -> Iterator[dict[str, Any]]:
        for batch in epochs:
            yield {
                "dense": batch.dense,
                "labels": batch.labels,
                "weights": (batch.weights,) * layout.has_weights,
                "keys": {name: batch.keys(name) for name in lists}
                | {name: _one_each(batch, name, fill) for name in singles},
                "offsets": {name: batch.offsets(name) for name in lists},
                "key_weights": {name: batch.key_weights(name) for name in layout.weighted},
            }

    @tf.autograph.experimental.do_not_convert
    def arranged(parts: dict[str, Any]) -> Any:
        features = parts["keys"] | {n: parts["dense"][:, at] for n, at in layout.dense.items()}
        for name in lists:
            splits = tf.cast(parts["offsets"][name], tf.int64)
            features[name] = tf.RaggedTensor.from_row_splits(features[name], splits, validate=False)
        for name, weights in parts["key_weights"].items():
            features[f"{name}.weights"] = features[name].with_values(weights)
        return (features, parts["labels"], *parts["weights"]) if schema.labels else features

    batches = tf.data.Dataset.from_generator(arrays, output_signature=signature)
    return batches.map(arranged).prefetch(1)


def _one_each(batch: Batch, name: str, fill: Any) -> Any:
    sizes = np.diff(batch.offsets(name))
    if sizes.max(initial=0) > 1:
        raise ValueError(f"a row has several ids of {name!r}, so it cannot be a vector; drop fill")
    ids = np.full(len(sizes), keys(fill))
    ids[sizes == 1] = batch.keys(name)
    return ids
