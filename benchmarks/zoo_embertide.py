"""The zoo through the public interface, with its defaults."""

import time
from pathlib import Path

import embertide as et
from embertide._tools.training.named_model import MODELS
from embertide.features import Ids
from zoo_workloads import ZOO


def taobao(schema: et.Schema) -> et.Model:
    """HybridBackend's stacked DCNv2, whose one cross layer has a ReLU."""
    graph = et.Graph(schema)
    x = graph.concat([graph.dense(), graph.embeddings()])
    x = graph.multiply_add(x, graph.linear(x, x.width, "relu"), x)
    for units in (1024, 1024, 512, 256):
        x = graph.linear(x, units, "relu")
    optimizer = et.Adagrad(0.001, initial_accumulator_value=0.1)
    return et.Model(graph.output(graph.linear(x, 1)), optimizer=optimizer)


class EmbertideZoo:
    def __init__(self, name: str) -> None:
        self.name, self.workload = name, ZOO[name]
        self.model: et.Model | None = None

    def run(self, path: Path) -> float:
        """Opening, reading and shuffling the Parquet file are timed too."""
        features = [
            Ids(f"id_{i}", dim=each.dim, table=f"id_{i if each.shares is None else each.shares}")
            for i, each in enumerate(self.workload.fields)
        ]
        data = et.Dataset(path, "label_*", self.workload.batch, features=features)
        self.model = self.model or MODELS.get(self.name, taobao)(data.schema)
        started = time.perf_counter()
        self.model.fit(data, verbose=False)
        return time.perf_counter() - started
