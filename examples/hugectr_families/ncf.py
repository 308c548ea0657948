"""Neural collaborative filtering, from Norm files: a product of two rows beside a network."""

from common import draw, layer, write_norm

import embertide.hugectr as hugectr

SIZES = [60, 40]
sets = draw(SIZES, dense=1)
train, test = (write_norm(name, rows, SIZES, checksums=False) for name, rows in sets.items())

metrics = hugectr.MetricsType
solver = hugectr.CreateSolver(
    batchsize=64,
    batchsize_eval=640,
    lr=0.01,
    repeat_dataset=False,
    metrics_spec={metrics.HitRate: 0.8, metrics.AverageLoss: 0.0, metrics.AUC: 1.0},
)
reader = hugectr.DataReaderParams(hugectr.DataReaderType_t.Norm, [train], eval_source=test)
model = hugectr.Model(solver, reader, hugectr.CreateOptimizer(hugectr.Optimizer_t.Adam))
model.add(hugectr.Input(1, "label", 1, "dense", [hugectr.DataReaderSparseParam("ids", 1, True, 2)]))
spread = hugectr.Embedding_t.DistributedSlotSparseEmbeddingHash
model.add(hugectr.SparseEmbedding(spread, 8, 8, "sum", "rows", "ids"))
model.add(layer("Reshape", "rows", "pair", leading_dim=16))
model.add(layer("Slice", "pair", "user both item", ranges=[(0, 4), (4, 12), (12, 16)]))
model.add(layer("ElementwiseMultiply", "user item", "product"))
model.add(layer("InnerProduct", "both", "hidden", num_output=16))
model.add(layer("ReLU", "hidden", "active"))
model.add(layer("Concat", "product active", "joined"))
model.add(layer("InnerProduct", "joined", "logit", num_output=1))
model.add(layer("BinaryCrossEntropyLoss", "logit label", "loss"))
model.compile()
model.fit(num_epochs=2, display=100, eval_interval=100)
