"""DLRM from Raw files, whose slots get their offsets from the embedding."""

from common import ROWS, draw, layer, write_raw

import embertide.hugectr as hugectr

SIZES = [40, 30, 20]
sets = draw(SIZES, dense=3)
train, test = (write_raw(f"{name}.bin", rows) for name, rows in sets.items())

solver = hugectr.CreateSolver(batchsize=64, batchsize_eval=640, lr=0.5, warmup_steps=20)
reader = hugectr.DataReaderParams(
    hugectr.DataReaderType_t.Raw,
    [train],
    eval_source=test,
    num_samples=ROWS["train"],
    eval_num_samples=ROWS["test"],
)
model = hugectr.Model(solver, reader, hugectr.CreateOptimizer(hugectr.Optimizer_t.SGD))
model.add(hugectr.Input(1, "label", 3, "dense", [hugectr.DataReaderSparseParam("ids", 1, True, 3)]))
one_hot = hugectr.Embedding_t.LocalizedSlotSparseEmbeddingOneHot
model.add(hugectr.SparseEmbedding(one_hot, 8, 8, "sum", "rows", "ids", SIZES))
model.add(layer("InnerProduct", "dense", "bottom", num_output=8))
model.add(layer("ReLU", "bottom", "own"))
model.add(layer("Interaction", "own rows", "pairs"))
model.add(layer("InnerProduct", "pairs", "hidden", num_output=16))
model.add(layer("ReLU", "hidden", "active"))
model.add(layer("InnerProduct", "active", "logit", num_output=1))
model.add(layer("BinaryCrossEntropyLoss", "logit label", "loss"))
model.compile()
model.fit(max_iter=400, display=200, eval_interval=200)
