"""Embertide trains recommendation and click-through models with very large embedding tables."""

from importlib.metadata import version as _version

from . import features, models
from ._check import check
from ._checkpoints import checkpoints
from ._cmake import cmake_prefix
from ._convert import convert
from ._data.batch import Batch, Batches
from ._data.dataset import Dataset
from ._data.schema import Schema
from ._definition import TableOptions
from ._dist.group import alone, rank, world_size
from ._dist.parallel import parallel
from ._dist.slices import shard
from ._generate import generate
from ._graph.graph import Graph
from ._graph.tensor import Tensor
from ._initializers import Constant, Initializer, Normal, TruncatedNormal, Uniform
from ._inspect import inspect
from ._keys import keys
from ._model import Model, load
from ._optimizers import FTRL, SGD, Adagrad, Adam, AdamW, Optimizer, RowWiseAdagrad
from ._profile.loop import Profile, profile
from ._serve.export import export
from ._serve.predictor import Predictor
from ._store import Store
from ._table import Table

__version__ = _version("embertide")

__all__ = [
    "FTRL",
    "SGD",
    "Adagrad",
    "Adam",
    "AdamW",
    "Batch",
    "Batches",
    "Constant",
    "Dataset",
    "Graph",
    "Initializer",
    "Model",
    "Normal",
    "Optimizer",
    "Predictor",
    "Profile",
    "RowWiseAdagrad",
    "Schema",
    "Store",
    "Table",
    "TableOptions",
    "Tensor",
    "TruncatedNormal",
    "Uniform",
    "alone",
    "check",
    "checkpoints",
    "cmake_prefix",
    "convert",
    "export",
    "features",
    "generate",
    "inspect",
    "keys",
    "load",
    "models",
    "parallel",
    "profile",
    "rank",
    "shard",
    "world_size",
]
