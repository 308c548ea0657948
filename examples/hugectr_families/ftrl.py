"""DLRM with Ftrl, over a collection of tables that grow, with a lookup for each."""

from common import draw, layer, write_raw

import embertide.hugectr as hugectr

SIZES, KEYS = [40, 30, 20], [2, 1, 1]
sets = draw(SIZES, dense=3, keys=KEYS)
train, test = (write_raw(f"{n}.bin", rows, True, wide_keys=True) for n, rows in sets.items())

solver = hugectr.CreateSolver(
    batchsize=64, batchsize_eval=640, lr=0.3, i64_input_key=True, use_embedding_collection=True
)
reader = hugectr.DataReaderParams(
    hugectr.DataReaderType_t.RawAsync,
    [train],
    eval_source=test,
    async_param=hugectr.AsyncParam(1, 16, multi_hot_reader=True, is_dense_float=True),
)
optimizer = hugectr.CreateOptimizer(hugectr.Optimizer_t.Ftrl, beta=0.0, lambda1=1e-5, lambda2=1e-3)
model = hugectr.Model(solver, reader, optimizer)
sparse = [hugectr.DataReaderSparseParam(f"ids{i}", count, True, 1) for i, count in enumerate(KEYS)]
model.add(hugectr.Input(1, "label", 3, "dense", sparse))
collection = hugectr.EmbeddingCollectionConfig()
for i in range(len(SIZES)):
    table = hugectr.EmbeddingTableConfig(str(i), max_vocabulary_size=-1, ev_size=8)
    collection.embedding_lookup(table, f"ids{i}", f"row{i}", "sum")
model.add(collection)
model.add(layer("Concat", "row0 row1 row2", "rows"))
model.add(layer("InnerProduct", "dense", "own", num_output=8))
model.add(layer("Interaction", "own rows", "pairs"))
model.add(layer("InnerProduct", "pairs", "logit", num_output=1))
model.add(layer("BinaryCrossEntropyLoss", "logit label", "loss"))
model.compile()
model.fit(max_iter=300, display=100, eval_interval=100)
