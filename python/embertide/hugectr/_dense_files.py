"""A network's weights in HugeCTR's order, with its initializers and its files."""

import math
import os
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.output import replacing
from ._layers import Entry

Floats = NDArray[np.float32]


class DenseWeights:
    def __init__(self, model: _core.Model, trained: Sequence[tuple[Entry, str]]) -> None:
        self._model, self._trained = model, trained
        self._layout, self._count = model.weight_layout()

    def _pieces(self, buffer: Floats) -> Iterator[tuple[Entry, bool, Floats]]:
        """Views of an array that is laid out like ours, and whether each is a bias."""
        for entry, name in self._trained:
            views = {}
            for part in ("weight", "bias"):
                if place := self._layout.get(f"{name}.{part}"):
                    first, rows, cols = place
                    views[part] = buffer[first : first + rows * cols].reshape(rows, cols)
            if entry["type"] == "MultiCross":
                for weight, bias in zip(views["weight"], views["bias"], strict=True):
                    yield from ((entry, False, weight), (entry, True, bias))
            elif entry["type"] == "WeightMultiply":
                yield entry, False, views["weight"]
            else:
                yield from ((entry, False, views["weight"].T), (entry, True, views["bias"]))

    def _views(self, buffer: Floats, state: bool) -> list[Floats]:
        arrays = buffer.reshape(-1, self._count)
        return [v for each in (arrays[1:] if state else arrays[:1]) for *_, v in self._pieces(each)]

    def initialise(self, seed: int) -> None:
        buffer, rng = self._model.read_network(), np.random.default_rng(seed)
        for entry, is_bias, view in self._pieces(buffer):
            view[...] = _draw(entry, is_bias, view.shape, rng)
        self._model.write_network(buffer)

    def save(self, path: str, state: bool = False, unit: float = 1.0) -> None:
        """The weights, or the optimizer's state times `unit`."""
        with replacing(path) as draft, open(draft, "wb") as file:
            for view in self._views(self._model.read_network(), state):
                file.write((view * np.float32(unit)).astype("<f4").tobytes())

    def load(self, path: str, state: bool = False, unit: float = 1.0) -> None:
        buffer = self._model.read_network()
        views = self._views(buffer, state)
        if (size := os.path.getsize(path)) != 4 * (count := sum(view.size for view in views)):
            raise ValueError(f"{path} has {size:,} bytes, but the model needs {count:,} floats")
        with open(path, "rb") as file:
            for view in views:
                view[...] = np.fromfile(file, "<f4", view.size).reshape(view.shape) / unit
        if not np.isfinite(buffer).all():
            raise ValueError(f"{path} holds NaN or infinity")
        self._model.write_network(buffer)


def _draw(entry: Entry, is_bias: bool, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    kind, choice = entry["type"], entry.get("bias_init" if is_bias else "weight_init", "Default")
    if kind == "MultiCross":
        fans = shape[0] * (1 if is_bias else 2)
        default = "Zero" if is_bias else "XavierUniform"
    elif kind == "WeightMultiply":
        fans, default = shape[0] + math.prod(shape), "XavierUniform"
    else:
        fans, default = (
            shape[1] + (0 if is_bias else shape[0]),
            "Default" if is_bias else "XavierNorm",
        )
    choice = default if choice == "Default" else choice
    # HugeCTR widens a normal to make up for a truncation that it never applies.
    deviation = {"XavierNorm": math.sqrt(2 / fans) / 0.879626, "Default": math.sqrt(1 / fans)}
    reach = {"Uniform": 1 / fans, "XavierUniform": math.sqrt(6 / fans), "Zero": 0.0}
    if choice in deviation:
        return rng.normal(0, deviation[choice], shape).astype(np.float32)
    if choice not in reach:
        raise ValueError(f"layer {entry['top']!r} has an unknown initializer, {choice!r}")
    return rng.uniform(-reach[choice], reach[choice], shape).astype(np.float32)
