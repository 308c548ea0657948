"""A DCN in HugeCTR's interface, trained on two days of data through its Embedding Training Cache.

Only the import differs from a script for HugeCTR. Its generator's labels are noise, so this one
replaces them with labels that can be learned.
"""

import argparse
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import embertide.hugectr as hugectr
from embertide.hugectr.tools import DataGenerator, DataGeneratorParams, generate_keyset

SLOTS = [2000, 500, 40, 8]
DENSE, DIM = 3, 8


def write_day(folder: Path, rows: int) -> tuple[str, str, str]:
    """Returns its file list, its keyset and its evaluation's file list."""
    lists = [str(folder / name) for name in ("file_list.txt", "file_list_test.txt")]
    sizes = {"num_files": 2, "eval_num_files": 1, "num_samples_per_file": rows // 2}
    parquet = hugectr.DataReaderType_t.Parquet
    DataGenerator(
        DataGeneratorParams(parquet, 1, DENSE, 4, True, *lists, SLOTS, **sizes)
    ).generate()
    for path in folder.glob("*/*.parquet"):
        table = pq.read_table(path)
        logits = sum(np.sin(table[name].to_numpy() * 2.5) for name in table.column_names[-4:])
        clicks = table["label0"].to_numpy() < 1 / (1 + np.exp(-2 * logits))
        pq.write_table(table.set_column(0, "label0", [clicks.astype(np.float32)]), path)
    generate_keyset(folder / "train", folder / "keyset", SLOTS, range(1 + DENSE, 5 + DENSE))
    return lists[0], str(folder / "keyset"), lists[1]


def new_model(day: tuple[str, str, str], out: Path) -> hugectr.Model:
    solver = hugectr.CreateSolver(batchsize=256, lr=0.005, i64_input_key=True, repeat_dataset=False)
    reader = hugectr.DataReaderParams(hugectr.DataReaderType_t.Parquet, *day, slot_size_array=SLOTS)
    optimizer = hugectr.CreateOptimizer(hugectr.Optimizer_t.Adam, hugectr.Update_t.Local)
    cache = hugectr.CreateETC([hugectr.TrainPSType_t.Staged], [out / "rows"])
    model = hugectr.Model(solver, reader, optimizer, cache)
    ids = hugectr.DataReaderSparseParam("ids", 1, True, len(SLOTS))
    model.add(hugectr.Input(1, "label", DENSE, "dense", [ids]))
    kind = hugectr.Embedding_t.DistributedSlotSparseEmbeddingHash
    model.add(hugectr.SparseEmbedding(kind, 100, DIM, "sum", "rows", "ids", optimizer=optimizer))
    for name, bottoms, top, options in [
        ("Reshape", ["rows"], "flat", {"leading_dim": DIM * len(SLOTS)}),
        ("Concat", ["flat", "dense"], "features", {}),
        ("MultiCross", ["features"], "crossed", {"num_layers": 2}),
        ("InnerProduct", ["features"], "hidden", {"num_output": 64}),
        ("ReLU", ["hidden"], "deep", {}),
        ("Concat", ["deep", "crossed"], "both", {}),
        ("InnerProduct", ["both"], "logit", {"num_output": 1}),
        ("BinaryCrossEntropyLoss", ["logit", "label"], "loss", {}),
    ]:
        model.add(hugectr.DenseLayer(hugectr.Layer_t[name], bottoms, [top], **options))
    model.compile()
    return model


def main(arguments: list[str] | None = None) -> list[float]:
    """Returns the AUC before and after each day."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--rows", type=int, default=200_000, help="a day")
    options = parser.parse_args(arguments)
    days = [write_day(options.out / f"day{number}", options.rows) for number in range(2)]
    model, scores = new_model(days[0], options.out), []
    model.summary()
    for day in days:
        model.set_source(*day)
        scores.append(dict(model.get_eval_metrics())["AUC"])
        model.fit(num_epochs=1)
        scores.append(dict(model.get_eval_metrics())["AUC"])
        print("AUC on this day's evaluation data: {:.4f} before, {:.4f} after".format(*scores[-2:]))
    model.graph_to_json(options.out / "dcn.json")
    model.save_params_to_files(options.out / "dcn")
    return scores


if __name__ == "__main__":
    main()
