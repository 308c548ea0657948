"""HugeCTR's sample models at a small size, each with its scores worked out in NumPy."""

import numpy as np
import pyarrow.parquet as pq

import embertide.hugectr as hugectr
from embertide.hugectr.tools import DataGenerator, DataGeneratorParams

SLOTS, DENSE, DIM = [30, 7, 12, 50], 3, 4
OFFSETS = np.cumsum([0, *SLOTS[:-1]])
PARQUET = hugectr.DataReaderType_t.Parquet
SPREAD = hugectr.Embedding_t.DistributedSlotSparseEmbeddingHash
LOCAL = hugectr.Embedding_t.LocalizedSlotSparseEmbeddingHash


def write_data(folder, **options):
    lists = [folder / "file_list.txt", folder / "file_list_test.txt"]
    options = {"num_files": 2, "eval_num_files": 1, "num_samples_per_file": 100} | options
    DataGenerator(
        DataGeneratorParams(PARQUET, 1, DENSE, 4, False, *lists, SLOTS, **options)
    ).generate()
    return lists


def empty_model(lists, optimizer=None, cache=None, **solver):
    return hugectr.Model(
        hugectr.CreateSolver(**{"batchsize": 20, "lr": 0.02} | solver),
        hugectr.DataReaderParams(PARQUET, lists[0], eval_source=lists[1], slot_size_array=SLOTS),
        optimizer or hugectr.CreateOptimizer(),
        cache,
    )


def add_layers(model, text):
    """Each line is a type, the bottoms, the tops, and perhaps options."""
    for line in text.strip().splitlines():
        kind, bottoms, tops, *options = line.split()
        model.add(
            hugectr.DenseLayer(
                hugectr.Layer_t[kind],
                bottoms.split(","),
                tops.split(","),
                **eval(f"dict({','.join(options)})"),
            )
        )


def build(model, name):
    groups, layers = MODELS[name][:2]
    sparse = [
        hugectr.DataReaderSparseParam(f"ids{i}", 3, False, g[1]) for i, g in enumerate(groups)
    ]
    model.add(hugectr.Input(1, "label", DENSE, "dense", sparse))
    for i, (kind, _, dim, combiner) in enumerate(groups):
        model.add(hugectr.SparseEmbedding(kind, 10, dim, combiner, f"rows{i}", f"ids{i}"))
    add_layers(model, layers + "BinaryCrossEntropyLoss logit,label loss")
    return model


class Files:
    """Hands out a dense file's floats in order."""

    def __init__(self, floats):
        self.left = floats.astype(float)

    def take(self, *shape):
        taken, self.left = np.split(self.left, [np.prod(shape)])
        return taken.reshape(shape)

    def product(self, x, units):
        return x @ self.take(x.shape[1], units) + self.take(units)


def dcn(w, dense, rows):
    x = x0 = np.hstack([rows.reshape(len(rows), -1), dense])
    for _ in range(2):
        x = x0 * (x @ w.take(x0.shape[1], 1)) + w.take(x0.shape[1]) + x
    return w.product(np.hstack([w.product(x0, 5).clip(0), x]), 1)


def deepfm(w, dense, rows):
    vectors, single = (dense[:, :, None] * w.take(DENSE, n) for n in (DIM, 1))
    vectors = np.concatenate([rows[:, :, :DIM], vectors], 1)
    deep = w.product(w.product(vectors.reshape(len(rows), -1), 5).clip(0), 1)
    pairs = np.triu(vectors @ vectors.transpose(0, 2, 1), 1).sum((1, 2))
    return deep + (pairs + rows[:, :, DIM].sum(1) + single.sum((1, 2)))[:, None]


def wide_deep(w, dense, wide, rows):
    x = np.hstack([rows.reshape(len(rows), -1), dense])
    return w.product(w.product(x, 5).clip(0), 1) + wide.sum(1)


def dlrm(w, dense, rows):
    own = w.product(dense, DIM).clip(0)
    vectors = np.concatenate([own[:, None], rows], 1)
    pairs = [(vectors[:, n] * vectors[:, m]).sum(1) for n in range(5) for m in range(n)]
    return w.product(np.column_stack([own, *pairs, np.zeros(len(own))]), 1)


# Each embedding's type, slots, width and combiner; the layers; the oracle.
MODELS = {
    "dcn": (
        [(SPREAD, 4, DIM, "sum")],
        """
        Reshape rows0 flat leading_dim=16
        Concat flat,dense x
        MultiCross x crossed num_layers=2
        InnerProduct x fc num_output=5
        ReLU fc relu
        Dropout relu dropped dropout_rate=0.5
        Concat dropped,crossed both
        InnerProduct both logit num_output=1
        """,
        dcn,
    ),
    "deepfm": (
        [(LOCAL, 4, DIM + 1, "mean")],
        """
        Reshape rows0 each leading_dim=5
        Slice each second,first ranges=[(0,4),(4,5)]
        Reshape second seconds leading_dim=16
        Reshape first firsts leading_dim=4
        WeightMultiply dense vectors weight_dims=[3,4]
        WeightMultiply dense singles weight_dims=[3,1]
        Concat seconds,vectors x
        InnerProduct x fc num_output=5
        ReLU fc relu
        InnerProduct relu deep num_output=1
        FmOrder2 x pairs out_dim=4
        ReduceSum pairs paired axis=1
        Concat firsts,singles terms
        ReduceSum terms linear axis=1
        Add deep,paired,linear logit
        """,
        deepfm,
    ),
    "wide_deep": (
        [(SPREAD, 1, 1, "sum"), (SPREAD, 3, DIM, "mean")],
        """
        Reshape rows1 flat leading_dim=12
        Reshape rows0 terms leading_dim=1
        ReduceSum terms wide axis=1
        Concat flat,dense x
        FusedInnerProduct x relu num_output=5
        InnerProduct relu deep num_output=1
        Add deep,wide logit
        """,
        wide_deep,
    ),
    "dlrm": (
        [(LOCAL, 4, DIM, "sum")],
        """
        InnerProduct dense fc num_output=4
        ReLU fc own
        Interaction own,rows0 pairs
        InnerProduct pairs logit num_output=1
        """,
        dlrm,
    ),
}


def scores_from_files(name, prefix, parquet):
    columns = pq.read_table(parquet).to_pydict()
    values = list(columns.values())
    dense, slots = (
        np.array(values[1 : 1 + DENSE]).T,
        iter(zip(values[1 + DENSE :], OFFSETS, strict=True)),
    )
    pooled = []
    for i, (_, count, dim, combiner) in enumerate(MODELS[name][0]):
        folder = f"{prefix}{i}_sparse_0.model"
        table = np.zeros((sum(SLOTS), dim))
        keys = np.fromfile(f"{folder}/key", "<i8")
        table[keys] = np.fromfile(f"{folder}/emb_vector", "<f4").reshape(len(keys), dim)
        own = [next(slots) for _ in range(count)]
        bags = [[getattr(table[np.ravel(b) + at], combiner)(0) for b in bags] for bags, at in own]
        pooled.append(np.array(bags).transpose(1, 0, 2))
    weights = Files(np.fromfile(f"{prefix}_dense_0.model", "<f4"))
    logits = MODELS[name][2](weights, dense, *pooled)[:, 0]
    assert weights.left.size == 0
    return 1 / (1 + np.exp(-logits))
