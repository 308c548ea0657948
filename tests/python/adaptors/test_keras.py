import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, optimizers
from numpy.testing import assert_allclose, assert_array_equal

import embertide as et
import embertide.tensorflow as ettf
from helpers import contents
from keras_models import IDS, LABELS, fit, native_model, plain_model, scores


@pytest.mark.parametrize(
    "make",
    [
        lambda: optimizers.SGD(optimizers.schedules.ExponentialDecay(2.0, 4, 0.5)),
        lambda: optimizers.SGD(2.0, global_clipnorm=0.1),
        lambda: optimizers.SGD(2.0, clipnorm=0.01),
        lambda: optimizers.SGD(2.0, clipvalue=0.01),
        lambda: optimizers.SGD(2.0, gradient_accumulation_steps=2),
        lambda: optimizers.LossScaleOptimizer(optimizers.SGD(2.0)),
    ],
)
def test_an_accelerated_model_gives_the_originals_numbers(make, caplog):
    plain, fast = plain_model(make()), plain_model(make())
    fit(plain, 3)
    fit(fast)
    halfway = scores(fast)
    assert ettf.accelerate(fast) == (fast, fast.optimizer)
    assert fast.count_params() == 9
    assert sum(each.numpy().size for each in fast.optimizer.variables) < 30
    fit(fast, 2)
    assert np.abs(scores(fast) - halfway).mean() > 0.01
    assert_allclose(scores(fast), scores(plain), atol=2e-5)
    assert not [each for each in caplog.records if each.name == "embertide"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (optimizers.Adam, "becomes lazy"),
        (lambda lr: optimizers.SGD(lr / 100, 0.9, nesterov=True), "becomes lazy"),
        (optimizers.Adagrad, "wherever ids repeat"),
    ],
)
def test_other_optimizers_are_the_same_if_each_batch_has_each_id_once(make, message, caplog):
    results = []
    for accelerated in (False, True):
        keras.utils.set_random_seed(0)
        layer, optimizer = layers.Embedding(5, 3), make(0.1)
        layer.build()
        for step in range(6):
            if accelerated and step == 2:
                layer, optimizer = ettf.accelerate(layer, optimizer)
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(tf.sin(layer(np.arange(5)) * 9))
            optimizer.apply(
                tape.gradient(loss, layer.trainable_variables), layer.trainable_variables
            )
        results.append(layer(np.arange(5)))
    assert_allclose(*results, atol=1e-5)
    assert caplog.text.count(message) == 1


def test_rows_of_16_bits_stay_near_the_originals():
    plain, fast = plain_model(optimizers.SGD(2.0)), plain_model(optimizers.SGD(2.0))
    first = scores(fast)
    ettf.accelerate(fast, rows="fp16")
    for model in (plain, fast):
        fit(model, 3)
    assert np.abs(scores(fast) - first).mean() > 0.01
    assert_allclose(scores(fast), scores(plain), atol=2e-3)
    rows = fast.get_layer("item").get_weights()[0]
    assert_array_equal(rows, rows.astype(np.float16))


class Decoder(keras.Model):
    def __init__(self):
        super().__init__()
        self.words = layers.Embedding(40, 2, name="words")
        self.penalised = layers.Embedding(40, 2, embeddings_regularizer="l2", name="penalised")
        self.huge = layers.Embedding(10**12, 2, name="huge")

    def call(self, ids):
        rows = self.words(ids[:, 0]) + self.penalised(ids[:, 1]) + self.huge(ids[:, 0] * 10**10)
        return keras.ops.matmul(rows, keras.ops.transpose(self.words.embeddings))[:, :1]


def test_some_layers_stay_and_an_unbuilt_one_is_never_allocated(caplog):
    model = Decoder()
    model.compile(optimizers.Adagrad(1.0), "mse")
    ettf.accelerate(model, memory="20MB")
    assert "left 'words' alone: Decoder uses its embeddings directly" in caplog.text
    assert "left 'penalised' alone: a regularizer" in caplog.text
    losses = fit(model, 5).history["loss"]
    assert losses[-1] < losses[0] / 2
    assert len(ettf.store_of(model)["huge"]) == len(set(IDS[:, 0]))
    with pytest.raises(tf.errors.UnknownError, match="id -1 is out of range"):
        tf.function(model.huge)(tf.constant([-1]))


