"""A behaviour sequence transformer. The dense value is the length of a history of five items."""

from common import draw, layer, write_parquet

import embertide.hugectr as hugectr

sets = draw([20] * 6, dense=1)
train, test = (write_parquet(name, rows) for name, rows in sets.items())

solver = hugectr.CreateSolver(batchsize=64, batchsize_eval=640, lr=0.01, i64_input_key=True)
reader = hugectr.DataReaderParams(hugectr.DataReaderType_t.Parquet, [train], eval_source=test)
model = hugectr.Model(solver, reader, hugectr.CreateOptimizer(hugectr.Optimizer_t.Adam))
slots = {"history": 5, "candidate": 1}
sparse = [hugectr.DataReaderSparseParam(f"{name}_ids", 1, True, n) for name, n in slots.items()]
model.add(hugectr.Input(1, "label", 1, "length", sparse))
spread = hugectr.Embedding_t.DistributedSlotSparseEmbeddingHash
for name in slots:
    model.add(hugectr.SparseEmbedding(spread, 8, 6, "sum", name, f"{name}_ids"))
lengths = {"max_sequence_len_from": 5, "max_sequence_len_to": 5}
model.add(layer("SequenceMask", "length length", "mask", **lengths))
for name in ("query", "key", "value"):
    model.add(layer("InnerProduct", "history", name, num_output=6))
model.add(layer("MultiHeadAttention", "query key value mask", "mixed", num_attention_heads=3))
model.add(layer("Add", "mixed history", "residual"))
model.add(layer("LayerNorm", "residual", "normal"))
model.add(layer("InnerProduct", "normal", "steps", num_output=6))
model.add(layer("ReduceMean", "steps", "summary", axis=1))
model.add(layer("Concat", "summary candidate", "both"))
model.add(layer("Reshape", "both", "flat", leading_dim=12))
model.add(layer("InnerProduct", "flat", "hidden", num_output=12))
model.add(layer("PReLU_Dice", "hidden", "active", elu_alpha=0.2, eps=1e-8))
model.add(layer("InnerProduct", "active", "logit", num_output=1))
model.add(layer("BinaryCrossEntropyLoss", "logit label", "loss"))
model.compile()
model.fit(max_iter=200, display=100, eval_interval=100)
