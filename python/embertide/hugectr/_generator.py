"""HugeCTR's data generator, for Parquet. As in HugeCTR, its labels are noise."""

import json
import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .._base.arguments import PathLike, positive, whole
from .._base.output import replacing
from .._tables.keys import keys
from ._enums import Check_t, DataReaderType_t, Distribution_t, PowerLaw_t
from ._settings import check_member

GROUP_ROWS = 1 << 17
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
    # HugeCTR reads these for other formats only.
    num_samples: int = 5242880
    eval_num_samples: int = 1310720
    float_label_dense: bool = False
    num_threads: int = 1

    def __post_init__(self) -> None:
        check_member("format", self.format, DataReaderType_t, "Parquet")
        check_member("dist_type", self.dist_type, Distribution_t)
        check_member("power_law_type", self.power_law_type, PowerLaw_t)
        for name in ("label_dim", "num_slot", "num_files", "num_samples_per_file"):
            whole(name, getattr(self, name))
        for name in ("dense_dim", "eval_num_files"):
            whole(name, getattr(self, name), 0)
        if positive("alpha", self.alpha) == 1:
            raise ValueError("alpha must not be 1")
        lists = {"slot_size_array": self.slot_size_array, "nnz_array": _lengths(self)}
        for name, values in lists.items():
            if len(values) != self.num_slot:
                raise ValueError(f"{name} has {len(values)} entries for {self.num_slot} slots")
            for each in values:
                whole(f"an entry of {name}", each, 1, 2**53 if self.i64_input_key else 2**32)


def _lengths(params: DataGeneratorParams) -> Sequence[int]:
    return params.nnz_array or [1] * params.num_slot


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
        self._write_set(os.fspath(self._params.source), "train", self._params.num_files)
        self._write_set(os.fspath(self._params.eval_source), "val", self._params.eval_num_files)

    def _write_set(self, list_path: str, name: str, count: int) -> None:
        if count == 0:
            return
        folder = os.path.join(os.path.dirname(list_path) or ".", name)
        paths = [os.path.join(folder, f"gen_{number}.parquet") for number in range(count)]
        rows = self._params.num_samples_per_file
        for path in paths:
            rng = np.random.default_rng(keys([path]).view(np.uint64))
            schema = self._table(0, rng).schema
            with replacing(path) as draft, pq.ParquetWriter(draft, schema) as writer:
                for first in range(0, rows, GROUP_ROWS):
                    writer.write_table(self._table(min(GROUP_ROWS, rows - first), rng))
        metadata = {"file_stats": [{"file_name": path, "num_rows": rows} for path in paths]} | {
            group: [{"col_name": self._names[i], "index": i} for i in places]
            for group, places in self._groups.items()
        }
        for path, text in {
            os.path.join(folder, "_metadata.json"): json.dumps(metadata),
            list_path: "".join(f"{line}\n" for line in [count, *paths]),
        }.items():
            with replacing(path) as draft, open(draft, "w", encoding="utf-8") as file:
                file.write(text)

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
