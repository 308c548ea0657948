"""Swaps an existing Keras model's `Embedding` layers for tables."""

from collections import defaultdict
from typing import Any

import keras
import numpy as np

from .._adaptors import contents
from .._adaptors.code_scan import attribute_paths
from .._base.arguments import PathLike
from .._base.face import inner
from .._base.messages import listed, note, note_lazy
from .._base.options import checked
from .._base.sizes import Size
from .._dist.group import current
from .._tables.optimizers import SGD
from .._tables.store import Store
from .._tables.table import RowType, Table
from ._layers import has_tables
from ._limits import check_no_strategy
from ._swapped import SwappedEmbedding
from ._translation import (
    becomes_lazy,
    is_decayed,
    spare_from_decay,
    translated,
    translated_initializer,
    translated_state,
)
from ._variable import TableVariable


@checked()
def accelerate(
    model: Any,
    optimizer: Any = None,
    memory: Size | None = None,
    path: PathLike | None = None,
    *,
    threads: int | None = None,
    rows: RowType = "fp32",
    exact_adagrad: bool = False,
) -> tuple[Any, Any]:
    """Moves the weights of a Keras model's `Embedding` layers into tables, in place.

    `optimizer` defaults to the compiled model's. One that has taken a step is replaced by a copy,
    so use the model and the optimizer that this returns. `rows="fp16"` stores the rows in 16 bits.
    With `exact_adagrad`, Adagrad is slower, but gives Keras's numbers even where ids repeat. The
    other arguments are those of a `Store`.
    """
    optimizer = getattr(model, "optimizer", None) if optimizer is None else optimizer
    if not isinstance(model, keras.Layer) or not isinstance(optimizer, keras.Optimizer):
        raise TypeError("accelerate takes a compiled Keras model, or a model and its optimizer")
    check_no_strategy(model)
    if exact_adagrad and (rows != "fp32" or current()):
        raise ValueError("exact_adagrad needs rows of fp32, and one process")
    wrapped = getattr(optimizer, "inner_optimizer", optimizer)
    store = Store(memory, path, int(np.random.randint(2**31)), threads)  # noqa: NPY002
    layers = _swappable(model, wrapped)
    # Filling the tables may fail, so the model stays as it is until all are full.
    tables = [_new_table(store, each, wrapped, rows) for each in layers]
    replaced = {id(each.embeddings): each for each in layers if each.built}
    for layer, table in zip(layers, tables, strict=True):
        spared = layer.built and wrapped.weight_decay and not is_decayed(wrapped, layer.embeddings)
        # In place, since a functional model's graph holds the layer itself.
        layer.__class__ = SwappedEmbedding
        layer.take_over(table, exact_adagrad)
        if spared:
            spare_from_decay(wrapped, TableVariable.of(table))
    if layers and wrapped.built:
        known = [
            TableVariable.of(replaced[id(each)].table) if id(each) in replaced else each
            for each in _trained_by(wrapped)
        ]
        new = _rebuilt(optimizer, known)
        if getattr(model, "optimizer", None) is optimizer:
            model.optimizer = new
        optimizer = new
    if isinstance(model, keras.Model) and layers:
        if model.jit_compile is True:
            note("jit_compile is now off, since XLA cannot compile a table's lookups")
        model.jit_compile = False
        model.train_function = model.test_function = model.predict_function = None
    trained = [each.name for each in layers if each.trainable]
    note_lazy(trained if becomes_lazy(wrapped) else [])
    if trained and type(wrapped) is keras.optimizers.Adagrad and not exact_adagrad:
        note(
            "Adagrad now squares the sum of an id's gradients in a batch, where Keras sums their "
            "squares, so the numbers will differ from the original's wherever ids repeat; "
            "exact_adagrad=True keeps to Keras's"
        )
    return model, optimizer


def _trained_by(holder: Any) -> Any:
    """An optimizer's variables, or a layer's own."""
    return holder._trainable_variables  # noqa: SLF001


def _swappable(model: Any, optimizer: Any) -> list[Any]:
    every = model._flatten_layers()  # noqa: SLF001
    layers = [each for each in every if isinstance(each, keras.layers.Embedding)]
    layers = [each for each in layers if not isinstance(each, SwappedEmbedding)]
    if not layers and any(map(has_tables, every)):
        note("the model's embeddings are in tables already, which keep their store and its budget")
    elif not layers:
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
    ruled = any(each.regularizer or each.constraint for each in layer.weights)
    if ruled or layer.embeddings_regularizer or layer.embeddings_constraint:
        return "a regularizer or a constraint reads all of its rows in each step"
    if layer.lora_rank or layer.quantization_mode or layer.variable_dtype != "float32":
        return "tables hold plain rows of float32"
    own = {id(each) for each in layer.weights}
    for other in every:
        if other is not layer and own & set(map(id, _trained_by(other))):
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
    if not optimizer.built or not any(each is variable for each in _trained_by(optimizer)):
        return []
    index = optimizer._get_variable_index(variable)  # noqa: SLF001
    names = ("momentums", "_accumulators", "_momentums", "_velocities")
    slots = (getattr(optimizer, name)[index] for name in names if getattr(optimizer, name, None))
    return translated_state(optimizer, [each.numpy() for each in slots if each is not None])


def _new_table(store: Store, layer: Any, optimizer: Any, rows: RowType) -> Table:
    name = layer.name if layer.name not in store else f"{layer.name}_{len(list(store))}"
    settings = translated(optimizer, float(optimizer.learning_rate)) if layer.trainable else SGD()
    if not layer.built:
        start = translated_initializer(layer.embeddings_initializer)
        return store.table(name, layer.output_dim, settings, start, rows=rows)
    table = store.table(name, layer.output_dim, settings, rows=rows)
    slots = _slots(optimizer, layer.embeddings) if layer.trainable else []
    contents.write_rows(table, range(layer.input_dim), layer.embeddings.numpy(), *slots)
    inner(table).set_clock(int(optimizer.iterations) if slots else 0)
    return table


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
