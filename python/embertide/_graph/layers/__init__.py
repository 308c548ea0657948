"""The engine's layers. Each is a method, which checks its shapes at once, and then its type."""

from typing import cast

from ..tensor import Tensor
from .activations import ACTIVATIONS, Activations
from .arithmetic import Arithmetic
from .base import LAYER_TYPES, Name
from .products import Products
from .ragged import Ragged
from .sequences import Sequences
from .shapes import Shapes
from .vectors import Vectors

__all__ = ["ACTIVATIONS", "LAYER_TYPES", "Layers", "Name", "graph_of"]


class Layers(Products, Activations, Arithmetic, Shapes, Ragged, Sequences, Vectors):
    """A layer's `name` defaults to its type and a number. It settles the starting weights."""


def graph_of(x: Tensor) -> Layers:
    return cast(Layers, x.graph)
