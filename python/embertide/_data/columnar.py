"""Splits that already have Arrow's types: Parquet files and tables in memory."""

import hashlib
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from .split import Split, naming

CHUNK_CELLS = 400_000


def _chunk_rows(columns: list[str]) -> int:
    return min(max(CHUNK_CELLS // max(len(columns), 1), 256), 65536)


class ParquetSplit(Split):
    def __init__(self, path: str) -> None:
        self.name = path
        with naming(path), self._open() as file:
            self.types = file.schema_arrow
            footer = file.metadata
            self.rows = sum(footer.row_group(i).num_rows for i in range(footer.num_row_groups))

    def _open(self) -> pq.ParquetFile:
        # With a buffer size, a row group is read page by page and not whole.
        return pq.ParquetFile(
            self.name, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True
        )

    def _chunks(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        with self._open() as file:
            for group in range(file.num_row_groups):
                yield from file.iter_batches(
                    _chunk_rows(columns), [group], columns, use_threads=False
                )


class TableSplit(Split):
    def __init__(self, source: object) -> None:
        self.name = "the table in memory"
        with naming(self.name):
            self._table = pa.table(source)
        self.types = self._table.schema
        self.rows = self._table.num_rows

    def digest(self) -> str:
        ends = self._table[:100].to_pydict(), self._table[max(self.rows - 100, 0) :].to_pydict()
        return hashlib.sha256(repr((self.rows, ends)).encode()).hexdigest()[:16]

    def _chunks(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        yield from self._table.select(columns).to_batches(_chunk_rows(columns))
