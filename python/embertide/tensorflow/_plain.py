"""From tables back to ordinary variables."""

from collections.abc import Iterable
from typing import Any

import keras
import numpy as np
from numpy.typing import NDArray

from .._adaptors import contents
from ._copying import Copying
from ._layers import has_tables, make_plain
from ._plain_rows import PlainRows, Texts
from ._swapped import SwappedEmbedding
from ._variable import TableVariable


def to_plain(
    model: Any, *, texts: Iterable[str | bytes] | None = None
) -> tuple[Any, dict[str, NDArray[np.int64]]]:
    """A copy of the model that has no table, and for each table the id of each row.

    It can be exported as a SavedModel that needs no Embertide. A swapped layer becomes what it was.
    Any other takes the same ids as before, and gives zeros for unknown ones. A table keeps only
    hashes of text, so for one that is given text, `texts` must list all that it was trained on.
    """
    if not isinstance(model, keras.Layer):
        raise TypeError(f"to_plain takes a Keras model or layer, not {type(model).__name__}")
    if isinstance(texts, str | bytes):
        raise TypeError("texts must be a list of texts, not one")
    layers = [each for each in model._flatten_layers() if has_tables(each)]  # noqa: SLF001
    paddings = {each.padding_id for each in layers if each.padding_id is not None}
    copying = _WithoutTables(None if texts is None else Texts([*texts]), paddings)
    return copying(model), copying.ids


class _WithoutTables(Copying):
    def __init__(self, texts: Texts | None, paddings: set[int]) -> None:
        super().__init__()
        self._texts, self._paddings = texts, paddings
        self.ids: dict[str, NDArray[np.int64]] = {}

    def variable(self, old: Any) -> Any:
        if not isinstance(old, TableVariable):
            return super().variable(old)
        keys = self.ids[old.table.name] = contents.sorted_keys(old.table)
        made = PlainRows.of(old.table, keys, self._texts, self._paddings)
        made.trainable = old.trainable
        return made

    def layer(self, old: Any) -> Any:
        if not has_tables(old):
            return super().layer(old)
        if isinstance(old, SwappedEmbedding) and len(old.table) == old.input_dim:
            return self._restored(old)
        make_plain(new := super().layer(old))
        return new

    def _restored(self, old: SwappedEmbedding) -> Any:
        table = old.table
        contents.check_room(table, 2 * len(table), table.dim)
        self.ids[table.name] = np.arange(len(table))
        names = ("embeddings_initializer", "mask_zero", "activity_regularizer", "trainable", "name")
        settings = {name: getattr(old, name) for name in names}
        new = keras.layers.Embedding(len(table), table.dim, dtype=old.dtype_policy, **settings)
        new.build(None)
        new.embeddings.assign(table.lookup(self.ids[table.name], train=False))
        return new
