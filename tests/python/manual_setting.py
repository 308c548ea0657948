"""What the manual's samples take for granted: files, and names that they do not define."""

from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import torch
from torch import nn

import embertide as et
import embertide.torch as ett
from event_logs import as_table, cut, walks
from servers import serving

# For a GPU, other hosts and another disk.
STAND_INS = {
    r"--device cuda": "--device emulated",
    r"device=\"cuda(:1)?\"": 'device="emulated"',
    r"Loader\(data, device=\"emulated\"\)": "Loader(data)",
    r"\.cuda\(\)": "",
    r"20GB": "20MB",
    r"-hosts a,b -n 8": "-n 2",
    r"/fast/disk": "fast/disk",
}


def _logs(rows, seed):
    rng = np.random.default_rng(seed)
    item, price = rng.integers(100, 130, rows), rng.lognormal(2, 1, rows)
    seen = [rng.integers(100, 130, size).tolist() for size in rng.integers(0, 5, rows)]
    return pa.table(
        {
            "click": rng.random(rows) < (item - 100) / 40,
            "user": rng.choice(["ann", "bo", "cy"], rows),
            "item": item,
            "seen": seen,
            "price": price,
            "request_id": [f"r{seed}-{row}" for row in range(rows)],
        }
    )


def _wide_logs(rows, seed):
    """With every other column that a sample names."""
    rng, table = np.random.default_rng(seed), _logs(rows, seed)
    more = {
        "history": ["^".join(map(str, each)) for each in table["seen"].to_pylist()],
        "age": rng.uniform(18, 80, rows),
        "stars": rng.integers(1, 6, rows),
        "importance": rng.uniform(0.5, 2, rows),
        "shop": rng.integers(0, 5, rows),
        "ad": table["item"],
        **{f"c{number}": rng.integers(0, 9, rows) for number in range(1, 40)},
    }
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | more)


def _timed_logs(rows, seed):
    table = _logs(rows, seed).drop_columns(["seen", "price"])
    return table.append_column("ts", pa.array(1_700_000_000 + 600 * np.arange(rows)))


def _catalogue(_):
    pq.write_to_dataset(_timed_logs(1200, 0), "logs", existing_data_behavior="delete_matching")
    items = {"item": range(100, 128), "price": np.arange(28) + 0.5, "brand": list("abcd") * 7}
    pyarrow.csv.write_csv(pa.table(items), "catalogue.csv")
    return {}


def _events(_):
    for name, part in {"views": slice(-1), "next_week": slice(-1, None)}.items():
        table = as_table(cut(walks(10), part)).rename_columns(["user_id", "item_id", "ts"])
        pq.write_to_dataset(table, name)
    return {}


def _write_files(make):
    for seed, name in enumerate(("logs", "tuesday")):
        pq.write_to_dataset(make(1200, seed), name)
    pq.write_to_dataset(make(100, 2), "holdout")
    pq.write_table(make(100, 2), "holdout.parquet")
    new = make(20, 3).drop_columns("click")
    pq.write_table(new, "new.parquet")
    seen = pa.array(["^".join(map(str, each)) for each in new["seen"].to_pylist()])
    for name in ("new.csv", "new.csv.gz"):
        with pa.output_stream(name) as out:
            pyarrow.csv.write_csv(new.drop_columns("seen").append_column("seen", seen), out)
    pq.write_table(pa.table({"key": [101], "vector": [[0.5] * 16]}), "items.parquet")


def _data():
    return et.Dataset("logs", label="click", batch_size=256)


def _trained(*folders):
    """Each folder has one more epoch."""
    data = _data()
    model = et.models.DCN(data.schema)
    for folder in folders:
        model.fit(data, verbose=False)
        model.save(folder)
    return {"data": data, "model": model}


class Ranker(nn.Module):
    def __init__(self, users=50):
        super().__init__()
        self.users, self.top = nn.Embedding(users, 16), nn.Linear(16, 1)

    def forward(self, ids):
        return self.top(self.users(ids))[:, 0]


def _torch():
    model, batches = Ranker(), [(torch.arange(8) + step, torch.ones(8)) for step in range(3)]
    return {
        "torch": torch,
        "ett": ett,
        "Ranker": Ranker,
        "model": model,
        "optimizer": torch.optim.SGD(model.parameters(), 0.1),
        "loss": nn.functional.binary_cross_entropy_with_logits,
        "loader": batches,
        "batches": lambda: iter(batches),
    }


def _torch_ids():
    history = ett.Bags(torch.tensor([5, 6, 7]), torch.tensor([0, 1, 3]))
    return {"user_ids": torch.tensor([1, 2]), "ad_ids": torch.tensor([5, 9]), "history": history}


def _torch_top():
    return {
        "top": nn.LazyLinear(1),
        "binary_cross_entropy_with_logits": nn.functional.binary_cross_entropy_with_logits,
    }


