"""Models as a prompt or a notebook shows them. One process of a job may do that alone."""

from typing import Any

from .._base.face import inner
from .._base.markup import Grid, in_notebook
from .._base.messages import counted
from .._data.schema.display import features_grid, schema_text
from .._data.schema.schema import Schema
from .live import LiveModel


def definition_text(definition: dict[str, Any], schema: Schema, steps: int) -> str:
    return f"{definition['type']} for {schema_text(inner(schema))}, after {counted(steps, 'step')}"


def model_text(live: LiveModel) -> str:
    keys = counted(sum(len(live.store[name]) for name in live.store), "key")
    text = definition_text(live.definition(), live.schema, live.store.steps)
    return f"{text}, with {keys}" + " in this process" * bool(live.group)


def model_html(kind: str, live: LiveModel) -> str:
    definition = live.definition()
    tables = [
        [each["name"], len(live.store[each["name"]]), each["dim"], each["optimizer"]["type"]]
        for each in definition["tables"]
    ]
    grids = [
        features_grid(inner(live.schema)),
        Grid("Tables", ["table", "keys", "dim", "optimizer"], tables),
        layers_grid(definition),
    ]
    return in_notebook(f"{kind}: {model_text(live)}", grids, folded=True)


def layers_grid(definition: dict[str, Any]) -> Grid:
    fixed = ("name", "type", "inputs")
    rows = [
        [*(each[name] for name in fixed), {n: v for n, v in each.items() if n not in fixed}]
        for each in definition["layers"]
    ]
    return Grid("Layers", ["layer", "type", "inputs", "settings"], rows)
