"""DLRM with a low-rank cross network, over an embedding collection and bags of fixed sizes."""

from common import draw, layer, write_raw

import embertide.hugectr as hugectr

SIZES, KEYS = [40, 40, 20], [3, 2, 1]
sets = draw(SIZES, dense=3, keys=KEYS)
train, test = (write_raw(f"{name}.bin", rows, float_dense=True) for name, rows in sets.items())


class StopWhenGood(hugectr.TrainingCallback):
    def on_eval_end(self, current_iter: int, eval_results: dict[str, float]) -> bool:
        return eval_results["AUC"] > 0.85


solver = hugectr.CreateSolver(
    batchsize=64,
    batchsize_eval=640,
    lr=0.05,
    warmup_steps=0,
    decay_steps=0,
    use_embedding_collection=True,
    train_inter_iteration_overlap=True,
    training_callbacks=[StopWhenGood()],
)
reader = hugectr.DataReaderParams(
    hugectr.DataReaderType_t.RawAsync,
    [train],
    eval_source=test,
    async_param=hugectr.AsyncParam(1, 16, multi_hot_reader=True, is_dense_float=True),
)
model = hugectr.Model(solver, reader, hugectr.CreateOptimizer(hugectr.Optimizer_t.AdaGrad))
names = ["seen", "bought", "shop"]
sparse = [hugectr.DataReaderSparseParam(*each, True, 1) for each in zip(names, KEYS, strict=True)]
model.add(hugectr.Input(1, "label", 3, "dense", sparse))
items = hugectr.EmbeddingTableConfig("items", 40, 4)
shops = hugectr.EmbeddingTableConfig("shops", 20, 6)
collection = hugectr.EmbeddingCollectionConfig(use_exclusive_keys=True)
collection.embedding_lookup([items, items, shops], names, "rows", ["sum", "average", "sum"])
collection.shard([["items", "shops"]], [("mp", ["items", "shops"])])
model.add(collection)
order = hugectr.DenseLayerComputeConfig(async_wgrad=True, fuse_wb=False)
last = {"activations": [hugectr.Activation_t.Relu, hugectr.Activation_t.Non]}
model.add(layer("MLP", "dense", "own", num_outputs=[8, 4], compute_config=order))
model.add(layer("Concat", "rows own", "x"))
model.add(layer("MultiCross", "x", "crossed", num_layers=2, projection_dim=5))
model.add(layer("MLP", "crossed", "logit", num_outputs=[16, 1], biases=[False, True], **last))
model.add(layer("BinaryCrossEntropyLoss", "logit label", "loss"))
model.compile()
model.fit(max_iter=1000, display=50, eval_interval=50)
