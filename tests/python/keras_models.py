"""Small models for the tests of the Keras adaptor."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers, optimizers

import embertide as et
import embertide.tensorflow as ettf

IDS = np.random.default_rng(0).integers(0, 40, (128, 4))
LABELS = (IDS[:, :1] % 2).astype(np.float32)


def plain_model(optimizer, seed=0):
    keras.utils.set_random_seed(seed)
    ids = keras.Input([4], dtype="int64")
    shared = layers.Embedding(40, 3, mask_zero=True, name="item")
    parts = [
        layers.Flatten()(layers.Embedding(40, 2, name="user")(ids[:, :1])),
        layers.GlobalAveragePooling1D()(shared(ids)),
        shared(ids[:, 1]),
    ]
    model = keras.Model(ids, layers.Dense(1)(layers.Concatenate()(parts)))
    model.compile(optimizer, keras.losses.BinaryCrossentropy(from_logits=True))
    return model


def native_model(store=None, seed=0, **options):
    keras.utils.set_random_seed(seed)
    store = store or et.Store()
    user, item = (store.table(name, 4, et.Adam(0.05), **options) for name in ("user", "item"))
    ids = keras.Input([4], dtype="int64")
    fields = ettf.EmbeddingCollection({"user": user, "seen": item}, padding_id=3)
    rows = fields({"user": ids[:, 0], "seen": ids[:, 1:]})
    parts = [rows["user"], rows["seen"] * ettf.Embedding(item)(ids[:, 1])]
    model = keras.Model(ids, layers.Dense(1)(layers.Concatenate()(parts)))
    model.compile(optimizers.Adam(0.05), keras.losses.BinaryCrossentropy(from_logits=True))
    return model


def fit(model, epochs=1):
    return model.fit(IDS, LABELS, batch_size=32, epochs=epochs, shuffle=False, verbose=0)


def train_eagerly(model, optimizer=None, steps=2, ids=IDS):
    """A few steps take far less time so than `fit` takes to trace one."""
    for step in range(steps):
        rows = slice(step % 4 * 32, step % 4 * 32 + 32)
        with tf.GradientTape() as tape:
            logits = model(ids[rows], training=True)
            loss = keras.losses.BinaryCrossentropy(True)(LABELS[rows][: len(logits)], logits)
        variables = model.trainable_variables
        (optimizer or model.optimizer).apply(tape.gradient(loss, variables), variables)


def scores(model):
    return model(IDS, training=False).numpy()
