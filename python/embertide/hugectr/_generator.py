"""HugeCTR's data generator. As in HugeCTR, its labels are noise."""

import json
import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .._base.arguments import PathLike, positive, whole
from .._base.output import replacing
from .._data.formats.packed import NORM_HEADER, Layout, own_layout_file
from .._tables.keys import keys
from ._enums import Check_t, DataReaderType_t, Distribution_t, PowerLaw_t
from ._settings import check_member

GROUP_ROWS = 1 << 17
GROUP_BYTES = 16 << 20
_EXPONENTS = {"Long": 0.9, "Medium": 1.1, "Short": 1.3}


@dataclass(frozen=True)
class DataGeneratorParams:
    format: DataReaderType_t
    label_dim: int
    dense_dim: int
    num_slot: int
    i64_input_key: bool
    source: PathLike
    eval_source: PathLike
    slot_size_array: Sequence[int]
    _: KW_ONLY
    nnz_array: Sequence[int] = ()
    check_type: Check_t = Check_t.Sum
    dist_type: Distribution_t = Distribution_t.PowerLaw
    power_law_type: PowerLaw_t = PowerLaw_t.Specific
    alpha: float = 1.2
    num_files: int = 128
    eval_num_files: int = 32
    num_samples_per_file: int = 40960
    # These three are for Raw and RawAsync.
    num_samples: int = 5242880
    eval_num_samples: int = 1310720
    float_label_dense: bool = False
    num_threads: int = 1

    def __post_init__(self) -> None:
        check_member("format", self.format, DataReaderType_t)
        check_member("check_type", self.check_type, Check_t)
        check_member("dist_type", self.dist_type, Distribution_t)
        check_member("power_law_type", self.power_law_type, PowerLaw_t)
        for name in ("label_dim", "num_slot", "num_files", "num_samples_per_file"):
            whole(name, getattr(self, name))
        for name in ("dense_dim", "eval_num_files", "num_samples", "eval_num_samples"):
            whole(name, getattr(self, name), 0)
        if positive("alpha", self.alpha) == 1:
            raise ValueError("alpha must not be 1")
        lists = {"slot_size_array": self.slot_size_array, "nnz_array": _lengths(self)}
        for name, values in lists.items():
            if len(values) != self.num_slot:
                raise ValueError(f"{name} has {len(values)} entries for {self.num_slot} slots")
            for each in values:
                whole(f"an entry of {name}", each, 1, 2**53 if self.i64_input_key else 2**32)
        # Only Norm's keys include their slots' offsets.
        reach = (sum if self.format.name == "Norm" else max)(self.slot_size_array)
        if self.format.name != "Parquet" and _layout(self).key_bytes == 4 and reach > 2**32:
            raise ValueError(f"{reach:,} keys do not fit the 32 bits that this format gives one")


def _lengths(params: DataGeneratorParams) -> Sequence[int]:
    return params.nnz_array or [1] * params.num_slot


def _layout(params: DataGeneratorParams) -> Layout:
    """RawAsync has whole labels, and Raw has keys of 32 bits unless a slot has several."""
    kind, counts = params.format.name, tuple(_lengths(params))
    floats = kind == "Norm" or bool(params.float_label_dense)
    wide = params.i64_input_key and (kind != "Raw" or max(counts) > 1)
    types = 8 if wide else 4, floats and kind != "RawAsync", floats
    summed = kind == "Norm" and params.check_type.name == "Sum"
    return Layout(params.label_dim, params.dense_dim, counts, *types, summed)


def _bytes_of(*columns: np.ndarray) -> np.ndarray:
    """Each row's, side by side."""
    return np.hstack([np.ascontiguousarray(each).view(np.uint8) for each in columns])


def _framed(records: np.ndarray) -> np.ndarray:
    lengths = np.full((len(records), 1), records.shape[1], "<i4")
    return _bytes_of(lengths, records, records.sum(1, np.uint8, keepdims=True))


def _write_text(path: str, text: str) -> None:
    with replacing(path) as draft, open(draft, "w", encoding="utf-8") as file:
        file.write(text)


