"""The job of Rec SDK's demo: user and item tables, two labels, AdamW, evaluation, save and restore.

Run it twice with the same --out, and the second run goes on from the first.
"""

import argparse
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import embertide as et
import embertide.tensorflow as ettf

LR, WEIGHT_DECAY, DIM = 0.01, 0.004, 8


def new_model(store: et.Store) -> keras.Model:
    optimizer, start = et.AdamW(LR, weight_decay=WEIGHT_DECAY), et.TruncatedNormal(std=0.01)
    tables = {name: store.table(name, DIM, optimizer, start) for name in ("user", "item")}
    ids = {name: keras.Input([None], dtype="int64", name=name) for name in tables}
    rows = ettf.EmbeddingCollection(tables, pool="sum")(ids)
    hidden = keras.layers.Dense(32, "relu")(keras.layers.Concatenate()([*rows.values()]))
    return keras.Model(ids, keras.layers.Dense(2)(hidden))


def batch(seed: int, rows: int = 512) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Bags of 64-bit ids. One label follows the user's ids, and the other the item's."""
    rng = np.random.default_rng(seed)
    ranks = {name: rng.zipf(1.5, (rows, 4)) for name in ("user", "item")}
    logits = np.stack([np.sin(each * 2.5).sum(1) for each in ranks.values()], 1)
    labels = rng.random((rows, 2)) < 1 / (1 + np.exp(-2 * logits))
    return {name: each * -(2**61 - 1) for name, each in ranks.items()}, labels.astype(np.float32)


def evaluate(model: keras.Model) -> list[float]:
    ids, labels = batch(0, 4096)
    scores = tf.sigmoid(model(ids, training=False))
    return [float(keras.metrics.AUC()(labels[:, i], scores[:, i])) for i in range(2)]


def main(arguments: list[str] | None = None) -> list[float]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--every", type=int, default=50, help="steps between evaluations")
    parser.add_argument("--memory", help="a budget for the tables, such as 2GB")
    options = parser.parse_args(arguments)
    keras.utils.set_random_seed(0)
    store = et.Store(options.memory)
    model, optimizer = new_model(store), keras.optimizers.AdamW(LR, WEIGHT_DECAY)
    if options.out.exists():
        ettf.load(options.out, model, optimizer)

    @tf.function
    def train(ids: dict[str, tf.Tensor], labels: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            logits = model(ids, training=True)
            loss = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(labels, logits))
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    for step in range(store.steps + 1, store.steps + options.steps + 1):
        loss = train(*batch(step))
        if step % options.every == 0:
            print(
                "step {}: loss {:.4f}, AUCs {:.4f} and {:.4f}".format(step, loss, *evaluate(model))
            )
            ettf.save(options.out, model, optimizer)
    return evaluate(model)


if __name__ == "__main__":
    main()
