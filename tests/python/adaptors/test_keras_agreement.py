"""Adagrad where ids repeat, counts and ages in files, XLA, and tf.distribute."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, optimizers
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import embertide as et
import embertide.tensorflow as ettf
from keras_models import IDS, LABELS, native_model, plain_model, scores, train_eagerly


@pytest.mark.parametrize("options", [{}, {"clipnorm": 0.1}, {"gradient_accumulation_steps": 2}])
def test_exact_adagrad_gives_keras_numbers_where_ids_repeat(options, tmp_path, caplog):
    plain, exact = (plain_model(optimizers.Adagrad(0.1, 1e-5, **options)) for _ in "ab")
    ettf.accelerate(exact, exact_adagrad=True)
    assert "ids repeat" not in caplog.text
    if not options:
        exact.save(tmp_path / "m.keras")
        exact = keras.saving.load_model(tmp_path / "m.keras")
    for model in (plain, exact):
        train_eagerly(model, steps=4)
        if not options:
            model.train_on_batch(IDS, LABELS)
    assert_allclose(scores(exact), scores(plain), atol=2e-5)


def test_without_it_they_differ():
    plain, usual = (plain_model(optimizers.Adagrad(0.1, 1e-5)) for _ in "ab")
    for model in (plain, ettf.accelerate(usual)[0]):
        train_eagerly(model)
    assert np.abs(scores(usual) - scores(plain)).max() > 0.01


def test_exact_adagrad_with_new_rows_and_a_refused_step():
    model = keras.Sequential([layers.Embedding(10**12, 1, "zeros"), layers.Identity()])
    model, optimizer = ettf.accelerate(model, optimizers.Adagrad(1.0, 1.0, 0), exact_adagrad=True)

    def step(factors):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(model.layers[0](np.array([5, 5, 6]))[:, 0] * factors)
        optimizer.apply(tape.gradient(loss, model.weights), model.weights)

    for refused in ([3, 3, np.nan], [np.inf, 3, 1]):
        with pytest.raises(ValueError, match=r"finite|NaN"):
            step(refused)
    step([2, 2, 1])
    assert_allclose(model.layers[0].table.lookup([5, 6])[:, 0], [-4 / 3, -(0.5**0.5)], rtol=1e-6)
    with pytest.raises(ValueError, match="needs rows of fp32"):
        ettf.accelerate(model, optimizer, rows="fp16", exact_adagrad=True)


def test_a_keras_file_keeps_counts_and_ages(tmp_path):
    model = native_model(min_count=3, expire_after=2)
    train_eagerly(model, steps=4)
    model.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    for each in (model, loaded):
        train_eagerly(each, steps=1)
    own, theirs = (each.get_weights()[0].parts for each in (model, loaded))
    assert len(own["waiting_keys"]) > 0
    assert set(own["row_ages"]) == {0, 1}
    assert_equal(theirs, own)


def test_a_model_with_jit_compile_trains_without_xla(caplog):
    plain, before, after = (plain_model(optimizers.SGD(2.0)) for _ in range(3))
    before.compile(before.optimizer, before.loss, jit_compile=True)
    for model in (before, after):
        ettf.accelerate(model)
    assert caplog.text.count("jit_compile is now off") == 1
    with pytest.warns(UserWarning, match="jit_compile=False"):
        after.compile(after.optimizer, after.loss, jit_compile=True)
    for model in (plain, before, after):
        model.train_on_batch(IDS, LABELS)
    for model in (before, after):
        assert_allclose(scores(model), scores(plain), atol=1e-6)


def test_xla_takes_the_rows_but_no_lookup():
    layer = ettf.Embedding(table := et.Store().table("t", 2, et.SGD(1.0), et.Constant(1)))
    with pytest.raises(ValueError, match="leave out jit_compile=True"):
        tf.function(layer, jit_compile=True)(IDS)
    assert len(table) == 0
    network = tf.function(lambda rows: tf.reduce_sum(rows * rows), jit_compile=True)
    with tf.GradientTape() as tape:
        loss = network(layer(np.array([4]), training=True))
    pairs = list(zip(tape.gradient(loss, layer.weights), layer.weights, strict=True))
    with pytest.raises(ValueError, match="leave out jit_compile=True"):
        tf.function(lambda: ettf.apply_gradients(pairs), jit_compile=True)()
    ettf.apply_gradients(pairs)
    assert_array_equal(table.lookup([4]), [[-1, -1]])


def test_a_strategy_is_refused_before_anything_changes():
    layer = ettf.Embedding(table := et.Store().table("t", 2))
    refused = {"expected_exception": ValueError, "match": r"use embertide\.parallel"}
    with tf.distribute.MirroredStrategy(["CPU:0"]).scope():
        model = plain_model(optimizers.SGD())
        for call in (lambda: ettf.Embedding(table), lambda: layer(IDS, training=True)):
            with pytest.raises(**refused):
                call()
    with pytest.raises(**refused):
        ettf.accelerate(model)
    assert (len(table), type(model.get_layer("item"))) == (0, layers.Embedding)
