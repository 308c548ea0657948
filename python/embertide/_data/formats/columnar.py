"""Files that hold Arrow's types: Parquet, ORC and Arrow's own."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from .files import File
from .split import Chunk, Place, Request, Split, Task, chunk_rows, naming

if TYPE_CHECKING:
    import pyarrow.parquet as pq

# How much of a remote file is fetched at once: with memory to spare, and without.
FETCHED_BYTES = {True: 128 << 20, False: 32 << 20}


def sliced(
    data: pa.Table | pa.RecordBatch, part: int | None = None, start: Place = ()
) -> Iterator[Task]:
    """If it is a numbered part of its split, a chunk's place is that number and its first row."""
    rows, done = chunk_rows(data.num_columns), 0
    first = start[1] if start and start[0] == part else 0
    for batch in data.to_batches() if isinstance(data, pa.Table) else [data]:
        for row in range(max(first - done, 0), len(batch), rows):
            place = () if part is None else (part, done + row)
            yield functools.partial(Chunk, batch[row : row + rows], place=place)
        done += len(batch)


def _first_part(start: Place) -> int:
    return start[0] if start else 0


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
        for row, batch in self._batches(list(paths) or None, request):
            yield functools.partial(Chunk, batch, place=[row])

    def _batches(
        self, columns: list[str] | None, request: Request
    ) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Each with the number of its first row, which is its place."""
        (first,), done = request.start or [0], 0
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
                total = sum(footer.row_group(group).num_rows for group in groups)
                if done + total <= first:
                    done += total
                    continue
                if self._file.system and size <= limit:
                    parquet = _parquet(raw, metadata=footer, pre_buffer=True)
                elif self._file.system:
                    share = max((1 << 20 if request.peek else limit // width), 1 << 16)
                    parquet = _parquet(raw, metadata=footer, buffer_size=share)
                rows = min(_rows_at_once(footer.row_group(group), width) for group in groups)
                if request.threaded:
                    # pyarrow's threads meet after each batch, which takes a large one to repay.
                    batches = max(round(total / min(6 * rows, 65536)), 1)
                    rows = max(math.ceil(total / batches), 1)
                for batch in parquet.iter_batches(rows, groups, columns, request.threaded):
                    if done + len(batch) > first:
                        yield max(done, first), batch[first - done :] if done < first else batch
                    done += len(batch)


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
            for number in range(_first_part(request.start), orc.nstripes):
                stripe = orc.read_stripe(number, None if dotted else request.roots)
                yield from sliced(stripe, number, request.start)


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

    def _batches(self, fields: list[int], first: int = 0) -> Iterator[pa.RecordBatch]:
        with naming(self.name), self._file.open() as raw:
            options = pa.ipc.IpcReadOptions(included_fields=fields)
            batches: Iterator[pa.RecordBatch]
            if self._is_stream:
                batches = itertools.islice(pa.ipc.open_stream(raw, options=options), first, None)
            else:
                reader = pa.ipc.open_file(raw, options=options)
                batches = map(reader.get_batch, range(first, reader.num_record_batches))
            for batch in batches:
                # The format holds offsets as they are, and the engine trusts those that it gets.
                batch.validate(full=True)
                yield batch

    def raw_tasks(self, request: Request) -> Iterator[Task]:
        fields = list(map(self.types.get_field_index, request.roots or ()))
        first = _first_part(request.start)
        for number, batch in enumerate(self._batches(fields, first), first):
            yield from sliced(batch, number, request.start)
