"""DLRM as HugeCTR 3 tunes it for a cluster: RawAsync, a hybrid embedding and fused layers."""

from common import draw, layer, write_raw

import embertide.hugectr as hugectr

SIZES = [40, 30, 20]
sets = draw(SIZES, dense=3)
train, test = (write_raw(f"{name}.bin", rows) for name, rows in sets.items())

solver = hugectr.CreateSolver(
    batchsize=64,
    batchsize_eval=640,
    lr=0.5,
    use_mixed_precision=True,
    scaler=1024,
    is_dlrm=True,
    overlap_lr=True,
    all_reduce_algo=hugectr.AllReduceAlgo.OneShot,
)
reader = hugectr.DataReaderParams(
    hugectr.DataReaderType_t.RawAsync,
    [train],
    eval_source=test,
    slot_size_array=SIZES,
    async_param=hugectr.AsyncParam(8, 4, 512000, 2, 512, False, hugectr.Alignment_t.Non),
)
model = hugectr.ModelPerfExt(solver, reader, hugectr.CreateOptimizer(hugectr.Optimizer_t.SGD))
model.add(hugectr.Input(1, "label", 3, "dense", [hugectr.DataReaderSparseParam("ids", 1, True, 3)]))
links = hugectr.CommunicationType.NVLink_SingleNode, hugectr.HybridEmbeddingType.Distributed
sharing = hugectr.HybridEmbeddingParam(2, -1, 0.01, 1e11, 2e11, 1.0, *links)
hybrid = hugectr.Embedding_t.HybridSparseEmbedding
model.add(
    hugectr.SparseEmbedding(
        hybrid, 8, 8, "sum", "rows", "ids", SIZES, hybrid_embedding_param=sharing
    )
)
head = {"pos_type": hugectr.FcPosition_t.Head, "num_output": 16}
tail = {"pos_type": hugectr.FcPosition_t.Tail, "dense_layer_switches": hugectr.DenseLayerSwitchs(1)}
linear = hugectr.Activation_t.Non
model.add(layer("FusedInnerProduct", "dense", "a1 a2 a3 a4", **head))
model.add(layer("FusedInnerProduct", "a1 a2 a3 a4", "own", num_output=8, **tail))
model.add(layer("Interaction", "own rows", "pairs pairs_gradient"))
model.add(layer("FusedInnerProduct", "pairs pairs_gradient", "b1 b2 b3 b4", **head))
model.add(layer("FusedInnerProduct", "b1 b2 b3 b4", "logit", num_output=1, act_type=linear, **tail))
model.add(layer("BinaryCrossEntropyLoss", "logit label", "loss"))
model.compile()
model.fit(max_iter=400, display=200, eval_interval=200)
