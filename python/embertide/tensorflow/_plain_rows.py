"""A table's rows as ordinary variables, which TensorFlow's own operations look up."""

import itertools
from collections.abc import Collection, Sequence
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from .._adaptors import contents
from .._base.messages import note_once
from .._tables.keys import keys as keys_of
from .._tables.table import Table

LAST = 2**63 - 1  # it ends each sorted list, so that a search always finds a place


def _fingerprints(texts: Any) -> Any:
    """TensorFlow lacks the hash that makes our keys, so texts are found by one of its own."""
    return tf.strings.to_hash_bucket_fast(texts, LAST)


def _places(listed: Any, wanted: Any) -> Any:
    """The last place stands for all that are not listed."""
    listed = tf.convert_to_tensor(listed)
    places = tf.searchsorted(listed, wanted)
    return tf.where(tf.gather(listed, places) == wanted, places, listed.shape[0] - 1)


class Texts:
    """The texts that may come as ids, in order of fingerprint."""

    def __init__(self, texts: Sequence[str | bytes]) -> None:
        prints = _fingerprints(tf.constant(texts, tf.string)).numpy()
        self.prints, firsts = np.unique(prints, return_index=True)
        self.keys = keys_of(texts)[firsts]


class PlainRows(keras.layers.Layer):
    """An id that it lacks gives zeros. `texts` is None if it takes only numbers."""

    def __init__(self, table: str, count: int, dim: int, texts: int | None) -> None:
        super().__init__(dtype="float32")
        self.settings = {"table": table, "count": count, "dim": dim, "texts": texts}
        self.dim = dim
        self.rows = self.add_weight((count + 1, dim), "zeros", autocast=False, name="rows")
        for name, size in {"keys": count, "prints": texts, "text_keys": texts}.items():
            if size is not None:
                made = self.add_weight((size + 1,), "zeros", "int64", trainable=False, name=name)
                setattr(self, name, made)
        self.built = True

    @classmethod
    def of(
        cls, table: Table, keys: NDArray[np.int64], texts: Texts | None, paddings: Collection[int]
    ) -> Self:
        """`keys` are its rows', in order. `paddings` are those of the layers that will read it."""
        contents.check_room(table, 2 * len(keys), table.dim)
        meant = np.append(keys, np.array([*paddings], np.int64))
        kept = np.isin(texts.keys, meant) if texts else np.empty(0, np.bool_)
        made = cls(table.name, len(keys), table.dim, int(kept.sum()) if texts else None)
        made.rows.assign(np.pad(table.lookup(keys, train=False), [(0, 1), (0, 0)]))
        made.keys.assign(np.append(keys, LAST))
        if texts:
            unknown = next(each for each in itertools.count(-LAST) if each not in meant)
            made.prints.assign(np.append(texts.prints[kept], LAST))
            made.text_keys.assign(np.append(texts.keys[kept], unknown))
        return made

    def keys_of(self, ids: Any) -> Any:
        ids = tf.reshape(ids, [-1])
        if ids.dtype != tf.string:
            return tf.cast(ids, tf.int64)
        table, count, texts = (self.settings[name] for name in ("table", "count", "texts"))
        if texts is None:
            raise TypeError(
                f"table {table!r} is given text, of which it kept only hashes; give to_plain all "
                "the texts that it was trained on, as texts="
            )
        with tf.init_scope():
            lost = np.isin(self.keys.numpy()[:-1], self.text_keys.numpy(), invert=True).sum()
        if lost:
            note_once(self, f"texts= lacks the ids of {lost:,} of the {count:,} rows of {table!r}")
        return tf.gather(self.text_keys, _places(self.prints, _fingerprints(ids)))

    def rows_of(self, keys: Any, padding: int | None) -> Any:
        places = _places(self.keys, keys)
        known = places < self.settings["count"]
        if padding is not None:
            known &= keys != padding
        return tf.where(known[:, None], tf.gather(self.rows, places), 0.0)
