"""HugeCTR's Python interface, as a translation onto Embertide's graph, store and trainer."""

from typing import NoReturn

from . import tools
from ._collections import EmbeddingCollectionConfig, EmbeddingTableConfig
from ._enums import (
    Activation_t,
    Alignment_t,
    AllReduceAlgo,
    Check_t,
    CommunicationStrategy,
    CommunicationType,
    DataReaderType_t,
    DeviceLayout,
    Distribution_t,
    Embedding_t,
    FcPosition_t,
    HybridEmbeddingType,
    Initializer_t,
    Layer_t,
    LrPolicy_t,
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
from ._settings import CreateETC, CreateHMemCache, CreateSolver, DataReaderParams, TrainingCallback
from ._unused import AsyncParam, DenseLayerComputeConfig, DenseLayerSwitchs, HybridEmbeddingParam
from .tools import DataGenerator, DataGeneratorParams

ModelPerfExt = Model

__all__ = [
    "Activation_t",
    "Alignment_t",
    "AllReduceAlgo",
    "AsyncParam",
    "Check_t",
    "CommunicationStrategy",
    "CommunicationType",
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
    "DenseLayerComputeConfig",
    "DenseLayerSwitchs",
    "DeviceLayout",
    "Distribution_t",
    "EmbeddingCollectionConfig",
    "EmbeddingTableConfig",
    "Embedding_t",
    "FcPosition_t",
    "HybridEmbeddingParam",
    "HybridEmbeddingType",
    "Initializer_t",
    "Input",
    "Layer_t",
    "LrPolicy_t",
    "MetricsType",
    "Model",
    "ModelPerfExt",
    "Optimizer_t",
    "PowerLaw_t",
    "Regularizer_t",
    "SparseEmbedding",
    "TrainPSType_t",
    "TrainingCallback",
    "Update_t",
    "tools",
]


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(f"embertide.hugectr does not support {name}")
