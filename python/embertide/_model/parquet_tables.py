"""Writes an export's tables as Parquet, in the form that `TableOptions(pretrained=)` reads."""

import itertools
import os
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow as pa

from .. import _core
from .._base.messages import note
from .._base.output import replacing
from .spelling import Speller

GROUP_VALUES = 4 << 20


def write_tables(
    export: str, tables: list[dict[str, Any]], out: str, speller: Speller | None
) -> dict[str, Any]:
    import pyarrow.parquet as pq

    if os.path.exists(out) and not os.path.isdir(out):
        raise ValueError(f"cannot write tables to {out}: it is a file, not a folder")
    rows, files, total, unspelled = _core.ExportedRows(export), {}, 0, 0
    for place, table in enumerate(tables):
        name, dim = table["name"], table["dim"]
        files[name] = os.path.join(out, f"{quote(name, safe='')}.parquet")
        schema = pa.schema([("key", pa.int64()), ("vector", pa.list_(pa.float32(), dim))])
        rows.start(place)
        own = speller if speller and speller.start(name) else None
        schema = schema.insert(1, pa.field("id", pa.string())) if own else schema
        # Narrow rows come with many texts.
        group = GROUP_VALUES // (dim + 64 * bool(own))
        with (
            replacing(files[name]) as draft,
            pq.ParquetWriter(draft, schema, use_dictionary=False) as writer,
        ):
            while len((part := rows.next(max(group, 1)))[0]):
                vectors = pa.FixedSizeListArray.from_arrays(part[1].reshape(-1), dim)
                ids = [own.ids(part[0]).cast(pa.string())] if own else []
                writer.write_table(pa.table([part[0].view(np.int64), *ids, vectors], schema=schema))
                unspelled += sum(each.null_count for each in ids)
                total += len(vectors)
    if unspelled:
        note(
            "%s keys were never read while the model kept spellings, so their id is null",
            f"{unspelled:,}",
        )
    return {"kind": "parquet", "path": out, "keys": total, "files": files}


def write_parts(path: str, parts: Iterator[pa.Table]) -> None:
    import pyarrow.parquet as pq

    first = next(parts)
    with replacing(path) as draft, pq.ParquetWriter(draft, first.schema) as writer:
        for part in itertools.chain([first], parts):
            writer.write_table(part)
