"""The file that `predict`, `recommend` or `similar` writes."""

import contextlib
import os
from collections.abc import Iterator
from typing import Annotated, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from .._base.arguments import PathLike
from .._base.messages import Notes
from .._base.options import Path
from .._base.output import replacing
from .._data.formats.leaves import is_text

Out: TypeAlias = Annotated[PathLike, Path("a .parquet or .csv file", "FILE")]

GROUP_ROWS = 1 << 16
# A spreadsheet runs such text, unless it is a plain number.
FORMULA = r"^[\t\r\n]|^\s*[=+\-@]"
NUMBER = r"^[+-]?[0-9]+(\.[0-9]+)?$"


def is_csv(out: str) -> bool:
    suffix = os.path.splitext(out)[1].lower()
    if suffix not in (".parquet", ".csv"):
        raise ValueError(f"--out must end in .parquet or .csv, not {out!r}")
    return suffix == ".csv"


def write_scores(out: str, schema: pa.Schema, parts: Iterator[pa.Table]) -> int:
    """Returns the number of rows. The file appears whole or not at all."""
    text = _SpreadsheetText() if is_csv(out) else None
    shown = text.table(schema.empty_table()).schema if text else schema
    writer_type = pyarrow.csv.CSVWriter if text else pyarrow.parquet.ParquetWriter
    rows = 0
    with replacing(out) as draft, writer_type(draft, shown) as writer:
        for group in _groups(parts):
            writer.write_table(text.table(group) if text else group)
            rows += len(group)
    return rows


def _groups(parts: Iterator[pa.Table]) -> Iterator[pa.Table]:
    held, rows = [], 0
    for part in parts:
        held.append(part)
        if (rows := rows + len(part)) >= GROUP_ROWS:
            yield pa.concat_tables(held)
            held, rows = [], 0
    if held:
        yield pa.concat_tables(held)


class _SpreadsheetText:
    def __init__(self) -> None:
        self._note = Notes()

    def table(self, table: pa.Table) -> pa.Table:
        names = self._guarded(pa.array(table.column_names)).to_pylist()
        return pa.table(list(map(self._column, table.column_names, table.columns)), names)

    def _column(self, name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
        if pa.types.is_nested(column.type):
            raise ValueError(f"column {name!r} holds lists, which CSV cannot; write .parquet")
        if not is_text(column.type):
            return column
        with contextlib.suppress(pa.ArrowInvalid):
            return self._guarded(column.cast(pa.string()))
        raise ValueError(f"column {name!r} holds bytes that are not UTF-8; write .parquet")

    def _guarded(self, text: pa.Array) -> pa.Array:
        runs = pc.and_not(*(pc.match_substring_regex(text, each) for each in (FORMULA, NUMBER)))
        if not pc.any(runs).as_py():
            return text
        self._note(
            "text that a spreadsheet would run gets a ' before it; .parquet keeps it as it is"
        )
        return pc.if_else(runs, pc.binary_join_element_wise("'", text, ""), text)
