"""A deep interest network: a candidate attends to a history of four items and their kinds."""

from common import draw, layer, write_parquet

import embertide.hugectr as hugectr

sets = draw([30, *[20] * 5, *[10] * 5], dense=0)
train, test = (write_parquet(name, rows) for name, rows in sets.items())

solver = hugectr.CreateSolver(batchsize=64, batchsize_eval=640, lr=0.01, i64_input_key=True)
reader = hugectr.DataReaderParams(hugectr.DataReaderType_t.Parquet, [train], eval_source=test)
model = hugectr.Model(solver, reader, hugectr.CreateOptimizer(hugectr.Optimizer_t.Adam))
slots = {"user": 1, "items": 5, "kinds": 5}
sparse = [hugectr.DataReaderSparseParam(f"{name}_ids", 1, True, n) for name, n in slots.items()]
model.add(hugectr.Input(1, "label", 0, "dense", sparse))
spread = hugectr.Embedding_t.DistributedSlotSparseEmbeddingHash
for name, dim in {"user": 4, "items": 4, "kinds": 2}.items():
    model.add(hugectr.SparseEmbedding(spread, 8, dim, "sum", name, f"{name}_ids"))
model.add(layer("FusedReshapeConcat", "items kinds", "history candidate"))
model.add(layer("Scale", "candidate", "query", axis=1, factor=4))
model.add(layer("Sub", "query history", "difference"))
model.add(layer("ElementwiseMultiply", "query history", "product"))
model.add(layer("Concat", "query history difference product", "pairs"))
model.add(layer("InnerProduct", "pairs", "unit", num_output=8))
model.add(layer("ReLU", "unit", "active"))
model.add(layer("InnerProduct", "active", "score", num_output=1))
model.add(layer("Reshape", "score", "scores", leading_dim=4, time_step=1))
model.add(layer("Softmax", "scores", "shares"))
model.add(layer("Reshape", "history", "steps", leading_dim=6, time_step=4))
model.add(layer("MatrixMultiply", "shares steps", "interest"))
model.add(layer("ReduceMean", "steps", "average", axis=1))
model.add(layer("Concat", "user interest average", "profile", axis=2))
model.add(layer("Reshape", "profile", "flat", leading_dim=16))
model.add(layer("Concat", "flat candidate", "dice0"))
for i in (1, 2):
    model.add(layer("InnerProduct", f"dice{i - 1}", f"hidden{i}", num_output=12))
    model.add(layer("PReLU_Dice", f"hidden{i}", f"dice{i}", elu_alpha=0.2, eps=1e-8))
model.add(layer("InnerProduct", "dice2", "logit", num_output=1))
model.add(layer("BinaryCrossEntropyLoss", "logit label", "loss"))
model.compile()
model.fit(max_iter=200, display=100, eval_interval=100)
