"""What users do to Keras's own `Embedding` works on a table too, or is refused."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, optimizers
from numpy.testing import assert_allclose, assert_array_equal

import embertide as et
import embertide.tensorflow as ettf
from keras_models import fit, native_model, plain_model, scores

EVERY_ID = np.arange(5)
ROWS = np.arange(15, dtype=np.float32).reshape(5, 3) / 10


def train(layer, optimizer, steps=3):
    """Each id comes once in each batch, so that a table's optimizers equal Keras's."""
    for _ in range(steps):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.sin(layer(EVERY_ID) * 3))
        optimizer.apply(tape.gradient(loss, layer.trainable_variables), layer.trainable_variables)


def both(habit, make=lambda layer: optimizers.Adam(0.1)):
    """Holds a swapped layer to the original, after the habit and after further steps."""
    seen = []
    for accelerated in (False, True):
        layer = layers.Embedding(5, 3, weights=-ROWS)
        optimizer = make(layer)
        if accelerated:
            layer, optimizer = ettf.accelerate(layer, optimizer)
            assert len(layer.table) == 5
        train(layer, optimizer)
        optimizer = habit(layer, optimizer) or optimizer
        after = layer(EVERY_ID)
        train(layer, optimizer)
        seen.append([after, layer(EVERY_ID), *layer.get_weights(), np.array(layer.weights[0])])
    assert_allclose(seen[1], seen[0], atol=2e-5)


def edit_a_row(layer, _):
    [rows] = layer.get_weights()
    rows[2] = 7
    layer.set_weights([rows])


def average_in(layer, optimizer):
    [before] = layer.get_weights()
    train(layer, optimizer)
    layer.set_weights([(before + layer.get_weights()[0]) / 2])


def go_back(layer, optimizer):
    best = layer.get_weights()
    train(layer, optimizer)
    layer.set_weights(best)


def assign_by_name(layer, _):
    [variable] = [each for each in layer.weights if each.name == "embeddings"]
    assert isinstance(layer, layers.Embedding)
    variable.assign(tf.constant(ROWS))


def zero_the_optimizer(_, optimizer):
    for each in optimizer.variables:
        if each is not optimizer._learning_rate:
            each.assign(tf.zeros_like(each))


@pytest.mark.parametrize(
    "habit", [edit_a_row, average_in, go_back, assign_by_name, zero_the_optimizer]
)
def test_a_habit_has_the_originals_effect(habit):
    both(habit)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (lambda: optimizers.Adam(0.1), lambda: optimizers.AdamW(0.05, 0.1)),
        (lambda: optimizers.Adagrad(0.1), lambda: optimizers.Adagrad(0.1, 2.0)),
        (lambda: optimizers.SGD(0.01, 0.9), lambda: optimizers.SGD(0.01, 0.5)),
    ],
)
def test_a_fresh_optimizer_has_no_state(first, second):
    both(lambda *_: second(), lambda _: first())


@pytest.mark.parametrize("by_name", [False, True])
def test_a_layer_is_excluded_from_weight_decay(by_name):
    def make(layer):
        optimizer = optimizers.AdamW(0.1, 0.5)
        optimizer.exclude_from_weight_decay(*[None, ["embed"]] if by_name else [layer.weights])
        return optimizer

    both(lambda *_: None, make)


def test_state_that_cannot_follow_the_optimizer_is_named(caplog):
    layer, first = ettf.accelerate(layers.Embedding(5, 3, weights=ROWS), optimizers.Adam())
    train(layer, first)
    train(layer, optimizers.Adam())
    assert "state" not in caplog.text
    train(layer, first)
    assert "holds one optimizer's state" in caplog.text
    with pytest.raises(ValueError, match="room for the state of Adam"):
        train(layer, optimizers.Adagrad())

    layer = ettf.Embedding(et.Store().table("own", 3, et.Adam()))
    train(layer, optimizers.Adam())
    assert "goes on" not in caplog.text
    train(layer, optimizers.Adam())
    assert "'own' has an optimizer of its own, whose state goes on" in caplog.text


def test_a_models_weights_pass_between_plain_and_accelerated_models():
    plain, fast = (plain_model(optimizers.SGD(2.0), seed) for seed in (0, 1))
    ettf.accelerate(fast)
    assert ettf.accelerate(fast)[0].get_layer("item").table is not None
    fast.set_weights(plain.get_weights())
    assert_allclose(scores(fast), scores(plain), atol=1e-6)
    fit(fast)
    plain.set_weights(fast.get_weights())
    assert_allclose(scores(plain), scores(fast), atol=1e-6)
    for wrong in (np.zeros((39, 3)), np.zeros((40, 2)), np.zeros((0, 3))):
        with pytest.raises(ValueError, match="table 'item'"):
            fast.get_layer("item").set_weights([wrong])
    assert_allclose(scores(plain), scores(fast), atol=1e-6)


def test_a_layer_that_was_not_built_shows_the_rows_that_it_would_make():
    layer, optimizer = ettf.accelerate(layers.Embedding(50, 3), optimizers.SGD(0.1))
    train(layer, optimizer)
    [rows] = layer.get_weights()
    assert_array_equal(rows, layer(np.arange(50)))
    train(layer, optimizer)
    layer.set_weights([rows])
    assert len(layer.table) == 5
    assert_array_equal(rows, layer(np.arange(50)))
    rows[40] = 1
    layer.set_weights([rows])
    assert_array_equal(rows, layer(np.arange(50), training=False))


def test_what_would_miss_the_rows_is_refused():
    model = native_model()
    table = next(each for each in model.weights if each.shape[0] == 0)
    with pytest.raises(ValueError, match="read-only"):
        table.numpy()[:] = 0
    for name in ("regularizer", "constraint"):
        with pytest.raises(ValueError, match="would not reach the rows"):
            setattr(table, name, keras.regularizers.L2())
    layer, optimizer = ettf.accelerate(layers.Embedding(5, 3, weights=ROWS), optimizers.SGD())
    [variable] = layer.weights
    with pytest.raises(ValueError, match="a row for each of its 5 ids"):
        variable.assign_add(1.0)
    with pytest.raises(NotImplementedError, match="LoRA"):
        layer.enable_lora(2)
    with pytest.raises((TypeError, tf.errors.InvalidArgumentError)):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(layer(EVERY_ID)) + tf.nn.l2_loss(variable)
        optimizer.apply(tape.gradient(loss, [variable]), [variable])
    assert_array_equal(layer(EVERY_ID), ROWS)


def test_a_moving_average_leaves_the_rows_out(caplog):
    plain, fast = (plain_model(optimizers.SGD(2.0, use_ema=ema)) for ema in (False, True))
    ettf.accelerate(fast)
    fit(plain)
    fit(fast)
    assert "but not the rows" in caplog.text
    assert_allclose(*(each.get_layer("item").get_weights() for each in (fast, plain)), atol=1e-5)


@pytest.mark.parametrize("swapped", [False, True])
@pytest.mark.parametrize(
    ("start", "first"), [([], 2**24), ([], 2**24 - 4), (["float16"], 2048), (["int64"], 2**40)]
)
def test_ids_that_a_float_would_round_are_refused(swapped, start, first):
    table = et.Store().table("t", 2, et.SGD())
    layer = layers.Embedding(2**41, 2) if swapped else ettf.Embedding(table)
    if swapped:
        ettf.accelerate(layer, optimizers.SGD())
    model = keras.Sequential([*(keras.Input([1], dtype=each) for each in start), layer])
    ids = first + np.arange(4).reshape(4, 1)
    if first in (2**24, 2048):
        with pytest.raises(ValueError, match=r"came as a float.*int64"):
            model(ids, training=True)
    else:
        model(ids, training=True)
        assert all(each in layer.table for each in ids[:, 0].tolist())


def test_wide_floats_that_fit_has_narrowed_are_named(caplog):
    layer, ids = ettf.Embedding(et.Store().table("t", 1)), 2.0**30 + np.arange(4)
    layer(ids, training=True)
    assert len(layer.table) == 4 and "float32" not in caplog.text
    model = keras.Sequential([keras.Input([], dtype="float64"), layer])
    model.compile("sgd", "mse")
    model.fit(ids, np.zeros(4), verbose=0)
    assert "rounded to float32" in caplog.text


@pytest.mark.parametrize("padding", [0, 2**40])
def test_a_mask_compares_all_64_bits(padding):
    ids = keras.Input([2], dtype="int64")
    layer = ettf.Embedding(et.Store().table("t", 2), padding_id=padding)
    model = keras.Model(ids, layers.GlobalAveragePooling1D()(layer(ids)))
    means = model(np.array([[padding, padding + 2**32]]), training=True)
    assert_array_equal(means, layer.table.lookup([padding + 2**32]))
