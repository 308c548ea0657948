"""Keyset files: a pass's distinct keys, with their slots' offsets, as a bare array."""

import glob
import itertools
import os
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from .._base.arguments import PathLike
from .._base.output import replacing
from .._data.formats.split import naming
from ._settings import note

CHUNK_KEYS = 1 << 18


def keyset_chunks(path: PathLike, wide: bool, vocabulary: int) -> Iterator[NDArray[np.int64]]:
    kind = np.dtype("<i8" if wide else "<u4")
    if (size := os.path.getsize(path)) == 0 or size % kind.itemsize:
        raise ValueError(
            f"{path} has {size:,} bytes, but a keyset has keys of {kind.itemsize} each"
        )
    with open(path, "rb") as file:
        first = np.fromfile(file, kind, CHUNK_KEYS)
        within = [(k >= 0).all() and (k < vocabulary).all() for k in (first, first.byteswap())]
        if within == [False, True]:
            note(f"{path} is big-endian, as HugeCTR 3.7's script wrote it, and is read so")
            kind = kind.newbyteorder()
        file.seek(0)
        while len(keys := np.fromfile(file, kind, CHUNK_KEYS)):
            yield keys.astype(np.int64)


def read_keyset(
    path: PathLike, i64_input_key: bool = True, slot_size_array: Sequence[int] = ()
) -> NDArray[np.int64]:
    """With the slot sizes, it also recognises a file of the other byte order."""
    return np.concatenate([*keyset_chunks(path, i64_input_key, sum(slot_size_array))])


def generate_keyset(
    src_dir_path: PathLike,
    keyset_path: PathLike,
    slot_size_array: Sequence[int] = (),
    cat_features_pos: Sequence[int] = range(14, 40),
    int32_keyset: bool = False,
) -> int:
    """Writes the keys of a folder's Parquet files, slot after slot, and returns their number."""
    files = sorted(glob.glob(os.path.join(glob.escape(os.fspath(src_dir_path)), "*.parquet")))
    if not files:
        raise FileNotFoundError(f"there is no .parquet file in {src_dir_path}")
    if slot_size_array and len(slot_size_array) != len(cat_features_pos):
        raise ValueError(
            f"there are {len(slot_size_array)} slot sizes for {len(cat_features_pos)} columns"
        )
    offsets = itertools.accumulate(slot_size_array or [0] * len(cat_features_pos), initial=0)
    count, highest = 0, -(2**63) - 1
    with replacing(os.fspath(keyset_path)) as draft, open(draft, "wb") as file:
        for place, offset in zip(cat_features_pos, offsets, strict=False):
            keys = _distinct_ids(files, place) + offset
            # Slots overlap only without offsets, or where ids pass their slot's size.
            if len(keys) and keys[0] <= highest:
                file.flush()
                seen = np.fromfile(draft, "<u4" if int32_keyset else "<i8")
                keys = np.setdiff1d(keys, seen)
            if int32_keyset and len(keys) and not 0 <= keys[0] <= keys[-1] < 2**32:
                raise ValueError(f"column {place} has keys that do not fit 32 bits")
            file.write(keys.astype("<u4" if int32_keyset else "<i8").tobytes())
            count, highest = count + len(keys), max([highest, *keys[-1:].tolist()])
    return count


def _distinct_ids(files: Sequence[str], place: int) -> NDArray[np.int64]:
    found = np.empty(0, np.int64)
    for path in files:
        with naming(path):
            parquet = pq.ParquetFile(path)
            if not 0 <= place < len(names := parquet.schema_arrow.names):
                raise ValueError(f"{path} has {len(names)} columns, so none at position {place}")
            for batch in parquet.iter_batches(1 << 20, columns=[names[place]]):
                ids = batch[0].flatten() if hasattr(batch[0], "flatten") else batch[0]
                if not pa.types.is_integer(ids.type):
                    raise ValueError(f"{path}: column {place} holds {ids.type}, not integer ids")
                found = np.union1d(found, ids.unique().drop_null().to_numpy().astype(np.int64))
    return found
