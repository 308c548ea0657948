"""Swaps an existing Keras model's `Embedding` layers for tables."""

from collections import defaultdict
from typing import Any, NoReturn, Self

import keras
import numpy as np
import tensorflow as tf

from .. import _contents
from .._arguments import PathLike
from .._budget import Size
from .._code_scan import attribute_paths
from .._messages import listed, note, note_lazy
from .._optimizers import SGD
from .._store import Store
from .._table import Table
from ._config import take_tables
from ._layers import Embedding
from ._lookup import values_of
from ._translation import becomes_lazy, translated, translated_initializer, translated_state


@keras.saving.register_keras_serializable("embertide")
class SwappedEmbedding(Embedding):
    """What a `keras.layers.Embedding` becomes. It checks ids and masks zeros as that did."""

    def _take_over(self, table: Table, input_dim: int, mask_zero: bool) -> None:
        self._connect([table], [None], None)
        self.input_dim = self._bound = input_dim
        self.output_dim = table.dim
        self.mask_zero = self.supports_masking = mask_zero
        self._field_variables[0].follows_optimizer = True
        self._field_variables[0].trainable = self.trainable

    @property
    def embeddings(self) -> NoReturn:
        raise RuntimeError(
            f"layer {self.name!r} keeps its rows in a table, so it has no matrix of embeddings"
        )

    def call(self, inputs: Any, training: bool | None = None) -> Any:  # type: ignore[override]
        if not tf.as_dtype(values_of(inputs).dtype).is_integer:
            inputs = tf.cast(inputs, tf.int32)
        return self._serve([inputs], [None], training)[0]

    def compute_output_spec(self, inputs: Any, training: object = None) -> Any:  # type: ignore[override]
        return self._spec(0, inputs)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return keras.ops.not_equal(inputs, 0) if self.mask_zero else None

    def get_config(self) -> dict[str, Any]:
        return self._table_config() | {"input_dim": self.input_dim, "mask_zero": self.mask_zero}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        config = dict(config)
        [table] = take_tables(config)
        input_dim, mask_zero = config.pop("input_dim"), config.pop("mask_zero")
        layer = cls(table, **config)
        layer._take_over(table, input_dim, mask_zero)
        return layer


def accelerate(
    model: Any,
    optimizer: Any = None,
    memory: Size | None = None,
    path: PathLike | None = None,
    *,
    threads: int | None = None,
) -> tuple[Any, Any]:
    """Moves the weights of a Keras model's `Embedding` layers into tables, in place.

    `optimizer` defaults to the compiled model's. One that has taken a step is replaced by a copy,
    so use what this returns. The other arguments are a `Store`'s.
    """
    optimizer = getattr(model, "optimizer", None) if optimizer is None else optimizer
    if not isinstance(model, keras.Layer) or not isinstance(optimizer, keras.Optimizer):
        raise TypeError("accelerate takes a compiled Keras model, or a model and its optimizer")
    inner = getattr(optimizer, "inner_optimizer", optimizer)
    store = Store(memory, path, int(np.random.randint(2**31)), threads)  # noqa: NPY002
    layers = _swappable(model, inner)
    # Filling the tables may fail, so the model stays as it is until all are full.
    tables = [_new_table(store, each, inner) for each in layers]
    replaced = {id(each._embeddings): each for each in layers if each.built}
    for layer, table in zip(layers, tables, strict=True):
        _swap(layer, table)
    if layers and inner.built:
        known = [
            replaced[id(each)]._field_variables[0] if id(each) in replaced else each
            for each in inner._trainable_variables
        ]
        new = _rebuilt(optimizer, known)
        if getattr(model, "optimizer", None) is optimizer:
            model.optimizer = new
        optimizer = new
    if isinstance(model, keras.Model) and layers:
        model.jit_compile = False
        model.train_function = model.test_function = model.predict_function = None
    trained = [each.name for each in layers if each.trainable]
    note_lazy(trained if becomes_lazy(inner) else [])
    if trained and type(inner) is keras.optimizers.Adagrad:
        note(
            "Adagrad now squares the sum of an id's gradients in a batch, where Keras sums their "
            "squares, so the numbers will differ from the original's wherever ids repeat"
        )
    return model, optimizer