class DataGenerator:
    """The rows depend only on the parameters, each file's path among them."""

    def __init__(self, data_generator_params: DataGeneratorParams) -> None:
        self._params = params = data_generator_params
        dense = params.label_dim + params.dense_dim
        self._names = [f"label{i}" for i in range(params.label_dim)]
        self._names += [f"C{i}" for i in range(params.label_dim, dense + params.num_slot)]
        self._groups = {
            "labels": range(params.label_dim),
            "conts": range(params.label_dim, dense),
            "cats": range(dense, len(self._names)),
        }

    def generate(self) -> None:
        params = self._params
        for path, name, files, samples in [
            (params.source, "train", params.num_files, params.num_samples),
            (params.eval_source, "val", params.eval_num_files, params.eval_num_samples),
        ]:
            if not params.format.name.startswith("Raw"):
                self._write_set(os.fspath(path), name, files)
            elif samples:
                self._write_packed(os.fspath(path), samples)
                _write_text(own_layout_file(os.fspath(path)), _layout(params).to_json())

    def _write_set(self, list_path: str, name: str, count: int) -> None:
        if count == 0:
            return
        folder = os.path.join(os.path.dirname(list_path) or ".", name)
        is_norm, rows = self._params.format.name == "Norm", self._params.num_samples_per_file
        ending = "data" if is_norm else "parquet"
        paths = [os.path.join(folder, f"gen_{number}.{ending}") for number in range(count)]
        for path in paths:
            (self._write_packed if is_norm else self._write_parquet)(path, rows)
        metadata = {"file_stats": [{"file_name": path, "num_rows": rows} for path in paths]} | {
            group: [{"col_name": self._names[i], "index": i} for i in places]
            for group, places in self._groups.items()
        }
        if not is_norm:
            _write_text(os.path.join(folder, "_metadata.json"), json.dumps(metadata))
        _write_text(list_path, "".join(f"{line}\n" for line in [count, *paths]))

    def _write_parquet(self, path: str, rows: int) -> None:
        rng = np.random.default_rng(keys([path]).view(np.uint64))
        schema = self._table(0, rng).schema
        with replacing(path) as draft, pq.ParquetWriter(draft, schema) as writer:
            for first in range(0, rows, GROUP_ROWS):
                writer.write_table(self._table(min(GROUP_ROWS, rows - first), rng))

    def _write_packed(self, path: str, rows: int) -> None:
        rng, layout = np.random.default_rng(keys([path]).view(np.uint64)), _layout(self._params)
        frame = _framed if layout.summed else np.asarray
        step = GROUP_BYTES // layout.record_bytes + 1
        with replacing(path) as draft, open(draft, "wb") as file:
            if self._params.format.name == "Norm":
                sizes = rows, layout.labels, layout.dense, len(layout.slots)
                header = NORM_HEADER.pack(layout.summed, *sizes, 0, 0, 0)
                file.write(frame(np.frombuffer(header, np.uint8)[None]).tobytes())
            for first in range(0, rows, step):
                file.write(frame(self._records(layout, min(step, rows - first), rng)).tobytes())

    def _records(self, layout: Layout, rows: int, rng: np.random.Generator) -> np.ndarray:
        """A Norm file's labels are shares, as in Parquet, and a Raw file's are 0 or 1."""
        is_norm = self._params.format.name == "Norm"
        labels, dense = (rng.random((rows, n), np.float32) for n in (layout.labels, layout.dense))
        columns = [
            labels if is_norm else labels.round().astype("<f4" if layout.float_labels else "<i4"),
            dense if layout.float_dense else (100 * dense).astype("<i4"),
        ]
        offset, kind = 0, np.dtype(f"<u{layout.key_bytes}")
        for size, count in zip(self._params.slot_size_array, layout.slots, strict=True):
            ids = self._ids(size, rng.random((rows, count))).astype(kind) + kind.type(offset)
            columns += [np.full((rows, 1), count, "<i4"), ids] if is_norm else [ids]
            offset += size * is_norm
        return _bytes_of(*columns)

    def _table(self, rows: int, rng: np.random.Generator) -> pa.Table:
        params = self._params
        columns = [*rng.random((params.label_dim + params.dense_dim, rows), np.float32)]
        for size, most in zip(params.slot_size_array, _lengths(params), strict=True):
            offsets = np.concatenate([[0], np.cumsum(rng.integers(1, most + 1, rows))])
            ids = self._ids(size, rng.random(offsets[-1]))
            columns.append(ids if most == 1 else pa.ListArray.from_arrays(offsets, ids))
        return pa.table(columns, self._names)

    def _ids(self, size: int, uniform: np.ndarray) -> np.ndarray:
        params = self._params
        power = 1 - _EXPONENTS.get(params.power_law_type.name, params.alpha)
        if params.dist_type.name == "Uniform":
            ids = np.floor(uniform * size)
        else:
            ids = np.round((1 + uniform * (size**power - 1)) ** (1 / power)) - 1
        return np.asarray(ids).astype(np.int64 if params.i64_input_key else np.uint32)
