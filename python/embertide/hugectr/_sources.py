"""HugeCTR's data sets, as a schema and as datasets."""

import copy
import itertools
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from .._base.arguments import real, whole
from .._base.face import inner
from .._data.formats.file_list import read_file_list, read_metadata
from .._data.formats.files import File
from .._data.formats.packed import Layout, PackedSplit, layout_file, norm_split
from .._data.formats.split import DamagedFile, naming
from .._data.reading.dataset import Dataset
from .._data.schema.schema import Schema
from ._layers import Entry, labels_of, slots_of
from ._settings import DataReaderParams, note

# With Raw files, these add the offsets of their own slot sizes.
_ADDING_OFFSETS = ("LocalizedSlotSparseEmbeddingOneHot", "HybridSparseEmbedding")


class Source(ABC):
    path: str
    labels: list[str]
    widths: dict[str, int]  # of the dense columns
    cats: list[str]

    def check(self, data: Entry) -> None:
        found = len(self.labels), sum(self.widths.values()), len(self.cats)
        if found != (wanted := sizes_of(data)):
            raise ValueError(
                "{} has {} labels, {} dense values and {} slots, "
                "but the Input has {}, {} and {}".format(self.path, *found, *wanted)
            )

    def has_rows(self, count: int) -> bool:
        return any(total >= count for total in itertools.accumulate(self._rows_by_file()))

    @abstractmethod
    def _rows_by_file(self) -> Iterator[int]: ...

    @abstractmethod
    def dataset(self, schema: Schema, batch: int, most_rows: int | None, **options: Any) -> Dataset:
        """In the files' order."""


class ParquetSource(Source):
    """A file list, with the roles that `_metadata.json` gives its columns."""

    def __init__(self, path: str) -> None:
        self.path, self.files = path, _listed(path)
        with naming(self.files[0]):
            first = pq.ParquetFile(self.files[0])
            sample = next(first.iter_batches(1), None)
        folders = [os.path.dirname(self.files[0]), os.path.dirname(path)]
        if not (metadata := read_metadata(folders, first.schema_arrow.names)):
            raise FileNotFoundError(f"there is no _metadata.json beside {self.files[0]}")
        self.labels, self.cats = metadata.labels, metadata.cats
        cells = {name: sample[name][0].as_py() if sample else 0 for name in metadata.conts}
        self.widths = {name: len(v) if isinstance(v, list) else 1 for name, v in cells.items()}

    @property
    def columns(self) -> list[str]:
        return [*self.labels, *self.widths, *self.cats]

    def _rows_by_file(self) -> Iterator[int]:
        for path in self.files:
            with naming(path):
                rows = pq.read_metadata(path).num_rows
            yield rows

    def dataset(self, schema: Schema, batch: int, most_rows: int | None, **options: Any) -> Dataset:
        """Columns go by their places, whatever the schema calls them."""
        names = inner(schema).columns
        if len(names) != len(self.columns):
            raise ValueError(
                f"{self.path} has {len(self.columns)} columns in use, not {len(names)}"
            )

        def batches() -> Iterator[pa.RecordBatch]:
            left = most_rows
            for path in self.files:
                with naming(path):
                    for each in pq.ParquetFile(path).iter_batches(16384, columns=self.columns):
                        yield each.select(self.columns).rename_columns(names)[:left]
                        if left is not None and (left := left - len(each)) <= 0:
                            return

        plain = most_rows is None and names == self.columns
        return Dataset(self.files if plain else batches, None, batch, shuffle=False, **options)


class PackedSource(Source):
    """The Norm files of a list, or one Raw file."""

    def __init__(self, path: str, splits: list[PackedSplit]) -> None:
        self.path, self._splits, roles = path, splits, splits[0].roles
        self.labels, self.cats = roles.labels, roles.cats
        self.widths = dict.fromkeys(roles.conts, 1)
        for each in splits:
            if each.roles != roles:
                raise ValueError(f"{each.name} has other labels or features than {splits[0].name}")

    def _rows_by_file(self) -> Iterator[int]:
        return (each.rows for each in self._splits)

    def dataset(self, schema: Schema, batch: int, most_rows: int | None, **options: Any) -> Dataset:
        splits = self._splits
        if most_rows is not None:
            before = itertools.accumulate((each.rows for each in splits), initial=0)
            left = [most_rows - rows for rows in before if rows < most_rows] or [0]
            splits = [copy.copy(each) for each in splits[: len(left)]]
            for each, rows in zip(splits, left, strict=False):
                each.keep_first(rows)
        return Dataset(splits, None, batch, shuffle=False, **options)


def _listed(path: str) -> list[str]:
    if not os.path.isfile(path):
        raise FileNotFoundError(f"no such file list: {path}")
    return read_file_list(path)


def _file(path: str) -> File:
    found = os.stat(path)
    whole_path = os.path.abspath(path)
    return File(path, whole_path, found.st_size, whole_path, written=found.st_mtime_ns)


