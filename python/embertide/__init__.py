"""Embertide trains recommendation and click-through models with very large embedding tables."""

import importlib as _importlib
import typing as _typing

from . import _old_names

# A name is imported when it is first used, so that a program pays only for the parts that it uses.
if _typing.TYPE_CHECKING:
    from . import features, models
    from ._data.events.events import Events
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
    from ._serve.cluster import predict_ray, predict_spark
    from ._serve.cmake import cmake_prefix
    from ._serve.predictor import Predictor
    from ._serve.server.command import serve
    from ._tables.initializers import Constant, Initializer, Normal, TruncatedNormal, Uniform
    from ._tables.keys import keys
    from ._tables.optimizers import (
        FTRL,
        SGD,
        Adagrad,
        Adam,
        AdamW,
        Optimizer,
        RowWiseAdagrad,
        RowWiseAdam,
    )
    from ._tables.store import Store
    from ._tables.table import Table
    from ._tools.check import check
    from ._tools.convert import convert
    from ._tools.explain.job import explain
    from ._tools.generate import generate
    from ._tools.inspect import inspect
    from ._tools.profile.loop import Profile, profile
    from ._tools.recommend import recommend, similar
    from ._tools.score import evaluate, predict
    from ._tools.training.revision import revise
    from ._tools.training.run import train

    __version__: str
else:
    _NAMES_IN = {
        "._data.events.events": "Events",
        "._data.reading.batch": "Batch Batches",
        "._data.reading.dataset": "Dataset",
        "._data.schema.schema": "Schema",
        "._dist.group": "alone rank world_size",
        "._dist.parallel": "parallel",
        "._dist.slices": "shard",
        "._graph.graph": "Graph",
        "._graph.tensor": "Tensor",
        "._model.checkpoints": "checkpoints",
        "._model.definition": "TableOptions",
        "._model.export": "export",
        "._model.model": "Model load",
        "._serve.cluster": "predict_ray predict_spark",
        "._serve.cmake": "cmake_prefix",
        "._serve.predictor": "Predictor",
        "._serve.server.command": "serve",
        "._tables.initializers": "Constant Initializer Normal TruncatedNormal Uniform",
        "._tables.keys": "keys",
        "._tables.optimizers": "FTRL SGD Adagrad Adam AdamW Optimizer RowWiseAdagrad RowWiseAdam",
        "._tables.store": "Store",
        "._tables.table": "Table",
        "._tools.check": "check",
        "._tools.convert": "convert",
        "._tools.explain.job": "explain",
        "._tools.generate": "generate",
        "._tools.inspect": "inspect",
        "._tools.profile.loop": "Profile profile",
        "._tools.recommend": "recommend similar",
        "._tools.score": "evaluate predict",
        "._tools.training.revision": "revise",
        "._tools.training.run": "train",
    }

    def __getattr__(name: str) -> object:
        if name in ("features", "models"):
            return _importlib.import_module(f".{name}", __name__)
        if name == "__version__":
            return _importlib.import_module("importlib.metadata").version(__name__)
        for home, names in _NAMES_IN.items():
            if name in names.split():
                globals()[name] = getattr(_importlib.import_module(home, __name__), name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__, "__version__"})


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
    "Events",
    "Graph",
    "Initializer",
    "Model",
    "Normal",
    "Optimizer",
    "Predictor",
    "Profile",
    "RowWiseAdagrad",
    "RowWiseAdam",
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
    "explain",
    "export",
    "features",
    "generate",
    "inspect",
    "keys",
    "load",
    "models",
    "parallel",
    "predict",
    "predict_ray",
    "predict_spark",
    "profile",
    "rank",
    "recommend",
    "revise",
    "serve",
    "shard",
    "similar",
    "train",
    "world_size",
]