LISTS = [[], [5, 1, 5], [7], [7, 3]]
WEIGHTS = [[], [0.5, 2, 1], [3], [1, 1.5]]


@pytest.mark.parametrize("pool", ["sum", "mean", "sqrtn"])
@pytest.mark.parametrize("form", ["ragged", "sparse", "dense", "text"])
def test_each_form_of_ids_pools_and_trains_as_the_table_does(pool, form):
    ours, oracle = (et.Store().table("t", 3, et.SGD(1)) for _ in range(2))
    layer = ettf.Embedding(ours, pool, padding_id=7)
    ids, weights = tf.ragged.constant(LISTS, tf.int64), tf.ragged.constant(WEIGHTS)
    ids, weights = {
        "ragged": (ids, weights),
        "sparse": (ids.to_sparse(), weights.to_sparse()),
        "dense": (ids.to_tensor(7), weights.to_tensor(9)),
        "text": (tf.strings.as_string(ids), weights),
    }[form]
    gradient = np.arange(12, dtype=np.float32).reshape(4, 3)

    @tf.function
    def step():
        with tf.GradientTape() as tape:
            rows = layer(ids, weights, training=True)
        ettf.apply_gradients(
            zip(tape.gradient(rows, layer.weights, gradient), layer.weights, strict=True)
        )
        return rows

    bags = [0, 0, 3, 3, 4], pool, [0.5, 2, 1, 1.5]
    assert_allclose(step(), oracle.lookup([5, 1, 5, 3], *bags), atol=1e-7)
    oracle.add_gradients([5, 1, 5, 3], gradient, *bags)
    oracle._inner.link.core.step()
    assert sorted(contents(ours)) == [1, 3, 5]
    assert_allclose(ours.lookup([1, 3, 5]), oracle.lookup([1, 3, 5]), atol=1e-5)


def test_only_training_makes_rows_and_only_an_applied_gradient_changes_them():
    store = et.Store()
    layer = ettf.Embedding(store.table("t", 2, et.SGD(0.5)))
    ids = np.array([[2**62 + 1, -1]])
    assert not layer(ids, training=False).numpy().any()
    preview = layer(ids)
    assert layer(tf.ragged.constant([[-1], []])).shape == (2, None, 2)
    optimizer = optimizers.SGD(0.01)
    for moved in (0.5, 0.75):
        with tf.GradientTape(persistent=True) as tape:
            rows = layer(ids)
        tape.gradient(rows, layer.weights)
        assert len(layer.table) == (0 if moved == 0.5 else 2)
        optimizer.apply(tape.gradient(rows, layer.weights), layer.weights)
        optimizer.learning_rate = 0.005
        assert_allclose(layer.table.lookup(ids), preview - moved, atol=1e-6)
    with pytest.raises(TypeError, match=r"must stay tf\.IndexedSlices"):
        optimizer.apply([tf.zeros([0, 2])], layer.weights)
    with pytest.raises(ValueError, match="training=True or training=False"):
        ettf.Embedding(store.table("rare", 2, min_count=2))(ids)


def test_a_nan_gradient_changes_no_weight():
    model = native_model()
    fit(model)
    before = scores(model)
    with pytest.raises(tf.errors.InvalidArgumentError, match="refused whole"):
        model.train_on_batch(IDS[:32], LABELS[:32] * np.nan)
    assert_array_equal(scores(model), before)


def test_a_session_graph():
    store = et.Store()
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        layer = ettf.Embedding(store.table("t", 1, et.Adagrad(0.5)))
        ids = tf.compat.v1.placeholder(tf.int64, [None])
        bias = tf.compat.v1.get_variable("bias", initializer=0.0)
        loss = tf.reduce_mean((layer(ids, training=True) + bias - LABELS) ** 2)
        train = [
            tf.compat.v1.train.GradientDescentOptimizer(0.1).minimize(loss, var_list=[bias]),
            ettf.apply_gradients(
                zip(tf.gradients(loss, layer.weights), layer.weights, strict=True)
            ),
        ]
        session.run(tf.compat.v1.global_variables_initializer())
        losses = [session.run([loss, train], {ids: IDS[:, 0]})[0] for _ in range(20)]
    assert losses[-1] < losses[0] / 100
    assert store.steps == 20


