"""What a layer's definition is made of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from ..._base.face import Face
from ..parts import Parts
from ..tensor import Tensor

Name: TypeAlias = str | None
Form = TypeVar("Form", bound=Callable[..., str])

MAX_WIDTH = 2**24


@dataclass(frozen=True)
class LayerType:
    """The range of a graph's output tells whether it is in a regression label's units."""

    onnx: Callable[..., str]
    """From an `Onnx` and the values of the layer's inputs to its own value, in inference."""
    sets_range: bool
    """Whether it bounds or scales what it reads, as an activation or a factor does."""
    keeps_range: bool
    """Whether its range is set wherever those of all its inputs are."""


LAYER_TYPES: dict[str, LayerType] = {}


def layer_type(
    *kinds: str, sets_range: bool = False, keeps_range: bool = False
) -> Callable[[Form], Form]:
    """Defines the types of these names by their ONNX form, which it decorates."""

    def define(form: Form) -> Form:
        LAYER_TYPES.update(dict.fromkeys(kinds, LayerType(form, sets_range, keeps_range)))
        return form

    return define


class Builder(Face[Parts]):
    def __getitem__(self, name: str) -> Tensor:
        return self._inner.tensors[name]

    def _layer(self, kind: str, inputs: Sequence[Tensor], name: Name, /, **settings: Any) -> Tensor:
        return self._inner.add_layer(kind, inputs, name, settings)
