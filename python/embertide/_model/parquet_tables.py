"""Writes an export's tables as Parquet, in the form that `TableOptions(pretrained=)` reads."""

import itertools
import os
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow as pa

from .. import _core
from .._base.output import replacing

GROUP_VALUES = 4 << 20


def write_tables(export: str, tables: list[dict[str, Any]], out: str) -> dict[str, Any]:
    import pyarrow.parquet as pq

    if os.path.exists(out) and not os.path.isdir(out):
        raise ValueError(f"cannot write tables to {out}: it is a file, not a folder")
    rows, files, total = _core.ExportedRows(export), {}, 0
    for place, table in enumerate(tables):
        name, dim = table["name"], table["dim"]
        files[name] = os.path.join(out, f"{quote(name, safe='')}.parquet")
        schema = pa.schema([("key", pa.int64()), ("vector", pa.list_(pa.float32(), dim))])
        rows.start(place)
        with (
            replacing(files[name]) as draft,
            pq.ParquetWriter(draft, schema, use_dictionary=False) as writer,
        ):
            while len((part := rows.next(GROUP_VALUES // dim))[0]):
                vectors = pa.FixedSizeListArray.from_arrays(part[1].reshape(-1), dim)
                writer.write_table(pa.table([part[0].view(np.int64), vectors], schema=schema))
                total += len(vectors)
    return {"kind": "parquet", "path": out, "keys": total, "files": files}


def write_parts(path: str, parts: Iterator[pa.Table]) -> None:
    import pyarrow.parquet as pq

    first = next(parts)
    with replacing(path) as draft, pq.ParquetWriter(draft, first.schema) as writer:
        for part in itertools.chain([first], parts):
            writer.write_table(part)
