"""Writes any source as one Parquet file."""

import os
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import pyarrow as pa
import pyarrow.parquet as pq

from .._base.arguments import PathLike
from .._base.options import Path
from .._base.output import replacing
from .._base.progress import Progress
from .._data.formats.files import check_not_input
from .._data.formats.options import Expected, SkipBadRows, Sources, TextOptions
from .._data.formats.source import Source
from .._data.formats.split import Request, Split, folded, natural_order
from .._data.reading.reader import Skipped, good_batches
from .._data.schema.column_type import ColumnType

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
    first = data.first(Expected())
    splits = data.splits(Expected(tuple(first.types.names)))
    skipped = Skipped() if skip_bad_rows else None

    types: dict[str, ColumnType] = {}
    total = 0
    with Progress("finding the types", sum(each.rows for each in splits), verbose) as progress:
        for split, batch in _batches(splits, skipped, peek=first.once):
            for name, array in _columns(split, batch, types).items():
                types.setdefault(name, ColumnType(name)).add(array, split)
            progress.update(total := total + len(batch))
            if first.once:
                break
    for field in first.types:
        types.setdefault(field.name, ColumnType(field.name)).add(pa.nulls(0, field.type), first)
    names = sorted(types, key=natural_order) if first.unordered else list(types)
    schema = pa.schema((name, types[name].result()) for name in names)

    rows = 0
    with (
        replacing(out) as draft,
        pq.ParquetWriter(draft, schema, write_page_checksum=True) as writer,
        Progress("writing", total, verbose) as progress,
    ):
        for group in _groups(_batches(splits, skipped), types, schema):
            writer.write_table(group)
            progress.update(rows := rows + len(group))
    return {
        "rows": rows,
        "columns": len(names),
        "out": out,
        **(skipped.counts() if skipped else {}),
    }


def _batches(
    splits: Sequence[Split], skipped: Skipped | None, peek: bool = False
) -> Iterator[tuple[Split, pa.RecordBatch]]:
    for number, split in enumerate(splits):
        if len(set(split.types.names)) < len(split.types):
            split.locate(split.columns)  # which names the column that is there twice
        tasks = split.guarded_tasks(Request(None, threaded=True, peek=peek))
        for batch in good_batches(number, split, tasks, skipped):
            yield split, batch


def _columns(
    split: Split, batch: pa.RecordBatch, known: dict[str, ColumnType]
) -> dict[str, pa.Array]:
    """With those of its partitions, and under the names that earlier files gave them."""
    arrays = dict(zip(batch.schema.names, batch.columns, strict=True))
    for name, value in split.partitions.items():
        arrays[name] = pa.repeat(pa.scalar(value, pa.string()), len(batch))
    spelling = {folded(name): name for name in known if name not in arrays}
    for name in [name for name in arrays if name not in known and folded(name) in spelling]:
        arrays[spelling[folded(name)]] = arrays.pop(name)
    return arrays


def _groups(
    batches: Iterator[tuple[Split, pa.RecordBatch]], types: dict[str, ColumnType], schema: pa.Schema
) -> Iterator[pa.Table]:
    held: list[pa.RecordBatch] = []
    size = 0
    for split, batch in batches:
        arrays = _columns(split, batch, types)
        if extra := set(arrays) - set(types):
            raise ValueError(f"{split.name}: only later batches have column {min(extra)!r}")
        columns = [
            types[name].cast(arrays.get(name, pa.nulls(len(batch))), split) for name in schema.names
        ]
        held.append(pa.RecordBatch.from_arrays(columns, schema=schema))
        if (size := size + held[-1].nbytes) >= GROUP_BYTES:
            yield pa.Table.from_batches(held)
            held, size = [], 0
    if held:
        yield pa.Table.from_batches(held)