@pytest.mark.parametrize("way", ["keras", "weights", "folder", "accelerated"])
def test_a_restored_model_trains_on_bit_for_bit(way, tmp_path):
    options = {"min_count": 6} if way == "folder" else {}
    model = native_model(**options)
    if way == "accelerated":
        model, _ = ettf.accelerate(plain_model(optimizers.Adam(0.05)))
    losses = fit(model, 2).history["loss"]
    assert losses[1] < losses[0]
    other = native_model(et.Store(memory="20MB"), 1, **options)
    if way == "folder":
        ettf.save(tmp_path, model)
        ettf.load(tmp_path, other)
    elif way == "weights":
        model.save_weights(tmp_path / "m.weights.h5")
        other.optimizer.build(other.trainable_variables)
        other.load_weights(tmp_path / "m.weights.h5")
    else:
        model.save(tmp_path / "m.keras")
        other = keras.saving.load_model(tmp_path / "m.keras")
    fit(model)
    fit(other)
    assert contents(ettf.store_of(other)["item"]) == contents(ettf.store_of(model)["item"])
    assert_array_equal(scores(other), scores(model))


def test_a_folder_keeps_variables_of_bfloat16(tmp_path):
    def made():
        rows = ettf.Embedding(et.Store().table("item", 4))
        top = keras.layers.Dense(3, dtype="bfloat16")
        return keras.Sequential([keras.Input((), dtype="int64"), rows, top])

    model, other = made(), made()
    ettf.save(tmp_path, model)
    ettf.load(tmp_path, other)
    saved, loaded = (each.layers[-1].kernel.numpy() for each in (model, other))
    assert loaded.dtype.name == "bfloat16"
    assert loaded.tobytes() == saved.tobytes()


def test_get_weights_carries_the_rows_and_other_ways_fail_loudly(tmp_path):
    model = native_model()
    fit(model)
    best, wanted = model.get_weights(), scores(model)
    fit(model)
    model.set_weights(best)
    assert_array_equal(scores(model), wanted)
    with pytest.raises(ValueError, match="takes only the very array"):
        model.set_weights([np.array(each) for each in best])
    for attempt in (model.export, tf.train.Checkpoint(model).save):
        with pytest.raises(TypeError, match="cannot be part of a SavedModel"):
            attempt(str(tmp_path / "out"))


def test_a_dataset_feeds_fit_an_epoch_at_a_time(visits):
    data = et.Dataset(visits, "click", 400, ignore="spend,shelf", weight="buy")
    store = et.Store()
    fields = ettf.EmbeddingCollection(
        {name: store.table(name, 4, et.Adam(0.05)) for name in ("item_id", "seen", "shop_id")}
    )
    batches = ettf.as_dataset(data, fill=-1, prefetch={"item_id": fields})
    for epoch in range(2):
        pairs = zip(batches, data.batches(epoch), strict=True)
        for (features, labels, weights), arrays in pairs:
            assert_array_equal(labels, arrays.labels)
            assert_array_equal(weights, arrays.weights)
            assert_array_equal(features["x"], arrays.values("x"))
            assert_array_equal(features["seen"].row_splits, arrays.offsets("seen"))
            shops = features["shop_id"].numpy()
            assert_array_equal(shops[shops != -1], arrays.keys("shop_id"))

    class Ranker(keras.Model):
        def __init__(self):
            super().__init__()
            self.fields, self.top = fields, layers.Dense(1)

        def call(self, features):
            return self.top(tf.concat([*self.fields(features).values(), features["x"]], 1))

    model = Ranker()
    auc = keras.metrics.AUC(from_logits=True, name="auc")
    model.compile(optimizers.Adam(0.05), keras.losses.BinaryCrossentropy(True), metrics=[auc])
    batches = ettf.as_dataset(et.Dataset(visits, "click", 400, ignore="spend,shelf,buy"))
    assert model.fit(batches, epochs=4, shuffle=False, verbose=0).history["auc"][-1] > 0.75
