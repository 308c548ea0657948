"""Embertide trains recommendation and click-through models with very large embedding tables."""

from importlib.metadata import version as _version

from . import _old_names, features, models
from ._data.reading.batch import Batch, Batches
from ._data.reading.dataset import Dataset
from ._data.schema.schema import Schema
from ._dist.group import alone, rank, world_size
from ._dist.parallel import parallel
from ._dist.slices import shard
from ._graph.graph import Graph
from ._graph.tensor import Tensor
from ._model.checkpoints import checkpoints
from ._model.definition import TableOptions
from ._model.export import export
from ._model.model import Model, load
from ._serve.cmake import cmake_prefix
from ._serve.predictor import Predictor
from ._tables.initializers import Constant, Initializer, Normal, TruncatedNormal, Uniform
from ._tables.keys import keys
from ._tables.optimizers import FTRL, SGD, Adagrad, Adam, AdamW, Optimizer, RowWiseAdagrad
from ._tables.store import Store
from ._tables.table import Table
from ._tools.check import check
from ._tools.convert import convert
from ._tools.generate import generate
from ._tools.inspect import inspect
from ._tools.profile.loop import Profile, profile
from ._tools.score import evaluate, predict
from ._tools.training.run import train

__version__ = _version("embertide")
_old_names.register()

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
    "evaluate",
    "export",
    "features",
    "generate",
    "inspect",
    "keys",
    "load",
    "models",
    "parallel",
    "predict",
    "profile",
    "rank",
    "shard",
    "train",
    "world_size",
]
