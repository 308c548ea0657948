"""A Parquet file of a Delta Lake table, with the table's columns and without its deleted rows."""

import dataclasses
import functools
import hashlib
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from .columnar import ParquetSplit
from .files import File
from .split import Chunk, Request, Task

_STORED_NAME = b"delta.columnMapping.physicalName"


@dataclasses.dataclass(kw_only=True)
class DeltaFile(File):
    table: str
    schema: pa.Schema
    by_id: bool  # whether columns are found by Parquet's field ids
    values: dict[str, str | None]  # of the partition columns
    kept: pa.BooleanArray | None  # for its first rows, whether each is live

    @property
    def state(self) -> tuple[object, ...]:
        return *super().state, self.schema, 0 if self.kept is None else self.kept.false_count

    def partitions(self, whole_path: bool = False) -> dict[str, str | None]:
        root = self.root if self.table.startswith(self.root) else self.table
        above = File(self.name, self.table + "/", 0, root).partitions(whole_path)
        return above | self.values

    def digest(self) -> str:
        digest = super().digest()
        if self.kept is None:
            return digest
        kept = np.packbits(self.kept.to_numpy(zero_copy_only=False))
        return hashlib.sha256(digest.encode() + kept.tobytes()).hexdigest()[:16]


class DeltaSplit(ParquetSplit):
    def __init__(self, file: DeltaFile) -> None:
        super().__init__(file)
        self._delta, self._stored = file, self.types
        self.types = pa.schema(each for each in file.schema if each.name not in file.values)
        self.rows -= 0 if file.kept is None else file.kept.false_count

    def raw_tasks(self, request: Request) -> Iterator[Task]:
        fields = [self.types.field(name) for name in request.roots or self.types.names]
        stored = [self._stored_as(each, list(self._stored)) for each in fields]
        # A column that was added to the table later is null. Any column tells the number of rows.
        names = [each.name for each in stored if each is not None] or self._stored.names[:1]
        for row, batch in self._batches(names, request):
            yield functools.partial(self._chunk, batch, fields, stored, row)

    def _chunk(
        self, batch: pa.RecordBatch, fields: list[pa.Field], stored: list[pa.Field], first: int
    ) -> Chunk:
        if (kept := self._delta.kept) is not None:
            mask = kept[first : first + len(batch)]
            batch = batch.filter(pa.concat_arrays([mask, pa.repeat(True, len(batch) - len(mask))]))
        arrays = [
            pa.nulls(len(batch), field.type)
            if each is None
            else batch[each.name].view(self._renamed(each.type, field.type))
            for field, each in zip(fields, stored, strict=True)
        ]
        names = [field.name for field in fields]
        return Chunk(pa.RecordBatch.from_arrays(arrays, names), place=[first])

    def _stored_as(self, field: pa.Field, among: list[pa.Field]) -> pa.Field | None:
        facts = field.metadata or {}
        if self._delta.by_id:
            ids = {(each.metadata or {}).get(b"PARQUET:field_id"): each for each in among}
            return ids.get(facts.get(b"delta.columnMapping.id", b""))
        name = facts.get(_STORED_NAME, field.name.encode()).decode()
        return next((each for each in among if each.name.casefold() == name.casefold()), None)

    def _renamed(self, stored: pa.DataType, wanted: pa.DataType) -> pa.DataType:
        """The file's type, with the table's names for the fields within it."""
        if pa.types.is_struct(stored) and pa.types.is_struct(wanted):
            pairs = ((self._stored_as(each, list(stored)), each) for each in wanted)
            named = {old.name: new for old, new in pairs if old is not None}
            return pa.struct(
                (named[each.name].name, self._renamed(each.type, named[each.name].type))
                if each.name in named
                else (f"{each.name} (dropped)", each.type)
                for each in stored
            )
        if pa.types.is_map(stored) and pa.types.is_map(wanted):
            key = self._renamed(stored.key_type, wanted.key_type)
            return pa.map_(key, self._renamed(stored.item_type, wanted.item_type))
        if pa.types.is_list(stored) and pa.types.is_list(wanted):
            return pa.list_(self._renamed(stored.value_type, wanted.value_type))
        return stored
