"""PyTorch and TensorFlow loops on several processes, against the plain model on one."""

import sys

import cloudpickle
import numpy as np
import pytest
from numpy.testing import assert_allclose

import embertide as et

cloudpickle.register_pickle_by_value(sys.modules[__name__])


def torch_loop(model, optimizer, sizes, average):
    import torch

    from torch_models import batch

    for ids, labels in et.shard(batch(step, size) for step, size in enumerate(sizes)):
        optimizer.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(model(ids), labels).backward()
        average(len(ids))
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.2)
        optimizer.step()


def torch_model(seed=0):
    import torch
    from torch import nn

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.one, self.bag = nn.Embedding(50, 3), nn.EmbeddingBag(50, 2)
            self.top = nn.Linear(5, 1)

        def forward(self, ids):
            return self.top(torch.cat([self.one(ids[:, 0]), self.bag(ids[:, 1:])], 1))[:, 0]

    torch.manual_seed(seed)
    model = Model()
    return model, torch.optim.Adagrad(model.parameters(), 0.1, initial_accumulator_value=0.1)


def test_tables_shard_beside_distributed_data_parallel(tmp_path):
    from torch import nn

    import embertide.torch as ett
    from torch_models import scores

    @et.parallel(2, engine="torch")
    def train():
        model, optimizer = ett.accelerate(*torch_model())
        assert 10 < len(model.one.table) < 40
        torch_loop(
            nn.parallel.DistributedDataParallel(model), optimizer, [32] * 100, lambda _: None
        )
        with pytest.raises(RuntimeError, match="is sharded"):
            model.state_dict()
        ett.save(tmp_path, model, optimizer)
        return scores(model)

    plain, optimizer = torch_model()
    torch_loop(plain, optimizer, [32] * 100, lambda _: None)
    assert_allclose(train(), scores(plain), atol=1e-4)
    loaded, optimizer = ett.accelerate(*torch_model(1))
    ett.load(tmp_path, loaded, optimizer)
    assert_allclose(scores(loaded), scores(plain), atol=1e-4)


def test_a_pytorch_loop_with_uneven_slices_hands_its_model_back():
    import embertide.torch as ett
    from torch_models import scores

    sizes = [33, 1, 8] * 10

    @et.parallel(2, engine="mpi")
    def train(model, optimizer):
        torch_loop(model, optimizer, sizes, lambda rows: ett.average_gradients(model, rows))
        return model, optimizer

    plain, own = torch_model()
    fast, optimizer = train(*ett.accelerate(*torch_model()))
    torch_loop(fast, optimizer, sizes[:3], lambda _: None)
    torch_loop(plain, own, sizes, lambda _: None)
    torch_loop(plain, own, sizes[:3], lambda _: None)
    assert_allclose(scores(fast), scores(plain), atol=1e-4)


def test_a_gradient_tape_loop_with_a_custom_loss():
    ids = np.random.default_rng(0).integers(0, 40, (20, 15, 3))

    def train():
        import keras
        import tensorflow as tf

        import embertide.tensorflow as ettf

        keras.utils.set_random_seed(0)
        table = et.Store().table("t", 4, et.Adagrad(0.3, initial_accumulator_value=0.1))
        layers = [
            keras.Input([3], dtype="int64"),
            ettf.Embedding(table, "sum"),
            keras.layers.Dense(1),
        ]
        model, optimizer = keras.Sequential(layers), keras.optimizers.SGD(0.1)

        @tf.function(reduce_retracing=True)
        def step(x, y):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.math.log(tf.cosh(model(x, training=True) - y)))
            weights = model.trainable_variables
            gradients = ettf.average_gradients(
                tape.gradient(loss, weights), weights, tf.shape(x)[0]
            )
            optimizer.apply(gradients, weights)

        for x, y in et.shard((x, np.float32(x[:, :1] % 2)) for x in ids):
            step(x, y)
        model.compile(optimizer, "mse")
        even = ids[0, :14]
        model.train_on_batch(*next(et.shard([(even, np.float32(even[:, :1] % 2))])))
        return model

    wanted = train()(ids[0], training=False)
    assert np.std(wanted) > 0.05
    assert_allclose(et.parallel(2)(train)()(ids[0], training=False), wanted, atol=1e-4)
