"""Two labels, each with its own gate over shared experts."""

from common import draw, layer, write_parquet

import embertide.hugectr as hugectr

SIZES, LABELS, EXPERTS = [40, 30, 20], ["click", "buy"], range(2)
sets = draw(SIZES, dense=0, labels=2)
train, test = (write_parquet(name, rows) for name, rows in sets.items())

solver = hugectr.CreateSolver(batchsize=64, batchsize_eval=640, lr=0.01)
reader = hugectr.DataReaderParams(
    hugectr.DataReaderType_t.Parquet, [train], eval_source=test, slot_size_array=SIZES
)
model = hugectr.Model(solver, reader, hugectr.CreateOptimizer(hugectr.Optimizer_t.Adam))
model.add(
    hugectr.Input(
        label_dims=[1, 1],
        label_names=LABELS,
        dense_dim=0,
        dense_name="dense",
        data_reader_sparse_param_array=[hugectr.DataReaderSparseParam("ids", 1, True, 3)],
    )
)
local = hugectr.Embedding_t.LocalizedSlotSparseEmbeddingHash
model.add(hugectr.SparseEmbedding(local, 8, 4, "sum", "rows", "ids"))
model.add(layer("Reshape", "rows", "x", leading_dim=12))
for i in EXPERTS:
    model.add(layer("InnerProduct", "x", f"hidden{i}", num_output=8))
    model.add(layer("ReLU", f"hidden{i}", f"expert{i}"))
for task in LABELS:
    model.add(layer("InnerProduct", "x", f"{task}_gate", num_output=len(EXPERTS)))
    model.add(layer("Softmax", f"{task}_gate", f"{task}_shares"))
    for i in EXPERTS:
        model.add(layer("Slice", f"{task}_shares", f"{task}_share{i}", ranges=[(i, i + 1)]))
        model.add(layer("Scale", f"{task}_share{i}", f"{task}_wide{i}", axis=0, factor=8))
        model.add(layer("ElementwiseMultiply", f"expert{i} {task}_wide{i}", f"{task}_part{i}"))
    model.add(layer("Add", " ".join(f"{task}_part{i}" for i in EXPERTS), f"{task}_mix"))
    model.add(layer("InnerProduct", f"{task}_mix", f"{task}_logit", num_output=1))
for task in reversed(LABELS):
    model.add(layer("BinaryCrossEntropyLoss", f"{task}_logit {task}", f"{task}_loss"))
model.compile(loss_names=LABELS, loss_weights=[0.7, 0.3])
model.fit(max_iter=200, display=100, eval_interval=100)
