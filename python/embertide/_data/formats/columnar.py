"""Files that hold Arrow's types: Parquet, ORC and Arrow's own."""

import functools
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from ..files import File
from ..split import Chunk, Request, Split, Task, chunk_rows, naming


def sliced(data: pa.Table | pa.RecordBatch) -> Iterator[Task]:
    rows = chunk_rows(data.num_columns)
    for batch in data.to_batches() if isinstance(data, pa.Table) else [data]:
        for start in range(0, len(batch), rows):
            yield functools.partial(Chunk, batch[start : start + rows])


class ParquetSplit(Split):
    rows_exact = True

    def __init__(self, file: File) -> None:
        super().__init__(file)
        self._file = file
        with naming(file.name), file.open() as raw:
            parquet = pq.ParquetFile(raw)
            self.types = parquet.schema_arrow
            footer = parquet.metadata
            self.rows = sum(footer.row_group(i).num_rows for i in range(footer.num_row_groups))

    def raw_tasks(self, request: Request) -> Iterator[Task]:
        paths = {leaf.path[0] if leaf.in_list else leaf.name: 0 for leaf in request.leaves or ()}
        columns = list(paths) or None
        # With a buffer size, a row group is read page by page and not whole.
        buffer_size = 1 << 16 if self._file.system is None else 1 << 20
        with naming(self.name), self._file.open() as raw:
            parquet = pq.ParquetFile(
                raw, buffer_size=buffer_size, pre_buffer=False, page_checksum_verification=True
            )
            for group in range(parquet.num_row_groups):
                rows = _rows_at_once(parquet.metadata.row_group(group), len(columns or self.types))
                # pyarrow's threads meet after each batch, which takes a large one to repay.
                rows = min(6 * rows, 65536) if request.threaded else rows
                for batch in parquet.iter_batches(rows, [group], columns, request.threaded):
                    yield functools.partial(Chunk, batch)


def _rows_at_once(group: pq.RowGroupMetaData, columns: int) -> int:
    """Fewer where rows are long, as lists and text make them."""
    cell_bytes = group.total_byte_size / max(group.num_rows * group.num_columns, 1)
    return chunk_rows(columns * max(int(cell_bytes / 8), 1))


class OrcSplit(Split):
    rows_exact = True

    def __init__(self, file: File) -> None:
        import pyarrow.orc

        super().__init__(file)
        self._file = file
        with naming(file.name), file.open() as raw:
            orc = pyarrow.orc.ORCFile(raw)
            self.types, self.rows = orc.schema, orc.nrows

    def raw_tasks(self, request: Request) -> Iterator[Task]:
        # By name, pyarrow would take a dot in one for a step into a struct.
        with naming(self.name), self._file.open() as raw:
            orc = pa.orc.ORCFile(raw)
            dotted = any("." in name for name in request.roots or ())
            for stripe in range(orc.nstripes):
                yield from sliced(orc.read_stripe(stripe, None if dotted else request.roots))


class ArrowFileSplit(Split):
    """Also known as Feather."""

    rows_exact = True

    def __init__(self, file: File) -> None:
        super().__init__(file)
        self._file = file
        with naming(file.name), file.open() as raw:
            self.types = pa.ipc.open_file(raw).schema
        self.rows = sum(map(len, self._batches([0])))

    def _batches(self, fields: list[int]) -> Iterator[pa.RecordBatch]:
        with naming(self.name), self._file.open() as raw:
            reader = pa.ipc.open_file(raw, options=pa.ipc.IpcReadOptions(included_fields=fields))
            for number in range(reader.num_record_batches):
                batch = reader.get_batch(number)
                # The format holds offsets as they are, and the engine trusts those that it gets.
                batch.validate(full=True)
                yield batch

    def raw_tasks(self, request: Request) -> Iterator[Task]:
        for batch in self._batches(list(map(self.types.get_field_index, request.roots or ()))):
            yield from sliced(batch)
