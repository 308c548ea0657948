"""Embertide's tables and reader inside TensorFlow 2 and Keras 3."""

try:
    import tensorflow as _tensorflow  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "embertide.tensorflow needs TensorFlow: pip install tensorflow"
    ) from error
import keras as _keras

if _keras.backend.backend() != "tensorflow":
    raise ImportError("embertide.tensorflow needs Keras on its TensorFlow back end")

from ._accelerate import accelerate
from ._averaging import average_gradients
from ._dataset import as_dataset
from ._layers import Embedding, EmbeddingCollection
from ._plain import to_plain
from ._saving import load, save, store_of
from ._step import apply_gradients

__all__ = [
    "Embedding",
    "EmbeddingCollection",
    "accelerate",
    "apply_gradients",
    "as_dataset",
    "average_gradients",
    "load",
    "save",
    "store_of",
    "to_plain",
]
