"""A wide and deep model with a cross network, from Norm files with checksums.

Its solver names two nodes. `mpiexec -n 2 python wide_deep.py` shards its tables over two processes.
"""

from common import draw, layer, write_norm

import embertide.hugectr as hugectr

SIZES = [40, 30, 20, 10]
sets = draw(SIZES, dense=3, keys=[1, 3, 1, 1])
train, test = (write_norm(name, rows, SIZES, checksums=True) for name, rows in sets.items())

solver = hugectr.CreateSolver(batchsize=64, batchsize_eval=640, lr=0.01, vvgpu=[[0, 1], [0, 1]])
reader = hugectr.DataReaderParams(
    hugectr.DataReaderType_t.Norm, [train], eval_source=test, check_type=hugectr.Check_t.Sum
)
model = hugectr.Model(solver, reader, hugectr.CreateOptimizer(hugectr.Optimizer_t.Adam))
sparse = [
    hugectr.DataReaderSparseParam("wide_ids", 1, True, 1),
    hugectr.DataReaderSparseParam("deep_ids", 3, False, 3),
]
model.add(hugectr.Input(1, "label", 3, "dense", sparse))
kinds = hugectr.Embedding_t
spread, local = kinds.DistributedSlotSparseEmbeddingHash, kinds.LocalizedSlotSparseEmbeddingHash
model.add(hugectr.SparseEmbedding(spread, 8, 1, "sum", "wide_rows", "wide_ids"))
model.add(hugectr.SparseEmbedding(local, 8, 4, "mean", "deep_rows", "deep_ids"))
model.add(layer("Reshape", "wide_rows", "wide", leading_dim=1))
model.add(layer("Reshape", "deep_rows", "flat", leading_dim=12))
model.add(layer("Concat", "flat dense", "x"))
model.add(layer("MultiCross", "x", "crossed", num_layers=2))
model.add(layer("InnerProduct", "crossed", "hidden", num_output=16))
model.add(layer("ReLU", "hidden", "active"))
model.add(layer("InnerProduct", "active", "deep", num_output=1))
model.add(layer("Add", "deep wide", "logit"))
model.add(layer("BinaryCrossEntropyLoss", "logit label", "loss"))
model.compile()
model.fit(max_iter=200, display=100, eval_interval=100, snapshot=200, snapshot_prefix="wide_deep")
