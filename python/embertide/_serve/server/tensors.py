"""The Open Inference Protocol, whatever carries it: tensors to scores, and metadata."""

import itertools
import math
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import embertide as et

from .limits import MOST_DEPTH, check_columns, check_values
from .metrics import Scores
from .service import Served, Service
from .signature import OUTPUT

LENGTHS = ".lengths"

_NUMBERS: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype("u1"),
    "BF16": np.dtype("<u2"),
    **{f"INT{bits}": np.dtype(f"<i{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"UINT{bits}": np.dtype(f"<u{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"FP{bits}": np.dtype(f"<f{bits // 8}") for bits in (16, 32, 64)},
}
_LENGTH = struct.Struct("<I")

Raw = bytes | memoryview


@dataclass
class Tensor:
    """`data` is its binary form, or a list of its values, which may be nested."""

    name: str
    datatype: str
    shape: Sequence[int]
    data: Raw | list[Any]

    def refusal(self, cause: str) -> ValueError:
        return ValueError(f"input {self.name!r} {cause}")

    def values(self) -> Any:
        """A flat array or list."""
        if self.datatype != "BYTES" and self.datatype not in _NUMBERS:
            raise self.refusal(f"has the unknown datatype {self.datatype!r}")
        if len(self.shape) > MOST_DEPTH or min(self.shape or [0]) < 0:
            raise self.refusal(f"cannot have the shape {list(self.shape)}")
        check_values(count := math.prod(self.shape))
        if isinstance(self.data, list):
            values = self._listed(self.data)
        elif self.datatype == "BYTES":
            values = self._strings(self.data, count)
        else:
            values = self._numbers(self.data, count)
        if len(values) != count:
            raise self.refusal(f"has {len(values):,} values, but the shape {list(self.shape)}")
        return values

    def _numbers(self, raw: Raw, count: int) -> Any:
        kind = _NUMBERS[self.datatype]
        if len(raw) != count * kind.itemsize:
            raise self.refusal(f"has {len(raw):,} bytes, not {count * kind.itemsize:,}")
        values = np.frombuffer(bytes(raw), kind)  # a copy is aligned
        if self.datatype == "BF16":
            return (values.astype(np.uint32) << 16).view(np.float32)
        if self.datatype == "BOOL":
            return (values != 0).view(np.uint8)
        return values.astype(np.float32) if self.datatype == "FP16" else values

    def _strings(self, raw: Raw, count: int) -> list[Any]:
        found: list[bytes] = []
        whole, end = bytes(raw), 0
        while end + _LENGTH.size <= len(whole) and len(found) < count:
            start = end + _LENGTH.size
            end = start + _LENGTH.unpack_from(whole, end)[0]
            found.append(whole[start:end])
        if end != len(whole):
            raise self.refusal(f"does not hold {count:,} strings, each after its length")
        return _as_text(found)

    def _listed(self, values: list[Any]) -> list[Any]:
        while (kinds := set(map(type, values))) == {list}:
            if len(set(map(len, values))) > 1:
                raise self.refusal(f"has rows of unequal length; add {self.name + LENGTHS!r}")
            values = list(itertools.chain.from_iterable(values))
        if self.datatype == "BYTES":
            allowed: set[type] = {str, bytes}
        elif self.datatype == "BOOL":
            allowed = {bool}
        else:
            allowed = {int} if "INT" in self.datatype else {int, float}
        for kind in kinds - allowed - {type(None)}:
            raise self.refusal(f"is {self.datatype}, but holds a value of type {kind.__name__}")
        if "INT" in self.datatype:
            ends, present = np.iinfo(_NUMBERS[self.datatype]), list(filter(None, values))
            if present and not ends.min <= min(present) <= max(present) <= ends.max:
                raise self.refusal(f"holds a value beyond the range of {self.datatype}")
        return _as_text(values) if bytes in kinds else values


def _as_text(strings: list[bytes]) -> list[Any]:
    """Either gives the same keys, but the predictor reads text faster."""
    try:
        return list(map(bytes.decode, strings))
    except UnicodeDecodeError:
        return strings


def infer(
    service: Service, served: Served, inputs: Sequence[Tensor], outputs: Iterable[str]
) -> Scores:
    """An input of one row goes with every row of the others."""
    for name in set(outputs) - {OUTPUT}:
        raise ValueError(f"there is no output {name!r}; the model's is {OUTPUT!r}")
    check_columns(len(inputs))
    named: dict[str, Tensor] = {}
    for tensor in inputs:
        if named.setdefault(tensor.name, tensor) is not tensor:
            raise tensor.refusal("is given twice")
    lengths = {
        name: named.pop(name + LENGTHS)
        for name in list(named)
        if name + LENGTHS in named and name + LENGTHS not in served.predictor.columns
    }
    counts = {name: (lengths.get(name, each).shape or [1])[0] for name, each in named.items()}
    if len(sizes := set(counts.values()) - {1}) > 1:
        raise ValueError(f"the inputs differ in their numbers of rows: {sorted(sizes)}")
    service.limits.check_rows(rows := min(sizes, default=1))
    check_values(rows * len(named))
    columns, shared = {}, {}
    for name, tensor in named.items():
        if name in lengths:
            column = _ragged(tensor, lengths[name])
        else:
            column = _rows(tensor, counts[name], name in served.signature.lists)
        if counts[name] == 1:
            shared[name] = _as_list(column)[0]
        else:
            columns[name] = column
    return service.score(served, rows, columns, shared)


def _rows(tensor: Tensor, rows: int, holds_lists: bool) -> Any:
    values, width = tensor.values(), math.prod(tensor.shape[1:])
    if width == 1 and not (holds_lists and len(tensor.shape) > 1):
        if holds_lists:
            raise tensor.refusal(f"holds lists: give it two dimensions, or add {LENGTHS}")
        return values
    if isinstance(values, np.ndarray) and len(values):
        return values.reshape(rows, width)
    return [list(values[row * width : (row + 1) * width]) for row in range(rows)]


def _ragged(tensor: Tensor, lengths: Tensor) -> list[Any]:
    """The rows' values lie end to end, or each row is padded to the second dimension."""
    values, sizes = _as_list(tensor.values()), _as_list(lengths.values())
    whole = "INT" in lengths.datatype and None not in sizes and min(sizes, default=0) >= 0
    if not whole or len(sizes) != (lengths.shape or [1])[0]:
        raise lengths.refusal("must hold a whole number of 0 or more for each row")
    if len(tensor.shape) == 2:
        fits = tensor.shape[0] == len(sizes) and max(sizes, default=0) <= tensor.shape[1]
        starts: Iterable[int] = itertools.count(0, tensor.shape[1])
    else:
        fits, starts = sum(sizes) == len(values), itertools.accumulate(sizes, initial=0)
    if not fits:
        raise lengths.refusal(f"does not fit the shape {list(tensor.shape)} of {tensor.name!r}")
    return [values[start : start + size] for start, size in zip(starts, sizes, strict=False)]


def _as_list(values: Any) -> list[Any]:
    listed: list[Any] = values.tolist() if isinstance(values, np.ndarray) else values
    return listed


def server_metadata() -> dict[str, Any]:
    return {"name": "embertide", "version": et.__version__, "extensions": ["binary_tensor_data"]}


def model_metadata(service: Service, served: Served) -> dict[str, Any]:
    return {
        "name": service.name,
        "versions": [served.revision],
        "platform": "embertide",
        "inputs": served.signature.inputs,
        "outputs": [served.signature.output],
    }


def described(scores: Scores) -> dict[str, Any]:
    return {"name": OUTPUT, "datatype": "FP32", "shape": scores.shape}
