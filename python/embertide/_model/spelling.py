"""Gives the keys of exported tables the ids that they stand for, as the data spelled them."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .. import _core
from .._graph.parts import fields_of


def keeps_spelling(saved: dict[str, Any]) -> bool:
    """Of a manifest."""
    return any("spellings" in shard for shard in saved.get("store", {}).get("shards", ()))


class Speller:
    def __init__(self, folder: str, definition: dict[str, Any]) -> None:
        self._saved, self._definition = _core.SavedSpellings(folder), definition
        self._are_numbers = False

    def start(self, table: str) -> bool:
        """Returns whether the table's keys stand for ids, as those of buckets or crosses do not."""
        reading = {feature for feature, own in fields_of(self._definition) if own == table}
        features = [
            each
            for each in self._definition["schema"]["sparse"]
            if each["name"] in reading and each["type"] == "ids" and not each.get("hash_size")
        ]
        # The engine keeps no spelling where a whole number is its own key.
        self._are_numbers = any(f.get("by_value") and not f.get("offset") for f in features)
        self._saved.start([each["name"] for each in features])
        return bool(features)

    def ids(self, keys: NDArray[np.uint64]) -> pa.Array:
        """Of the table's next keys. It is null where the spelling is not known."""
        import pyarrow.compute as pc

        found, offsets, letters = self._saved.next(keys)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(letters)]
        texts = _as_text(pa.Array.from_buffers(pa.large_binary(), len(keys), buffers))
        others = pa.array(keys.view(np.int64)) if self._are_numbers else pa.nulls(len(keys))
        return pc.if_else(found, texts, others.cast(pa.large_string()))


def _as_text(spelled: pa.Array) -> pa.Array:
    try:
        return spelled.cast(pa.large_string())
    except pa.ArrowInvalid:
        texts = [each.decode(errors="backslashreplace") for each in spelled.to_pylist()]
        return pa.array(texts, pa.large_string())
