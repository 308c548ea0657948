"""A network's weights in HugeCTR's order, with its initializers and its files."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.output import replacing
from ._layers import Entry
from ._optimizer import StateUnit

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Parameter:
    """One array of HugeCTR's file: the engine's of this `name`, one `row` of it, or it `turned`."""

    entry: Entry
    role: str  # weight, bias, gamma or beta
    name: str | None  # None for `width` values that the file has, and no layer uses
    turned: bool = False
    row: int | None = None
    inputs: int = 0  # of its layer
    width: int = 0


class DenseWeights:
    def __init__(
        self, model: _core.Model, parameters: Sequence[Parameter], units: Sequence[StateUnit]
    ) -> None:
        self._model, self._parameters, self._units = model, parameters, units
        self._layout, self._count = model.weight_layout()

    def _view(self, buffer: Floats, parameter: Parameter) -> Floats:
        """Of an array that is laid out like ours."""
        if parameter.name is None:
            return np.zeros((1, parameter.width), np.float32)
        first, rows, cols = self._layout[parameter.name]
        view = buffer[first : first + rows * cols].reshape(rows, cols)
        return (
            view.T if parameter.turned else view if parameter.row is None else view[parameter.row]
        )

    def _views(self, buffer: Floats, state: bool) -> Iterator[tuple[Floats, StateUnit]]:
        weights, rest = np.split(buffer, [self._count])  # running statistics have no state
        others = np.split(rest, len(self._units)) if self._units else []
        arrays = zip(others, self._units, strict=True) if state else [(weights, StateUnit())]
        for array, unit in arrays:
            yield from ((self._view(array, each), unit) for each in self._parameters)

    def initialise(self, seed: int) -> None:
        buffer, rng = self._model.read_network(), np.random.default_rng(seed)
        for each in self._parameters:
            view = self._view(buffer, each)
            view[...] = _draw(each, view.shape, rng)
        self._model.write_network(buffer)

    def save(self, path: str, state: bool = False) -> None:
        """The weights, or the optimizer's state."""
        with replacing(path) as draft, open(draft, "wb") as file:
            for view, unit in self._views(self._model.read_network(), state):
                file.write(unit.theirs(view).astype("<f4").tobytes())

    def load(self, path: str, state: bool = False) -> None:
        buffer = self._model.read_network()
        views = list(self._views(buffer, state))
        if (size := os.path.getsize(path)) != 4 * (count := sum(view.size for view, _ in views)):
            raise ValueError(f"{path} has {size:,} bytes, but the model needs {count:,} floats")
        with open(path, "rb") as file:
            for view, unit in views:
                view[...] = unit.ours(np.fromfile(file, "<f4", view.size).reshape(view.shape))
        if not np.isfinite(buffer).all():
            raise ValueError(f"{path} holds NaN or infinity")
        self._model.write_network(buffer)


def _usual(parameter: Parameter, shape: tuple[int, ...]) -> tuple[int, str]:
    """The fans that scale its initializers, and its default one."""
    entry, is_bias = parameter.entry, parameter.role == "bias"
    if entry["type"] == "LayerNorm":
        return 2 * shape[1], "One" if parameter.role == "gamma" else "Zero"
    if entry["type"] == "MultiCross":
        weights = "XavierNorm" if entry.get("projection_dim") else "XavierUniform"
        return (parameter.inputs, "Zero") if is_bias else (2 * parameter.inputs, weights)
    if entry["type"] == "WeightMultiply":
        return shape[0] + math.prod(shape), "XavierUniform"
    fans = shape[1] + (0 if is_bias else shape[0])
    return fans, "Uniform" if entry["type"] == "MLP" else "Default" if is_bias else "XavierNorm"


def _draw(parameter: Parameter, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    entry, (fans, default) = parameter.entry, _usual(parameter, shape)
    choice = entry.get(f"{parameter.role}_init", "Default").replace("Default", default)
    # HugeCTR widens a normal to make up for a truncation that it never applies.
    deviation = {"XavierNorm": math.sqrt(2 / fans) / 0.879626, "Default": math.sqrt(1 / fans)}
    uniform = parameter.inputs**-0.5 if entry["type"] == "MLP" else 1 / fans
    reach = {"Uniform": uniform, "XavierUniform": math.sqrt(6 / fans), "Zero": 0.0}
    if choice == "One":
        return np.ones(shape, np.float32)
    if choice in deviation:
        return rng.normal(0, deviation[choice], shape).astype(np.float32)
    if choice not in reach:
        raise ValueError(f"layer {entry['top']!r} has an unknown initializer, {choice!r}")
    return rng.uniform(-reach[choice], reach[choice], shape).astype(np.float32)
