"""Embertide's tables and reader inside a PyTorch training loop."""

try:
    import torch as _torch  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("embertide.torch needs PyTorch: pip install torch") from error

from ._accelerate import accelerate
from ._averaging import average_gradients
from ._bags import Bags
from ._layers import Embedding, EmbeddingBag, EmbeddingCollection, FieldRows, store_of
from ._loader import Batch, Loader
from ._plain import to_plain
from ._saving import load, save

__all__ = [
    "Bags",
    "Batch",
    "Embedding",
    "EmbeddingBag",
    "EmbeddingCollection",
    "FieldRows",
    "Loader",
    "accelerate",
    "average_gradients",
    "load",
    "save",
    "store_of",
    "to_plain",
]
