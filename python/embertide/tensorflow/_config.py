"""Tables in a layer's config. It holds their settings, and the layer's weights hold their rows."""

import json
from collections.abc import Sequence
from typing import Any

import keras

from .._base.face import inner
from .._tables.store import Store
from .._tables.table import Table


def tables_config(tables: Sequence[Table]) -> dict[str, Any]:
    link = inner(tables[0]).link
    store = {"name": f"store-{id(link)}", "memory": link.memory, "seed": str(link.core.seed)}
    return {"store": store, "tables": [inner(each).settings for each in tables]}


def take_tables(config: dict[str, Any]) -> list[Table]:
    """Takes their members out of the config. Layers that shared a store, share a new one."""
    saved = config.pop("store")
    store = Store(saved["memory"], seed=int(saved["seed"]))
    store = _objects_of_this_load().setdefault(saved["name"], store)
    settings = config.pop("tables")
    for each in settings:
        inner(store).core.add_table(json.dumps(each))
    return [store[each["name"]] for each in settings]


def _objects_of_this_load() -> dict[str, Store]:
    """Keras shares a model's own objects through this, but does not mark those within layers."""
    state = keras.src.backend.common.global_state
    known = state.get_global_attribute("shared_objects/id_to_obj_map")
    return {} if known is None else known
