"""Times the `dcn` workload written in HugeCTR's interface beside the native model."""

import argparse
import json
import time
from pathlib import Path

import pyarrow.parquet as pq

import embertide.hugectr as hugectr
from figures import record
from processes import Worker
from speed import compare
from workloads import DENSE, DIM, WORKLOADS, write_round

WORKLOAD = WORKLOADS["dcn"]


def write_data_set(folder: Path, number: int) -> Path:
    """The native side reads the folder, and the other its list."""
    path = write_round(WORKLOAD, folder, number)
    files = sorted(path.glob("*.parquet"))
    names = list(enumerate(pq.read_schema(files[0]).names))
    metadata = {
        group: [{"col_name": name, "index": i} for i, name in names if name.startswith(prefix)]
        for group, prefix in {"labels": "click", "conts": "dense_", "cats": "id_"}.items()
    }
    (path / "_metadata.json").write_text(json.dumps(metadata))
    (path / "_file_list.txt").write_text("\n".join(map(str, [len(files), *files])))
    return path


class Translated:
    def __init__(self) -> None:
        self.model: hugectr.Model | None = None

    def build(self, source: Path) -> hugectr.Model:
        slots, parquet = len(WORKLOAD.sizes), hugectr.DataReaderType_t.Parquet
        model = hugectr.Model(
            hugectr.CreateSolver(batchsize=WORKLOAD.batch, repeat_dataset=False),
            hugectr.DataReaderParams(parquet, source, slot_size_array=WORKLOAD.sizes),
            hugectr.CreateOptimizer(),
        )
        ids = hugectr.DataReaderSparseParam("ids", 1, True, slots)
        model.add(hugectr.Input(1, "label", DENSE, "dense", [ids]))
        kind = hugectr.Embedding_t.DistributedSlotSparseEmbeddingHash
        model.add(hugectr.SparseEmbedding(kind, 5000, DIM, "sum", "rows", "ids"))

        def add(name: str, bottoms: str, top: str, **options: float) -> None:
            model.add(hugectr.DenseLayer(hugectr.Layer_t[name], bottoms.split(), [top], **options))

        add("Reshape", "rows", "flat", leading_dim=slots * DIM)
        add("Concat", "flat dense", "x0")
        add("MultiCross", "x0", "crossed", num_layers=WORKLOAD.cross_layers)
        for i, units in enumerate(WORKLOAD.hidden):
            add("InnerProduct", f"x{i}", f"product{i}", num_output=units)
            add("ReLU", f"product{i}", f"relu{i}")
            add("Dropout", f"relu{i}", f"x{i + 1}", dropout_rate=WORKLOAD.dropout)
        add("Concat", f"x{len(WORKLOAD.hidden)} crossed", "both")
        add("InnerProduct", "both", "logit", num_output=1)
        add("BinaryCrossEntropyLoss", "logit label", "loss")
        model.compile()
        return model

    def run(self, path: Path) -> float:
        self.model = self.model or self.build(path / "_file_list.txt")
        self.model.set_source(path / "_file_list.txt")
        started = time.perf_counter()
        self.model.fit(num_epochs=1)
        return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    sides = {
        "translated": [Worker("translated", "Translated")],
        "native": [Worker("embertide_side", "EmbertideSide", WORKLOAD)],
    }
    rounds = parser.parse_args().rounds
    times = compare("dcn", sides, write_data_set, WORKLOAD.steps, {"native": 0.95}, rounds)
    translated, native = times["native"]
    record("translated", "dcn", ratio=native / translated)


if __name__ == "__main__":
    main()
