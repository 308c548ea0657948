"""What the scripts share: data in HugeCTR's formats, with labels that can be learned."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import embertide.hugectr as hugectr

ROWS = {"train": 6400, "test": 1280}


@dataclass
class Rows:
    labels: np.ndarray  # (rows, labels)
    dense: np.ndarray  # (rows, values): whole numbers from 1 to 5
    ids: list[np.ndarray]  # for each slot (rows, keys), from 0


def draw(
    sizes: Sequence[int], dense: int, labels: int = 1, keys: Sequence[int] = ()
) -> dict[str, Rows]:
    """Each id has a hidden effect on each label. The last slot's is the largest."""
    rng = np.random.default_rng(0)
    effects = [rng.standard_normal((size, labels)) for size in sizes]
    effects[-1] *= 3
    sets = {}
    for name, rows in ROWS.items():
        counts = keys or [1] * len(sizes)
        ids = [rng.integers(0, size, (rows, n)) for size, n in zip(sizes, counts, strict=True)]
        logits = sum(effect[each].mean(1) for effect, each in zip(effects, ids, strict=True))
        clicks = rng.logistic(size=logits.shape) < logits - logits.mean(0)
        sets[name] = Rows(clicks, rng.integers(1, 6, (rows, dense)), ids)
    return sets


def write_list(path: Path) -> str:
    (listed := path.parent / "file_list.txt").write_text(f"1\n{path}\n")
    return str(listed)


def write_parquet(folder: str, rows: Rows) -> str:
    (path := Path(folder, "0.parquet")).parent.mkdir(exist_ok=True)
    groups = {
        "labels": [*rows.labels.T.astype(np.float32)],
        "conts": [*rows.dense.T.astype(np.float32)],
        "cats": [each[:, 0] for each in rows.ids],
    }
    columns, metadata = {}, {group: [] for group in groups}
    for group, arrays in groups.items():
        for each in arrays:
            metadata[group].append({"col_name": f"c{len(columns)}", "index": len(columns)})
            columns[f"c{len(columns)}"] = each
    pq.write_table(pa.table(columns), path)
    stats = [{"file_name": path.name, "num_rows": len(rows.labels)}]
    (path.parent / "_metadata.json").write_text(json.dumps(metadata | {"file_stats": stats}))
    return write_list(path)


def packed(*columns: np.ndarray) -> np.ndarray:
    return np.hstack([each.view(np.uint8) for each in columns])


def write_norm(folder: str, rows: Rows, sizes: Sequence[int], checksums: bool) -> str:
    """Its keys include their slots' offsets."""
    (path := Path(folder, "0.data")).parent.mkdir(exist_ok=True)
    count, columns = len(rows.labels), [np.hstack([rows.labels, rows.dense / 5]).astype("<f4")]
    for ids, offset in zip(rows.ids, np.cumsum([0, *sizes]), strict=False):
        columns += [np.full((count, 1), ids.shape[1], "<i4"), (ids + offset).astype("<u4")]
    shape = rows.labels.shape[1], rows.dense.shape[1], len(sizes)
    parts = [packed(np.array([[checksums, count, *shape, 0, 0, 0]], "<i8")), packed(*columns)]
    with open(path, "wb") as file:
        for part in parts:
            length = np.full((len(part), 1), part.shape[1], "<i4")
            framed = packed(length, part, part.sum(1, np.uint8, keepdims=True))
            file.write((framed if checksums else part).tobytes())
    return write_list(path)


def write_raw(path: str, rows: Rows, float_dense: bool = False, wide_keys: bool = False) -> str:
    dense = (rows.dense / 5).astype("<f4") if float_dense else rows.dense.astype("<i4")
    ids = np.hstack(rows.ids).astype("<i8" if wide_keys else "<i4")
    packed(rows.labels.astype("<i4"), dense, ids).tofile(path)
    return path


def layer(kind: str, bottoms: str, tops: str, **settings: object) -> hugectr.DenseLayer:
    """A `DenseLayer`, with each list of names as one text."""
    return hugectr.DenseLayer(hugectr.Layer_t[kind], bottoms.split(), tops.split(), **settings)
