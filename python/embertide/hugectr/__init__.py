"""HugeCTR's Python interface, as a translation onto Embertide's graph, store and trainer."""

from typing import NoReturn

from . import tools
from ._enums import (
    Check_t,
    DataReaderType_t,
    Distribution_t,
    Embedding_t,
    Initializer_t,
    Layer_t,
    MetricsType,
    Optimizer_t,
    PowerLaw_t,
    Regularizer_t,
    TrainPSType_t,
    Update_t,
)
from ._layers import DataReaderSparseParam, DenseLayer, Input, SparseEmbedding
from ._model import Model
from ._optimizer import CreateOptimizer
from ._settings import CreateETC, CreateHMemCache, CreateSolver, DataReaderParams
from .tools import DataGenerator, DataGeneratorParams

__all__ = [
    "Check_t",
    "CreateETC",
    "CreateHMemCache",
    "CreateOptimizer",
    "CreateSolver",
    "DataGenerator",
    "DataGeneratorParams",
    "DataReaderParams",
    "DataReaderSparseParam",
    "DataReaderType_t",
    "DenseLayer",
    "Distribution_t",
    "Embedding_t",
    "Initializer_t",
    "Input",
    "Layer_t",
    "MetricsType",
    "Model",
    "Optimizer_t",
    "PowerLaw_t",
    "Regularizer_t",
    "SparseEmbedding",
    "TrainPSType_t",
    "Update_t",
    "tools",
]


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(f"embertide.hugectr does not support {name}")