def open_source(
    path: str, reader: DataReaderParams, data: Entry, wide_keys: bool, samples: int = 0
) -> Source:
    """It is checked against the Input. A Raw file is read as far as its `samples`, if any."""
    kind = reader.data_reader_type.name
    source: Source
    if kind == "Parquet":
        source = ParquetSource(path)
    elif kind == "Norm":
        size = 8 if wide_keys else 4
        source = PackedSource(path, [norm_split(_file(each), size) for each in _listed(path)])
    else:
        source = PackedSource(path, [_raw_split(path, reader, data, wide_keys, samples)])
    source.check(data)
    return source


def _raw_split(
    path: str, reader: DataReaderParams, data: Entry, wide_keys: bool, samples: int
) -> PackedSplit:
    labels, dense, slots = sizes_of(data)
    floats, given = reader.float_label_dense, reader.async_param
    layout = Layout(labels, dense, (1,) * slots, 4, floats, floats)
    if given and given.multi_hot_reader:
        counts = tuple(count for each in data["sparse"] for count in each["nnz_per_slot"])
        layout = Layout(labels, dense, counts, 8 if wide_keys else 4, False, given.is_dense_float)
    file = _file(path)
    if (described := layout_file(path)) and (own := Layout.read(described)) != layout:
        note(f"{path} is read as {described} describes it, which is not as the script does")
        layout = own
    split = PackedSplit(file, layout, "the script")
    is_async, end = reader.data_reader_type.name == "RawAsync", f"{path}, record {split.rows + 1}"
    if split.rows_exact and file.size % layout.record_bytes:
        raise DamagedFile(end, f"the file is cut off, if a record has {layout.record_bytes} bytes")
    if split.rows_exact and split.rows < samples:
        if not is_async:
            raise DamagedFile(end, f"the file is cut off, if it should have {samples:,} samples")
        note(f"{path} has {split.rows:,} records, and not the {samples:,} that the reader names")
    elif samples:
        split.keep_first(samples)
    return split


def sizes_of(data: Entry) -> tuple[int, int, int]:
    """An Input's labels, dense values and slots."""
    slots = sum(whole("slot_num", each["slot_num"], 1, 30_000) for each in data["sparse"])
    return len(labels_of(data)), whole("dense_dim", data["dense"]["dense_dim"], 0, 65536), slots


def slot_offsets(entries: Sequence[Entry], reader: DataReaderParams) -> list[int]:
    """What is added to each slot's ids. Those of Norm are keys already."""
    data, kind, sizes = entries[0], reader.data_reader_type.name, reader.slot_size_array
    offsets = [0] * sizes_of(data)[2]
    if sizes and len(sizes) != len(offsets):
        raise ValueError(f"slot_size_array has {len(sizes)} entries for {len(offsets)} slots")
    if kind == "Parquet" and sizes:
        return list(itertools.accumulate(sizes[:-1], initial=0))
    for entry in entries if kind.startswith("Raw") else ():
        if entry["type"] in _ADDING_OFFSETS:
            own = entry["sparse_embedding_hparam"].get("slot_size_array", ())
            starts = itertools.accumulate(own, initial=0)
            for slot, start in zip(slots_of(data, entry["bottom"]), starts, strict=False):
                offsets[slot] = start
    return offsets


def loss_weights_of(data: Entry) -> list[float]:
    count = len(labels_of(data))
    if len(weights := data["label"].get("weights", [1.0] * count)) != count:
        raise ValueError(f"there are {len(weights)} label_weights for {count} labels")
    return [real("a label's weight", each) for each in weights]


def schema_of(data: Entry, source: Source | None, offsets: Sequence[int]) -> Schema:
    """Values are read as they are. Without a source, the columns get stand-in names."""
    count, dense, slots = sizes_of(data)
    labels = source.labels if source else [f"label{i}" for i in range(count)]
    widths = source.widths if source else {"dense": dense} if dense else {}
    cats = source.cats if source else [f"slot{i}" for i in range(slots)]

    def feature(name: str, **settings: Any) -> dict[str, Any]:
        return {"name": name, "column": name, "reason": "as given", **settings}

    return Schema(
        {
            "columns": [*labels, *widths, *cats],
            "labels": [
                feature(name, task="binary", loss_weight=weight)
                for name, weight in zip(labels, loss_weights_of(data), strict=True)
            ],
            "weight": None,
            "negative_rate": 1.0,
            "dense": [
                feature(name, width=n, log=False, missing=[0] * n, mean=[0] * n, std=[1] * n)
                for name, n in widths.items()
            ],
            "sparse": [
                feature(name, type="ids", length=1, offset=offset)
                for name, offset in zip(cats, offsets, strict=True)
            ],
            "ignored": [],
            "decimal": None,
            "sampled_rows": 0,
            "choices": {"roles": {}, "features": [], "negative_rate": 1.0},
        }
    )
