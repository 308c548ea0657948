"""Files that hold Arrow's types: Parquet, ORC and Arrow's own."""

import functools
import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from .files import File
from .split import Chunk, Request, Split, Task, chunk_rows, naming

if TYPE_CHECKING:
    import pyarrow.parquet as pq

# How much of a remote file is fetched at once: with memory to spare, and without.
FETCHED_BYTES = {True: 128 << 20, False: 32 << 20}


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
            parquet = _parquet(raw)
            self.types = parquet.schema_arrow
            footer = parquet.metadata
            self.rows = sum(footer.row_group(i).num_rows for i in range(footer.num_row_groups))

    def raw_tasks(self, request: Request) -> Iterator[Task]:
        paths = {leaf.path[0] if leaf.in_list else leaf.name: 0 for leaf in request.leaves or ()}
        for batch in self._batches(list(paths) or None, request):
            yield functools.partial(Chunk, batch)

    def _batches(self, columns: list[str] | None, request: Request) -> Iterator[pa.RecordBatch]:
        with naming(self.name), self._file.open() as raw:
            # With a buffer size, a row group is read page by page and not whole.
            parquet = _parquet(raw, buffer_size=1 << 16)
            footer = parquet.metadata
            width = len(columns or self.types)
            runs: Iterable[tuple[list[int], int]] = (([i], 0) for i in range(footer.num_row_groups))
            if self._file.system:
                limit = FETCHED_BYTES[request.threaded]
                runs = _runs_of_groups(footer, columns, 0 if request.peek else limit)
            for groups, size in runs:
                if self._file.system and size <= limit:
                    parquet = _parquet(raw, metadata=footer, pre_buffer=True)
                elif self._file.system:
                    share = max((1 << 20 if request.peek else limit // width), 1 << 16)
                    parquet = _parquet(raw, metadata=footer, buffer_size=share)
                rows = min(_rows_at_once(footer.row_group(group), width) for group in groups)
                if request.threaded:
                    # pyarrow's threads meet after each batch, which takes a large one to repay.
                    total = sum(footer.row_group(group).num_rows for group in groups)
                    batches = max(round(total / min(6 * rows, 65536)), 1)
                    rows = max(math.ceil(total / batches), 1)
                yield from parquet.iter_batches(rows, groups, columns, request.threaded)


def _parquet(raw: pa.NativeFile, pre_buffer: bool = False, **options: Any) -> "pq.ParquetFile":
    import pyarrow.parquet as pq  # which brings the libraries of every cloud

    # In nanoseconds, a time of Spark and Hive wraps around after the year 2262.
    return pq.ParquetFile(
        raw,
        pre_buffer=pre_buffer,
        coerce_int96_timestamp_unit="us",
        page_checksum_verification=True,
        **options,
    )


def _runs_of_groups(
    footer: "pq.FileMetaData", columns: list[str] | None, limit: int
) -> Iterator[tuple[list[int], int]]:
    """Row groups that together fit the limit, or else single ones, with the bytes to fetch."""
    starts = tuple(f"{name}." for name in columns or ()) or ""
    schema = footer.schema
    chosen = [i for i in range(len(schema)) if f"{schema.column(i).path}.".startswith(starts)]
    groups: list[int] = []
    total = 0
    for number, group in enumerate(map(footer.row_group, range(footer.num_row_groups))):
        size = sum(group.column(i).total_compressed_size for i in chosen)
        if groups and total + size > limit:
            yield groups, total
            groups, total = [], 0
        groups.append(number)
        total += size
    if groups:
        yield groups, total


def _rows_at_once(group: "pq.RowGroupMetaData", columns: int) -> int:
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
    """Also known as Feather. Hugging Face's data sets have Arrow's streams in their files."""

    rows_exact = True

    def __init__(self, file: File) -> None:
        super().__init__(file)
        self._file = file
        with naming(file.name), file.open() as raw:
            self._is_stream = raw.read_at(6, 0) != b"ARROW1"
            raw.seek(0)
            self.types = (pa.ipc.open_stream if self._is_stream else pa.ipc.open_file)(raw).schema
        self.rows = sum(map(len, self._batches([0])))

    def _batches(self, fields: list[int]) -> Iterator[pa.RecordBatch]:
        with naming(self.name), self._file.open() as raw:
            options = pa.ipc.IpcReadOptions(included_fields=fields)
            if self._is_stream:
                batches = pa.ipc.open_stream(raw, options=options)
            else:
                reader = pa.ipc.open_file(raw, options=options)
                batches = map(reader.get_batch, range(reader.num_record_batches))
            for batch in batches:
                # The format holds offsets as they are, and the engine trusts those that it gets.
                batch.validate(full=True)
                yield batch

    def raw_tasks(self, request: Request) -> Iterator[Task]:
        for batch in self._batches(list(map(self.types.get_field_index, request.roots or ()))):
            yield from sliced(batch)
