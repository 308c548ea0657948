"""HybridBackend's stacked DCNv2 on generated, Taobao-shaped data, trained in three ways.

The model is plain Keras throughout. The second way adds one line, and the third also reads Parquet
with Embertide in place of TFRecord with tf.data.
"""

import argparse
import tempfile
import time
from pathlib import Path

import keras
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf

import embertide as et
import embertide.tensorflow as ettf

# Each field's number of ids, and the width of its rows.
SINGLES = {
    "pid": (2, 4),
    "ad": (846_811, 36),
    "ad_campaign": (423_436, 36),
    "ad_customer": (255_875, 24),
    "item_category": (6769, 12),
    "item_brand": (99_815, 24),
    "user": (1_141_729, 36),
    "user_cms_seg": (98, 4),
    "user_cms_group": (14, 4),
    "user_gender": (2, 4),
    "user_age": (8, 4),
    "user_pvalue": (4, 4),
    "user_shopping": (4, 4),
    "user_occupation": (3, 4),
    "user_city": (5, 4),
}
LISTS = {
    f"user_{action}_{kind}_list": SINGLES[f"item_{kind}"]
    for kind in ("category", "brand")
    for action in ("pv", "cart", "fav", "buy")
}


class StackedDCNv2(keras.Model):
    def __init__(self, hidden: list[int], most_ids: int) -> None:
        super().__init__()
        self.tables = {}
        for name, (size, dim) in (SINGLES | LISTS).items():
            self.tables[name] = keras.layers.Embedding(min(size, most_ids), dim, name=name)
            self.tables[name].build()
        width = 1 + sum(table.output_dim for table in self.tables.values())
        self.cross = keras.layers.Dense(width, "relu")
        layers = [keras.layers.Dense(units, "relu") for units in hidden]
        self.deep = keras.Sequential([*layers, keras.layers.Dense(1, "sigmoid")])

    def call(self, features: dict[str, tf.Tensor], training: bool | None = None) -> tf.Tensor:
        parts = [tf.math.log1p(features["item_price"]) / 32]
        for name, table in self.tables.items():
            ids = features[name]
            if name in SINGLES:
                parts.append(table(ids % table.input_dim))
            else:
                rows = table(ids.values % table.input_dim)
                parts.append(tf.math.unsorted_segment_mean(rows, ids.value_rowids(), ids.nrows()))
        x = tf.concat(parts, 1)
        return self.deep(x * self.cross(x) + x)


def write_data(folder: Path, rows: int) -> None:
    """The same rows as Parquet and as GZIP TFRecord. Clicks depend on the user's age and gender."""
    rng = np.random.default_rng(0)
    columns = {name: rng.zipf(1.1, rows) % size for name, (size, _) in SINGLES.items()}
    for name, (size, _) in LISTS.items():
        offsets = np.cumsum([0, *rng.integers(0, 21, rows)])
        columns[name] = pa.ListArray.from_arrays(offsets, rng.zipf(1.1, offsets[-1]) % size)
    chance = 0.02 + 0.05 * columns["user_age"] + 0.3 * columns["user_gender"]
    columns["label"] = (rng.random(rows) < chance).astype(np.int64)
    columns["item_price"] = rng.lognormal(4, 1, rows).astype(np.float32)
    pq.write_table(table := pa.table(columns), folder / "day.parquet")
    with tf.io.TFRecordWriter(str(folder / "day.tfrecord"), "GZIP") as writer:
        for row in (row for batch in table.to_batches(4096) for row in batch.to_pylist()):
            example = tf.train.Example()
            for name, value in row.items():
                feature = example.features.feature[name]
                values = feature.float_list if name == "item_price" else feature.int64_list
                values.value.extend(value if name in LISTS else [value])
            writer.write(example.SerializeToString())


def read_tfrecord(folder: Path, batch_size: int) -> tf.data.Dataset:
    spec = {name: tf.io.FixedLenFeature([], tf.int64) for name in SINGLES}
    spec |= {name: tf.io.RaggedFeature(tf.int64) for name in LISTS}
    spec["label"] = tf.io.FixedLenFeature([1], tf.int64)
    spec["item_price"] = tf.io.FixedLenFeature([1], tf.float32)

    def parse(records: tf.Tensor) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        features = tf.io.parse_example(records, spec)
        return features, features.pop("label")

    records = tf.data.TFRecordDataset(str(folder / "day.tfrecord"), "GZIP")
    return records.batch(batch_size).map(parse, tf.data.AUTOTUNE).prefetch(2)


def read_parquet(folder: Path, batch_size: int) -> tf.data.Dataset:
    price = et.features.Number("item_price", log=False, standardise=False)
    data = et.Dataset(
        folder / "day.parquet",
        "label",
        batch_size,
        sparse=[*SINGLES, *LISTS],
        features=[price],
        shuffle=False,
    )
    return ettf.as_dataset(data, fill=0)


def main(arguments: list[str] | None = None) -> dict[str, list[float]]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10, help="in each of two epochs")
    parser.add_argument("--batch-size", type=int, default=16_000)
    parser.add_argument("--hidden", type=int, nargs="+", default=[1024, 1024, 512, 256])
    parser.add_argument("--most-ids", type=int, default=2**31, help="caps each table's size")
    parser.add_argument("--lr", type=float, default=0.001)
    options = parser.parse_args(arguments)
    losses = {}
    with tempfile.TemporaryDirectory() as folder:
        write_data(Path(folder), options.steps * options.batch_size)
        for way in ("plain", "accelerated", "accelerated, with the reader"):
            keras.utils.set_random_seed(0)
            model = StackedDCNv2(options.hidden, options.most_ids)
            model.compile(keras.optimizers.Adagrad(options.lr), "binary_crossentropy")
            if way != "plain":
                model, _ = ettf.accelerate(model)
            read = read_parquet if way.endswith("reader") else read_tfrecord
            batches, losses[way] = read(Path(folder), options.batch_size), []
            # The first epoch also traces the graph, so the second is timed.
            for _ in range(2):
                started = time.perf_counter()
                losses[way] += model.fit(batches, shuffle=False, verbose=0).history["loss"]
            seconds = (time.perf_counter() - started) / options.steps
            print(f"{way}: {seconds * 1000:.0f} ms a step, loss {losses[way][-1]:.4f}")
    return losses


if __name__ == "__main__":
    main()
