"""Layers over tables. A table's rows change when an optimizer is given its variable's gradient."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Self, TypedDict, Unpack

import keras
import numpy as np
import tensorflow as tf

from .._adaptors import contents, retention
from .._adaptors.layers import Pools, check_one_store, field_pools
from .._base.arguments import one_of, whole
from .._base.face import inner
from .._base.signatures import passed_on, spelled_out
from .._tables.store import Store
from .._tables.table import POOLS, Table
from ._limits import check_no_strategy
from ._lookup import as_lists, flat_keys, look_up, pool_rows, shaped_like, values_of
from ._plain_rows import PlainRows
from ._step import watch_optimizers
from ._variable import TableVariable, watch_set_weights

VERSION = 1


class LayerOptions(TypedDict, total=False):
    """Those of any Keras layer."""

    name: str | None
    dtype: Any
    trainable: bool
    activity_regularizer: Any


_with_keras_options = spelled_out(
    {
        name: passed_on(name, hint, True if name == "trainable" else None)
        for name, hint in LayerOptions.__annotations__.items()
    }
)


class TableLayer(keras.layers.Layer):
    """After `to_plain` it has no table, and `_plain` has each field's rows."""

    _plain: Sequence[PlainRows] = ()

    def _connect(
        self, tables: Sequence[Table], pools: Sequence[str | None], padding: int | None
    ) -> None:
        self._field_variables: tuple[Any, ...]
        self.supports_jit = self.autocast = False
        if all(isinstance(each, PlainRows) for each in tables):
            self._field_variables = tuple(tables)
            make_plain(self)
        else:
            check_no_strategy()
            self._field_variables = tuple(TableVariable.of(each) for each in tables)
            check_one_store(tables)
            watch_optimizers()
            watch_set_weights()
        self._dims = tuple(each.dim for each in tables)
        self._pools = tuple(pools)
        self._bound: int | None = None
        self.padding_id = None if padding is None else whole("padding_id", padding, -(2**63))
        # Keras would turn NumPy's 64-bit ids into floats or narrower integers.
        self._convert_input_args = False
        self._allow_non_tensor_positional_args = True
        self.built = True

    @tf.autograph.experimental.do_not_convert
    def _serve(
        self, ids: Sequence[Any], weights: Sequence[Any], training: bool | None
    ) -> list[Any]:
        ids = [as_lists(each) for each in ids]
        if self._plain:
            keys = [
                own.keys_of(values_of(each)) for own, each in zip(self._plain, ids, strict=True)
            ]
            rows = [
                own.rows_of(k, self.padding_id) for own, k in zip(self._plain, keys, strict=True)
            ]
        else:
            keys = [flat_keys(values_of(each)) for each in ids]
            rows = look_up(self._field_variables, keys, training, self.padding_id, self._bound)
        fields = zip(ids, keys, rows, weights, self._pools, strict=True)
        return [tf.cast(self._arranged(*each), self.compute_dtype) for each in fields]

    def _arranged(self, ids: Any, keys: Any, rows: Any, weights: Any, pool: str | None) -> Any:
        if pool is None:
            if weights is not None:
                raise ValueError("weights apply to pooled ids")
            return shaped_like(ids, rows)
        if weights is not None:
            weights = tf.reshape(tf.cast(values_of(as_lists(weights)), tf.float32), tf.shape(keys))
        if self.padding_id is not None:
            padded = tf.equal(keys, self.padding_id)
            weights = tf.where(padded, 0.0, 1.0 if weights is None else weights)
        elif weights is None and ids.shape.rank == 1:
            return rows
        return pool_rows(ids, rows, weights, pool)

    def _spec(self, place: int, ids: Any) -> Any:
        pooled, dim = self._pools[place] is not None, self._dims[place]
        shape = (*ids.shape[: 1 if pooled else None], dim)
        ragged = not pooled and (getattr(ids, "ragged", False) or getattr(ids, "sparse", False))
        return keras.KerasTensor(shape, self.compute_dtype, ragged=ragged)

    def _distinct(self) -> list[TableVariable]:
        return list({id(each): each for each in self._field_variables}.values())

    def save_own_variables(self, store: Any) -> None:
        store["version"] = np.array(VERSION)
        for i, variable in enumerate(self._distinct()):
            for name, array in variable.read().items():
                store[f"{i}.{name}"] = array

    def load_own_variables(self, store: Any) -> None:
        names = set(store.keys())
        if "version" in names and int(np.asarray(store["version"])) > VERSION:
            raise ValueError(f"the weights of layer {self.name!r} are of a newer release")
        for i, variable in enumerate(self._distinct()):
            # Keras's own Embedding saves a lone matrix, as "0".
            wanted = {"weight": "0"} if names == {"0"} and i == 0 else {}
            wanted = wanted or {name: f"{i}.{name}" for name in (*contents.PARTS, "peak_rate")}
            wanted |= {name: key for name in retention.PARTS if (key := f"{i}.{name}") in names}
            if absent := set(wanted.values()) - names:
                raise ValueError(f"the weights of layer {self.name!r} lack {sorted(absent)}")
            variable.write({name: np.asarray(store[key]) for name, key in wanted.items()})

    def _table_config(self) -> dict[str, Any]:
        """It holds the tables' settings, and the layer's weights hold their rows."""
        common = keras.layers.Layer.get_config(self) | {"padding_id": self.padding_id}
        if self._plain:
            return {**common, "plain": [[f"rows-{id(e)}", dict(e.settings)] for e in self._plain]}
        tables = [each.stored for each in self._field_variables]
        link = tables[0].link
        store = {"name": f"store-{id(link)}", "memory": link.memory, "seed": str(link.core.seed)}
        return {**common, "store": store, "tables": [each.settings for each in tables]}


