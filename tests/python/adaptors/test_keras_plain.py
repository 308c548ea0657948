"""`to_plain`, and the SavedModel of what it gives."""

import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, optimizers
from numpy.testing import assert_allclose, assert_array_equal

import embertide as et
import embertide.tensorflow as ettf
from keras_models import IDS, native_model, plain_model, scores, train_eagerly

WORDS = ["tea", "caf\u00e9", "7", "0", "a b"]
ODD = np.array([[3, 2**63 - 1, -(2**63), 5], [41, 0, -1, 39]])
SERVE = """
import sys
sys.modules["embertide"] = None
import numpy as np, tensorflow as tf
for folder in sys.argv[1:]:
    served = tf.saved_model.load(folder).signatures["serving_default"]
    [name] = served.structured_input_signature[1]
    [found] = served(**{name: tf.constant(np.load(folder + ".npy"))}).values()
    np.save(folder + "-scores.npy", found)
"""


class Scaled(ettf.Embedding):
    def __init__(self, table):
        super().__init__(table, "sqrtn", 3)
        self.scale = self.add_weight((), "ones")

    def call(self, ids, training=None):
        return super().call(ids, training=training) * self.scale


class Subclassed(keras.Model):
    """Keras can make no config of it."""

    def __init__(self, table):
        super().__init__()
        self.parts = {"own": Scaled(table), "lazy": layers.Embedding(10**12, 2)}
        self.top = keras.Sequential(
            [layers.BatchNormalization(), layers.Dropout(0.1), layers.Dense(1)]
        )
        self.finish = self.doubled

    def doubled(self, x, training):
        return 2 * self.top(x, training=training)

    def call(self, ids, training=None):
        rows = [self.parts["own"](ids), self.parts["lazy"](ids[:, 0])]
        return self.finish(tf.concat(rows, 1), training)


def swapped():
    return ettf.accelerate(plain_model(optimizers.SGD(2.0)))[0]


def sequential():
    start = [keras.Input([4], dtype="int64"), layers.Embedding(40, 3, mask_zero=True)]
    frozen = layers.Dense(2, trainable=False)
    model = keras.Sequential([*start, layers.GlobalAveragePooling1D(), frozen, layers.Dense(1)])
    model.compile("sgd", "mse")
    return ettf.accelerate(model)[0]


def subclassed():
    model = Subclassed(et.Store().table("own", 3, et.Adam(0.05)))
    model.compile("sgd", "mse")
    return ettf.accelerate(model)[0]


def of_text():
    words = keras.Input([2], dtype="string")
    pooled = ettf.Embedding(et.Store().table("words", 3), "mean", padding_id=0)(words)
    model = keras.Model(words, layers.Dense(1)(pooled))
    model.compile("sgd", "mse")
    train_eagerly(model, steps=1, ids=tf.constant([WORDS[:2], WORDS[2:4], WORDS[3:]]))
    return model


@pytest.fixture(scope="module")
def trained():
    models = {each.__name__: each() for each in (swapped, sequential, native_model, subclassed)}
    for model in models.values():
        train_eagerly(model)
    return models


@pytest.mark.parametrize("name", ["swapped", "sequential", "native_model", "subclassed"])
def test_the_copy_has_the_same_scores_and_a_life_of_its_own(trained, name):
    model = trained[name]
    plain, ids = ettf.to_plain(model)
    before = scores(model)
    assert (type(plain), plain.compiled) == (type(model), False)
    assert_allclose(scores(plain), before, atol=1e-6)
    tables = [each.table for each in model.variables if hasattr(each, "table")]
    assert {n: len(each) for n, each in ids.items()} == {each.name: len(each) for each in tables}
    assert len(plain.trainable_variables) == len(model.trainable_variables)
    train_eagerly(plain, optimizers.SGD(1.0))
    assert np.abs(scores(plain) - before).max() > 1e-3
    assert_array_equal(scores(model), before)


def test_swapped_layers_are_keras_own_again(trained):
    plain, ids = ettf.to_plain(trained["swapped"])
    assert not [each for each in plain.layers if type(each).__module__.startswith("embertide")]
    table = ettf.store_of(trained["swapped"])["item"]
    assert_array_equal(plain.get_layer("item").embeddings, table.lookup(ids["item"], train=False))


def test_a_keras_file_and_xla(trained, tmp_path):
    plain, _ = ettf.to_plain(model := trained["native_model"])
    plain.save(tmp_path / "plain.keras")
    loaded = keras.saving.load_model(tmp_path / "plain.keras")
    assert loaded.count_params() == plain.count_params()
    compiled = tf.function(loaded, jit_compile=True)
    assert_allclose(compiled(ODD), model(ODD, training=False), atol=1e-6)


def test_ragged_and_weighted_ids():
    table = et.Store().table("t", 2)
    table.lookup([1, 2, 2**63 - 1])
    layer = ettf.EmbeddingCollection({"a": table, "b": table}, {"b": None})
    lists = tf.ragged.constant([[1, 9, 2**63 - 1], [], [2]], tf.int64)
    given = {"a": lists, "b": lists}, {"a": lists.with_values([0.5, 1.0, 2.0, 3.0])}
    found, wanted = (each(*given, training=False) for each in (ettf.to_plain(layer)[0], layer))
    assert_array_equal(found["a"], wanted["a"])
    assert found["b"].to_list() == wanted["b"].to_list()


def test_text_needs_its_spellings(caplog):
    model, words = of_text(), tf.constant([WORDS[:2]])
    with pytest.raises(TypeError, match="as texts="):
        ettf.to_plain(model)[0](words)
    ettf.to_plain(model, texts=WORDS[1:])[0](words)
    assert "lacks the ids of 1 of the 4 rows of 'words'" in caplog.text


@pytest.mark.slow
def test_saved_models_give_the_scores_without_embertide(trained, tmp_path):
    words = np.array([[a.encode(), b.encode()] for a in WORDS for b in [*WORDS, "new"]])
    cases = {name: (trained[name], IDS) for name in ("swapped", "subclassed")}
    cases |= {"native_model": (trained["native_model"], np.vstack([IDS, ODD]))}
    cases |= {"text": (of_text(), words)}
    for name, (model, ids) in cases.items():
        plain, _ = ettf.to_plain(model, texts=WORDS if name == "text" else None)
        given = [tf.TensorSpec([None, 4], tf.int64)] if name == "subclassed" else None
        plain.export(tmp_path / name, verbose=False, input_signature=given)
        np.save(tmp_path / f"{name}.npy", ids)
    subprocess.run([sys.executable, "-c", SERVE, *cases], cwd=tmp_path, check=True)
    for name, (model, ids) in cases.items():
        wanted = model(tf.constant(ids), training=False)
        assert np.std(wanted) > 1e-3
        assert_allclose(np.load(tmp_path / f"{name}-scores.npy"), wanted, atol=1e-6)
