"""Excel's workbooks, through calamine. A sheet is read as the CSV file that has its values."""

import csv
import dataclasses
import datetime
import io
import re
import zipfile
from typing import Any

import pyarrow as pa

from ..._base.extras import optional
from ..._base.messages import listed
from .delimited import DelimitedSplit
from .files import File
from .options import Expected, TextOptions
from .split import DamagedFile, Split, naming
from .text_file import TextFile

MOST_BYTES = 1 << 30
MOST_CELLS = 50_000_000


def sheet_split(file: File, expected: Expected, options: TextOptions) -> Split | None:
    """None for a workbook with no values."""
    mark = options.decimal or "."
    text = _as_csv(file, mark)
    if not text:
        return None
    sheet = _SheetFile(**vars(file), text=pa.compress(text, "lz4"))
    sheet.size = len(text)
    lines = TextFile(sheet, "utf-8")
    split = DelimitedSplit(lines, expected, TextOptions(",", options.header, mark, quotes=True))
    lines.head = b""
    return split


@dataclasses.dataclass(kw_only=True)
class _SheetFile(File):
    text: pa.Buffer  # compressed

    def open(self) -> pa.NativeFile:
        return pa.BufferReader(pa.decompress(self.text, self.size, "lz4"))


def _as_csv(file: File, mark: str) -> bytes:
    calamine = optional("python_calamine", "excel", f"{file.name} is a spreadsheet, which")
    with naming(file.name, calamine.CalamineError, zipfile.BadZipFile), file.open() as raw:
        stored = io.BytesIO(raw.read())
        if stored.getvalue().startswith(b"PK"):
            _check_size(file.name, zipfile.ZipFile(stored))
        stored.seek(0)
        book = calamine.CalamineWorkbook.from_filelike(stored)
        sheets = [
            book.get_sheet_by_name(each.name)
            for each in book.sheets_metadata
            if each.visible == calamine.SheetVisibleEnum.Visible
            and each.typ == calamine.SheetTypeEnum.WorkSheet
        ]
        sheets = sorted((each for each in sheets if each.height), key=lambda each: -each.height)
        if not sheets:
            return b""
        sheet, others = sheets[0], [each.name for each in sheets[1:]]
        if others:
            file.note(
                f"{file.name}: its longest sheet, {sheet.name!r}, is read, and not {listed(others)}"
            )
        text = io.StringIO()
        csv.writer(text).writerows([_cell(each, mark) for each in row] for row in sheet.to_python())
    return text.getvalue().encode()


def _check_size(name: str, archive: zipfile.ZipFile) -> None:
    """calamine allocates the rectangle around a sheet's cells, and ends the process if it fails."""
    if sum(each.file_size for each in archive.infolist()) > MOST_BYTES:
        raise DamagedFile(name, "unpacked, it is beyond the limit of 1 GiB; save it as CSV")
    for member in filter(re.compile(r"xl/worksheets/[^/]+").fullmatch, archive.namelist()):
        # Cells that have only a style close at once, and do not count.
        cells = re.findall(rb' r="([A-Z]+)(\d{1,9})"[^>/]*>', archive.read(member))
        last_row = max((int(row) for _, row in cells), default=0)
        letters = max({each for each, _ in cells}, key=lambda each: (len(each), each), default=b"")
        last_column = sum((letter - 64) * 26**i for i, letter in enumerate(letters[::-1]))
        if last_row * last_column > MOST_CELLS:
            raise DamagedFile(
                name,
                f"a sheet spans {last_row:,} rows and {last_column:,} columns, beyond the limit of "
                f"{MOST_CELLS:,} cells",
            )


def _cell(value: Any, mark: str) -> Any:
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    if not isinstance(value, float):
        return value
    # Excel keeps 15 digits, so a longer whole number is not shown as if it were exact.
    if value.is_integer():
        return int(value) if abs(value) < 1e15 else f"{value:.14E}".replace(".", mark)
    return repr(value).replace(".", mark)
