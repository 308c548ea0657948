"""Writes any source as one Parquet file."""

import os
from typing import Annotated, Any

import pyarrow as pa
import pyarrow.parquet as pq

from .._base.arguments import PathLike
from .._base.options import Path
from .._base.output import replacing
from .._base.progress import Progress
from .._base.results import Result
from .._data.formats.bad_rows import Skipped
from .._data.formats.files import check_not_input
from .._data.formats.options import SkipBadRows, Sources, TextOptions
from .._data.formats.source import Source
from .._data.schema.typed_rows import TypedRows, grouped

GROUP_BYTES = 64 << 20


def convert(
    source: Sources,
    out: Annotated[PathLike, Path("the Parquet file to write", "FILE")],
    *,
    skip_bad_rows: SkipBadRows = False,
    separator: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    quotes: bool | None = None,
    filesystem: object = None,
    verbose: bool = False,
) -> dict[str, Any]:
    """Writes all that a `Dataset` can read to one Parquet file, which trains to the same model.

    It reads the source twice, first to find the type that holds each column's values. A stream that
    can be read only once keeps the types of its first batch. Returns `rows`, `columns` and `out`.
    """
    out = os.fspath(out)
    text = TextOptions(separator, header, decimal, encoding, quotes)
    data = Source(source, text, filesystem, skip_bad_rows)
    check_not_input(out, data.files)
    skipped = Skipped() if skip_bad_rows else None
    typed = TypedRows(data, skipped)
    with Progress(
        "finding the types", sum(each.rows for each in typed.splits), verbose
    ) as progress:
        schema = typed.find_types(progress.update)

    rows = 0
    with (
        replacing(out) as draft,
        pq.ParquetWriter(draft, schema, write_page_checksum=True) as writer,
        Progress("writing", typed.rows, verbose) as progress,
    ):
        for group in map(pa.Table.from_batches, grouped(typed.batches(), GROUP_BYTES)):
            writer.write_table(group)
            progress.update(rows := rows + len(group))
    return Result(rows=rows, columns=len(schema), out=out, **(skipped.counts() if skipped else {}))
