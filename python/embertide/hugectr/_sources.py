"""HugeCTR's Parquet data sets, as a schema and as datasets."""

import itertools
import os
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from .._base.arguments import whole
from .._base.face import inner
from .._data.formats.file_list import read_file_list, read_metadata
from .._data.formats.split import naming
from .._data.reading.dataset import Dataset
from .._data.schema.schema import Schema
from ._layers import Entry
from ._settings import refuse


class Source:
    """A file list, with the roles that `_metadata.json` gives its columns."""

    def __init__(self, path: str) -> None:
        if not os.path.isfile(path):
            raise FileNotFoundError(f"no such file list: {path}")
        self.path, self.files = path, read_file_list(path)
        with naming(self.files[0]):
            first = pq.ParquetFile(self.files[0])
            sample = next(first.iter_batches(1), None)
        folders = [os.path.dirname(self.files[0]), os.path.dirname(path)]
        if not (metadata := read_metadata(folders, first.schema_arrow.names)):
            raise FileNotFoundError(f"there is no _metadata.json beside {self.files[0]}")
        self.labels, self.cats = metadata.labels, metadata.cats
        cells = {name: sample[name][0].as_py() if sample else 0 for name in metadata.conts}
        self.widths = {name: len(v) if isinstance(v, list) else 1 for name, v in cells.items()}

    def check(self, data: Entry) -> None:
        found = len(self.labels), sum(self.widths.values()), len(self.cats)
        if found != (wanted := sizes_of(data)):
            raise ValueError(
                "{} has {} labels, {} dense values and {} slots, "
                "but the Input has {}, {} and {}".format(self.path, *found, *wanted)
            )

    @property
    def columns(self) -> list[str]:
        return [*self.labels, *self.widths, *self.cats]

    def dataset(self, schema: Schema, batch: int, most_rows: int | None, **options: Any) -> Dataset:
        """In the files' order. Columns go by their places, whatever the schema calls them."""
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


def sizes_of(data: Entry) -> tuple[int, int, int]:
    """An Input's labels, dense values and slots."""
    labels = whole("label_dim", data["label"]["label_dim"])
    refuse("Input", ["a label_dim above 1"] * (labels > 1))
    slots = sum(whole("slot_num", each["slot_num"], 1, 30_000) for each in data["sparse"])
    return labels, whole("dense_dim", data["dense"]["dense_dim"], 0, 65536), slots


def schema_of(data: Entry, source: Source | None, slot_sizes: Sequence[int]) -> Schema:
    """Values are read as they are. Without a source, the columns get stand-in names."""
    _, dense, slots = sizes_of(data)
    if slot_sizes and len(slot_sizes) != slots:
        raise ValueError(f"slot_size_array has {len(slot_sizes)} entries for {slots} slots")
    if source:
        source.check(data)
    label = source.labels[0] if source else "label"
    widths = source.widths if source else {"dense": dense} if dense else {}
    cats = source.cats if source else [f"slot{i}" for i in range(slots)]
    offsets = itertools.accumulate(slot_sizes or [0] * slots, initial=0)

    def feature(name: str, **settings: Any) -> dict[str, Any]:
        return {"name": name, "column": name, "reason": "as given", **settings}

    return Schema(
        {
            "columns": [label, *widths, *cats],
            "labels": [feature(label, task="binary", loss_weight=1.0)],
            "weight": None,
            "negative_rate": 1.0,
            "dense": [
                feature(name, width=n, log=False, missing=[0] * n, mean=[0] * n, std=[1] * n)
                for name, n in widths.items()
            ],
            "sparse": [
                feature(name, type="ids", length=1, offset=offset)
                for name, offset in zip(cats, offsets, strict=False)
            ],
            "ignored": [],
            "decimal": None,
            "sampled_rows": 0,
            "choices": {"roles": {}, "features": [], "negative_rate": 1.0},
        }
    )