def _keras():
    import keras
    import tensorflow as tf

    layers = [keras.Input((), dtype="int64"), keras.layers.Embedding(50, 4), keras.layers.Dense(1)]
    history = tf.ragged.constant([[5], [6, 7]], tf.int64)
    return {
        "keras": keras,
        "model": keras.Sequential(layers),
        "user": tf.constant([1, 2], tf.int64),
        "history": history,
    }


def _keras_with_tables():
    from keras_models import fit, native_model

    fit(model := native_model())
    return {"model": model}


def _keras_on_logs():
    import keras

    import embertide.tensorflow as ettf

    class Scorer(keras.Model):
        def __init__(self):
            super().__init__()
            self.items = ettf.Embedding(et.Store().table("item", 1), pool="sum")

        def call(self, features):
            return self.items(features["item"])

    model = Scorer()
    model.compile("sgd", "mse")
    return {"model": model}


def _session(stack):
    import tensorflow as tf

    import embertide.tensorflow as ettf

    stack.enter_context(tf.Graph().as_default())
    layer = ettf.Embedding(et.Store().table("item", 4))
    loss = tf.reduce_sum(layer(tf.constant([1, 2], tf.int64), training=True))
    session = stack.enter_context(tf.compat.v1.Session())
    session.run(tf.compat.v1.global_variables_initializer())
    return {"tf": tf, "layer": layer, "loss": loss, "session": session, "dense_step": tf.no_op()}


def start_server(stack, *arguments):
    """Later samples reach it by the default port. Returns what it would have said on that."""
    server = stack.enter_context(serving(*arguments))
    stack.enter_context(mock.patch.dict(STAND_INS, {"localhost:8000": server.address}))
    return server.log.replace(server.address, "127.0.0.1:8000")


def _server(stack):
    start_server(stack, "served")
    return {}


def _days(_):
    for seed, name in enumerate(("days/2025-03-01", "days/2025-03-02", "recent")):
        pq.write_to_dataset(_logs(1200, seed), name)
    return {}


def _without_two_columns(_):
    et.train("logs", "current", label="click", ignore="user,price", epochs=1, verbose=False)
    return {}


def _published(_):
    for name in ("older", "model"):
        et.train("logs", name, label="click", epochs=1, publish="live", verbose=False)
    return {}


def _lake(_):
    from deltalake import write_deltalake

    for day in (1, 2, 3):
        table = _logs(30, day).append_column("day", pa.array([f"2025-03-0{day}"] * 30))
        pq.write_to_dataset(table, "clicks", ["day"])
        write_deltalake("lake/clicks", table, partition_by="day", mode="append")
    return {}


def _big(_):
    et.generate("big", 200_000)
    return {}


def start(page):
    """Writes a page's files in the working folder, and returns its names."""
    if page.startswith("tutorial"):
        return {}
    is_wide = page in ("command-line.md", "features.md", "graphs.md", "pytorch.md")
    _write_files(_wide_logs if is_wide else _logs)
    return {"et": et, "data": _data()}


# Before the one sample of a page that holds a text. Each takes an ExitStack, and returns names.
BEFORE = {
    ("README.md", "torch.accelerate"): lambda _: _torch() | {"embertide": et},
    ("README.md", "sasrec"): _events,
    ("add-a-column.md", "--out wider"): _without_two_columns,
    ("gpu.md", "et.load"): lambda _: _trained("model"),
    ("gpu.md", "accelerate"): lambda _: _torch(),
    ("joins.md", "embertide train"): _catalogue,
    ("processes.md", "average_gradients"): lambda _: _torch(),
    ("profiling.md", "et.profile"): lambda _: _torch(),
    ("pytorch.md", "import accelerate"): lambda _: _torch(),
    ("pytorch.md", "EmbeddingCollection"): lambda _: _torch_ids(),
    ("pytorch.md", "Loader"): lambda _: _torch_top(),
    ("recommending.md", "embertide train"): _events,
    ("retrain-daily.md", "--expire-after"): _days,
    ("roll-back.md", "embertide export"): _published,
    ("score-on-a-cluster.md", "embertide export"): lambda _: _trained("model"),
    ("server.md", "embertide export"): lambda _: _trained("model"),
    ("server.md", "tritonclient"): _server,
    ("serving.md", "embertide predict"): lambda _: _trained("model"),
    ("serving.md", "--since"): lambda _: _trained("model", "model", "newer"),
    ("slow-training.md", "embertide profile"): _big,
    ("spark-and-delta.md", "embertide train"): _lake,
    ("tables.md", "et.Store"): lambda _: {"ids": np.arange(3), "grads": np.ones((3, 16))},
    ("tensorflow.md", "ettf.accelerate"): lambda _: _keras(),
    ("tensorflow.md", "session.run"): _session,
    ("tensorflow.md", "ettf.to_plain"): lambda _: _keras_with_tables(),
    ("tensorflow.md", "as_dataset"): lambda _: _keras_on_logs(),
    ("training.md", "model.fit"): lambda _: _trained(),
    ("understanding.md", "embertide explain"): lambda _: _trained("older", "model"),
}
