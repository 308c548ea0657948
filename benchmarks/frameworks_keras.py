"""A Keras model with an `Embedding` for each field, as it is and accelerated, under `fit`."""

import time
from pathlib import Path

import keras
import tensorflow as tf

import embertide.tensorflow as ettf
from workloads import DENSE, DIM, Vocabularies, Workload, read_round


class Layers:
    """Keras as it comes, which on a CPU is without XLA."""

    xla = False

    def __init__(self, workload: Workload) -> None:
        self.workload, self.vocabularies = workload, Vocabularies(workload)
        ids = [keras.Input([], dtype="int64") for _ in workload.sizes]
        dense = keras.Input([DENSE])
        rows = [
            keras.layers.Embedding(size, DIM)(each)
            for size, each in zip(workload.sizes, ids, strict=True)
        ]
        x = keras.layers.Concatenate()([*rows, dense])
        for units in workload.hidden:
            x = keras.layers.Dense(units, "relu")(x)
        self.model = keras.Model([*ids, dense], keras.layers.Dense(1)(x))
        loss = keras.losses.BinaryCrossentropy(from_logits=True)
        self.model.compile(keras.optimizers.Adam(), loss, jit_compile=self.xla)

    def run(self, path: Path) -> float:
        labels, dense, ids = read_round(path)
        columns = (*self.vocabularies.places(ids).T, dense), labels
        batches = tf.data.Dataset.from_tensor_slices(columns).batch(self.workload.batch, True)
        # With autotuning, the end of an epoch waits up to seconds for its thread to wake.
        options = tf.data.Options()
        options.autotune.enabled = False
        batches = batches.cache().with_options(options)
        for _ in batches:
            pass
        marks = []
        clock = keras.callbacks.LambdaCallback(
            on_train_batch_begin=lambda *_, **__: marks.append(time.perf_counter()),
            on_epoch_end=lambda *_, **__: marks.append(time.perf_counter()),
        )
        self.model.fit(batches, shuffle=False, verbose=0, callbacks=[clock])
        return marks[-1] - marks[0]


class CompiledLayers(Layers):
    xla = True


class Accelerated(Layers):
    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        ettf.accelerate(self.model)
