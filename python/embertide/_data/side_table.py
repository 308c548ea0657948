"""Attributes of users or items, in a mapped file, to be found by key. See docs/formats.md."""

import hashlib
import itertools
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import IO, TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .. import _core
from .attachable import RESIDENT_BYTES, Trailer, written
from .event_columns import row_keys
from .formats.files import File
from .formats.leaves import Leaf, as_cells, extract, is_list, is_text
from .formats.options import TextOptions
from .formats.sorted_runs import Keys, SortedRuns, keys_of, sorted_batch, unnamed_file
from .formats.source import Source
from .formats.split import Split

if TYPE_CHECKING:
    from .schema.typed_rows import TypedRows

BATCH_BYTES = 8 << 20

_TRAILER = Trailer("side table", "Q", 1, b"etsidetb")  # with the size of the Arrow file


class SideTable:
    """Rows in the order of their keys, which come from the first column.

    `path` is a file to attach to a model, for as long as this object lives. It is None for a table
    that was opened from a buffer. Its bytes depend only on the source.
    `origin` names that source, and `digest` tells it from others. Both are empty if it is unknown.
    """

    origin = digest = ""
    files: Sequence[File] = ()  # that this process read it from

    def __init__(self, buffer: Any, mapped: bool = False) -> None:
        """A buffer that is `mapped` is a whole file's, such as an attachment, as a NumPy array."""
        self._mapping = buffer if mapped and len(buffer) > RESIDENT_BYTES else None
        self._buffer = whole = pa.py_buffer(buffer)
        size: int = _TRAILER.value_in(whole)
        file = pa.ipc.open_file(whole[:size])
        self._batches = []
        for number in range(file.num_record_batches):
            self._batches.append(file.get_batch(number))
            self.release()
        self.table = pa.Table.from_batches(self._batches, file.schema)
        self.name: str = file.schema.names[0]
        self.by_value = _by_value(file.schema.types[0])
        self.keys: Keys = np.frombuffer(whole, np.uint64, len(self.table), size + -size % 8)
        self.row_bytes = size / len(self.keys)
        self.path: str | None = None
        self._first_keys = np.empty(len(self._batches), np.uint64)
        for number in range(len(self._batches)):
            self._first_keys[number] = self._batch_keys(number)[0]
            self.release()

    def release(self) -> None:
        """Mapped pages count against a budget."""
        if self._mapping is not None:
            _core.unmap_pages(self._mapping)

    def _batch_keys(self, number: int) -> Keys:
        rows = len(self._batches[0])
        return self.keys[number * rows : (number + 1) * rows]

    @classmethod
    def read(
        cls,
        source: object,
        text: TextOptions | None = None,
        memory: int | None = None,
        filesystem: object = None,
    ) -> Self:
        """It takes about 150 MB while it works, or more within `memory`, which saves time."""
        from .schema.typed_rows import TypedRows  # which loads pyarrow's kernels

        opened = Source(source, text or TextOptions(), filesystem, False)
        rows = TypedRows(opened, threaded=memory is None)
        run_bytes = min(max((memory or 2**30) // 16, BATCH_BYTES), 64 << 20)
        table = cls._written(lambda file: _write(rows, file, run_bytes))
        digests = "".join(split.digest for split in rows.splits)
        table.digest = hashlib.sha256(digests.encode()).hexdigest()[:16]
        table.origin, table.files = rows.splits[0].name, opened.files
        return table

    def select(self, columns: Mapping[str, Leaf]) -> Self:
        """A new table of these leaves under these names. The first is the key."""

        def batches() -> Iterator[pa.RecordBatch]:
            for number, batch in enumerate(self._batches):
                arrays = [extract(batch.column(leaf.path[0]), leaf) for leaf in columns.values()]
                yield pa.record_batch([*arrays, pa.array(self._batch_keys(number))], [*columns, ""])
                self.release()

        return self._written(lambda file: _write_batches(batches(), file))

    @classmethod
    def of_sorted(cls, batches: Iterator[pa.RecordBatch], rows: int) -> Self:
        """Their first column holds rising keys. The file has `rows` in each of its batches."""

        def even() -> Iterator[pa.RecordBatch]:
            held: list[pa.RecordBatch] = []
            for batch in batches:
                held.append(batch.append_column("", batch.column(0)))
                if sum(map(len, held)) >= rows:
                    whole = pa.concat_batches(held)
                    starts = range(0, len(whole) + 1, rows)
                    yield from (whole[start : start + rows] for start in starts[:-1])
                    held = [whole[starts[-1] :]]
            if any(map(len, held)):
                yield pa.concat_batches(held)

        return cls._written(lambda file: _write_batches(even(), file))

    @classmethod
    def _written(cls, write: Callable[[IO[bytes]], object]) -> Self:
        return written(write, lambda mapping: cls(mapping, mapped=True))

    @classmethod
    def copy_of(cls, content: Any) -> Self:
        return cls._written(lambda file: file.write(content))

    def __reduce__(self) -> tuple[Any, ...]:
        source = {"origin": self.origin, "digest": self.digest}
        return self.copy_of, (self._buffer.to_pybytes(),), source

    def gather(
        self, keys: Keys, columns: list[str], frugal: bool
    ) -> tuple[pa.RecordBatch, NDArray[np.bool_]]:
        """The columns for each key, null where no row has it, and whether one has.

        If it is `frugal`, only one batch at a time is resident.
        """
        if not frugal or self._mapping is None or not len(keys):
            places, found = self.find(keys)
            return self.rows(places, found, columns), found
        wanted, back = np.unique(keys, return_inverse=True)
        parts, hits = [], []
        for number, part in enumerate(np.split(wanted, wanted.searchsorted(self._first_keys[1:]))):
            if len(part):
                own = self._batch_keys(number)
                within = np.minimum(own.searchsorted(part), len(own) - 1)
                hits.append(own[within] == part)
                batch = self._batches[number].select(columns)
                parts.append(batch.take(pa.array(within, mask=~hits[-1])))
                self.release()
        return pa.concat_batches(parts).take(back), np.concatenate(hits)[back]

    def find(self, keys: Keys) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """Each key's row, which is any row unless the key is found."""
        keys = np.asarray(keys, np.uint64)
        order = np.argsort(keys)  # a search for keys in order stays in the cache
        places = np.empty(len(keys), np.intp)
        places[order] = np.minimum(self.keys.searchsorted(keys[order]), len(self.keys) - 1)
        return places, self.keys[places] == keys

    def rows(
        self, places: NDArray[np.intp], found: NDArray[np.bool_], columns: list[str]
    ) -> pa.RecordBatch:
        if len(self._batches) == 1 or not len(places):
            return self._batches[0].select(columns).take(pa.array(places, mask=~found))
        # To take from a column of many chunks, pyarrow would first copy it whole.
        wanted, back = np.unique(places, return_inverse=True)
        numbers, within = np.divmod(wanted, len(self._batches[0]))
        used, starts = np.unique(numbers, return_index=True)
        parts = [
            self._batches[number].select(columns).take(rows)
            for number, rows in zip(used, np.split(within, starts[1:]), strict=True)
        ]
        return pa.concat_batches(parts).take(pa.array(back, mask=~found))


def _by_value(ids: pa.DataType) -> bool:
    """Where a table's ids are numbers, so is the data's text, such as 7.0."""
    return not is_text(ids)


def _write(rows: "TypedRows", file: IO[bytes], run_bytes: int) -> None:
    from .schema.typed_rows import grouped

    schema, origin = rows.find_types(), rows.splits[0].name
    if len(schema) < 2:
        raise ValueError(f"the side table {origin} has only one column, so it adds nothing")
    if pa.types.is_nested(schema.types[0]):
        what = "lists" if is_list(schema.types[0]) else "structs"
        raise ValueError(
            f"the side table {origin} is joined on its first column, {schema.names[0]!r}, "
            f"which holds {what}"
        )
    with unnamed_file() as spilled:
        runs = SortedRuns(schema.append(pa.field("", pa.uint64())), spilled)
        count = size = 0
        for run in grouped(_with_keys(rows.batches(), origin), run_bytes):
            runs.add(_unique(sorted_batch(run), origin))
            count, size = count + sum(map(len, run)), size + sum(each.nbytes for each in run)
        if count == 0:
            raise ValueError(f"the side table {origin} has no rows")
        merged = runs.merged(1 << (BATCH_BYTES * count // size >> 1).bit_length())
        _write_batches((_unique(batch, origin) for batch in merged), file)


def _write_batches(batches: Iterator[pa.RecordBatch], file: IO[bytes]) -> None:
    """They have their keys in a last column."""
    first = next(batches)
    last = first.num_columns - 1
    with unnamed_file() as keys:
        with pa.ipc.new_file(file, first.schema.remove(last)) as writer:
            for batch in itertools.chain([first], batches):
                keys.write(keys_of(batch).data)
                writer.write_batch(batch.remove_column(last))
        size = file.tell()
        file.write(bytes(-size % 8))
        keys.seek(0)
        shutil.copyfileobj(keys, file)
        file.write(_TRAILER.packed(size))


def _with_keys(batches: Iterator[pa.RecordBatch], origin: str) -> Iterator[pa.RecordBatch]:
    done = 0
    for batch in filter(len, batches):
        name, ids = batch.schema.names[0], batch.column(0)
        keys, counts = row_keys(extract(ids, Leaf((name,))), Split.text, _by_value(ids.type))
        if not counts.all():
            value = ids[row := int(np.argmin(counts))].as_py()
            fault = "is missing" if value is None else f"is {value!r}, which cannot be an id"
            raise ValueError(f"the side table {origin}, row {done + row + 1}: {name!r} {fault}")
        done += len(batch)
        # Joined to a CSV file, text would be read as cells anyway.
        columns = [ids, *map(as_cells, batch.columns[1:])]
        yield pa.record_batch(columns, schema=batch.schema).append_column("", pa.array(keys))


def _unique(batch: pa.RecordBatch, origin: str) -> pa.RecordBatch:
    keys = keys_of(batch)
    for row in np.flatnonzero(keys[1:] == keys[:-1])[:1]:
        raise ValueError(
            f"the side table {origin} has {batch.schema.names[0]} = "
            f"{batch.column(0)[row].as_py()!r} more than once; "
            "it is joined on its first column, which must have each id once"
        )
    return batch