def _swappable(model: Any, optimizer: Any) -> list[Any]:
    every = model._flatten_layers()
    layers = [each for each in every if isinstance(each, keras.layers.Embedding)]
    if not layers:
        note("the model has no keras.layers.Embedding to swap")
    used = {id(layer): type(owner).__name__ for owner in every for layer in _weight_users(owner)}
    left = defaultdict(list)
    for layer in list(layers):
        direct = id(layer) in used and f"{used[id(layer)]} uses its embeddings directly"
        if reason := direct or _obstacle(layer, every, optimizer):
            left[reason].append(layer.name)
            layers.remove(layer)
    for reason, names in left.items():
        note("left %s alone: %s", listed(names), reason)
    return layers


def _weight_users(owner: Any) -> list[Any]:
    found = []
    for path in attribute_paths(type(owner), "call", "keras."):
        if path[-1] in ("embeddings", "weights") and len(path) > 1:
            layer = owner
            for name in path[:-1]:
                layer = vars(layer).get(name) if isinstance(layer, keras.Layer) else None
            found.append(layer)
    return found


def _obstacle(layer: Any, every: list[Any], optimizer: Any) -> str | None:
    if type(layer) is not keras.layers.Embedding:
        return f"{type(layer).__name__} is a class of its own"
    if layer.embeddings_regularizer or layer.embeddings_constraint:
        return "a regularizer or a constraint reads all of its rows in each step"
    if layer.lora_rank or layer.quantization_mode or layer.variable_dtype != "float32":
        return "tables hold plain rows of float32"
    own = {id(each) for each in layer.weights}
    for other in every:
        if other is not layer and own & set(map(id, other._trainable_variables)):
            return f"its weight is shared with {other.name!r}"
    try:
        if layer.trainable:
            translated(optimizer, 1.0)
        if not layer.built:
            translated_initializer(layer.embeddings_initializer)
    except ValueError as error:
        return str(error)
    return None


def _slots(optimizer: Any, variable: Any) -> list[Any]:
    if not optimizer.built or not any(each is variable for each in optimizer._trainable_variables):
        return []
    index = optimizer._get_variable_index(variable)
    names = ("momentums", "_accumulators", "_momentums", "_velocities")
    slots = (getattr(optimizer, name)[index] for name in names if getattr(optimizer, name, None))
    return translated_state(optimizer, [each.numpy() for each in slots if each is not None])


def _new_table(store: Store, layer: Any, optimizer: Any) -> Table:
    name = layer.name if layer.name not in store else f"{layer.name}_{len(list(store))}"
    settings = translated(optimizer, float(optimizer.learning_rate)) if layer.trainable else SGD()
    if not layer.built:
        start = translated_initializer(layer.embeddings_initializer)
        return store.table(name, layer.output_dim, settings, start)
    table = store.table(name, layer.output_dim, settings)
    slots = _slots(optimizer, layer._embeddings) if layer.trainable else []
    _contents.write_rows(table, range(layer.input_dim), layer._embeddings.numpy(), *slots)
    table._store.set_clock(table._number, int(optimizer.iterations) if slots else 0)
    return table


def _swap(layer: Any, table: Table) -> None:
    """In place, since a functional model's graph holds the layer itself."""
    if layer.built:
        layer._untrack_variable(vars(layer).pop("_embeddings"))
    vars(layer).pop("build", None)
    layer.__class__ = SwappedEmbedding
    # Keras reads these from `call` when a layer is made.
    like = SwappedEmbedding(table, name=layer.name)
    calling = {k: v for k, v in vars(like).items() if k.startswith(("_call_", "call_"))}
    vars(layer).update(calling)
    layer._tracker.unlock()
    layer._take_over(table, layer.input_dim, layer.mask_zero)
    layer._tracker.lock()


def _rebuilt(optimizer: Any, variables: list[Any]) -> Any:
    """A copy for the new variables, which has the state of those that stay."""
    new = type(optimizer).from_config(optimizer.get_config())
    old, fresh = (getattr(each, "inner_optimizer", each) for each in (optimizer, new))
    vars(fresh).update({k: v for k, v in vars(old).items() if k.startswith("_exclude_from_")})
    new.build(variables)
    for source, target in zip(optimizer.variables, new.variables, strict=True):
        if source.shape == target.shape:
            target.assign(source)
    return new