@keras.saving.register_keras_serializable("embertide")
class Embedding(TableLayer):
    """Looks up dense, sparse or ragged ids, which are integers or text.

    With `pool` as sum, mean or sqrtn, each sample gets one row, and `weights` may weigh its ids.
    `padding_id` has no row: it gives zeros and a mask, and is left out of pools.
    """

    @_with_keras_options
    def __init__(
        self,
        table: Table,
        pool: str | None = None,
        padding_id: int | None = None,
        **options: Unpack[LayerOptions],
    ) -> None:
        super().__init__(**options)
        one_of("pool", pool, *POOLS, None)
        self._connect([table], [pool], padding_id)

    @property
    def table(self) -> Table:
        if self._plain:
            raise AttributeError(f"layer {self.name!r} is from to_plain, and has no table")
        table: Table = self._field_variables[0].table
        return table

    def call(self, ids: Any, weights: Any = None, training: bool | None = None) -> Any:
        return self._serve([ids], [weights], training)[0]

    def compute_output_spec(self, ids: Any, weights: Any = None, training: object = None) -> Any:
        return self._spec(0, ids)

    def compute_output_shape(self, ids_shape: tuple[int | None, ...]) -> Any:
        return self._spec(0, keras.KerasTensor(ids_shape)).shape

    def compute_mask(self, ids: Any, previous_mask: Any = None) -> Any:
        lists = isinstance(ids, tf.RaggedTensor | tf.SparseTensor)
        if self.padding_id is None or self._pools[0] or lists or "string" in str(ids.dtype):
            return None
        return keras.ops.not_equal(ids, self.padding_id)

    def get_config(self) -> dict[str, Any]:
        return self._table_config() | {"pool": self._pools[0]}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        config = dict(config)
        return cls(_take_tables(config)[0], **config)


@keras.saving.register_keras_serializable("embertide")
class EmbeddingCollection(TableLayer):
    """Serves many fields in one call, from a dict of ids to a dict of rows.

    `fields` maps each name to a table, all of one store. `pool` is that of `Embedding`, or it maps
    some fields to theirs, and the rest take the mean. `weights` is a dict too.
    """

    @_with_keras_options
    def __init__(
        self,
        fields: Mapping[str, Table],
        pool: Pools = "mean",
        padding_id: int | None = None,
        **options: Unpack[LayerOptions],
    ) -> None:
        super().__init__(**options)
        self.fields = tuple(fields)
        self._connect([*fields.values()], [*field_pools(fields, pool).values()], padding_id)

    def call(self, ids: Any, weights: Any = None, training: bool | None = None) -> dict[str, Any]:
        factors = [(weights or {}).get(name) for name in self.fields]
        rows = self._serve([ids[name] for name in self.fields], factors, training)
        return dict(zip(self.fields, rows, strict=True))

    def compute_output_spec(self, ids: Any, weights: Any = None, training: object = None) -> Any:
        return {name: self._spec(i, ids[name]) for i, name in enumerate(self.fields)}

    def get_config(self) -> dict[str, Any]:
        return self._table_config() | {"fields": [*self.fields], "pools": [*self._pools]}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        config = dict(config)
        names = config.pop("fields")
        fields = dict(zip(names, _take_tables(config), strict=True))
        return cls(fields, dict(zip(names, config.pop("pools"), strict=True)), **config)


def has_tables(layer: Any) -> bool:
    return isinstance(layer, TableLayer) and not vars(layer).get("_plain")


def make_plain(layer: Any) -> None:
    """Once `PlainRows` have taken the place of its tables' variables."""
    rows = list(vars(layer)["_field_variables"])
    layer._plain, layer._field_variables = rows, ()  # noqa: SLF001
    layer.supports_jit = all(each.settings["texts"] is None for each in rows)


def _take_tables(config: dict[str, Any]) -> list[Table]:
    """Takes their members out of the config. Layers that shared a store, share a new one."""
    if "plain" in config:
        known = _objects_of_this_load()
        for name, settings in config["plain"]:
            known[name] = known.get(name) or PlainRows(**settings)
        return [known[name] for name, _ in config.pop("plain")]
    saved = config.pop("store")
    store = Store(saved["memory"], seed=int(saved["seed"]))
    store = _objects_of_this_load().setdefault(saved["name"], store)
    settings = config.pop("tables")
    for each in settings:
        inner(store).core.add_table(json.dumps(each))
    return [store[each["name"]] for each in settings]


def _objects_of_this_load() -> dict[str, Any]:
    """Keras shares a model's own objects through this, but does not mark those within layers."""
    state = keras.src.backend.common.global_state
    known = state.get_global_attribute("shared_objects/id_to_obj_map")
    return {} if known is None else known
