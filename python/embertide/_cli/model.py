"""The flags that define a model, and the model that they give."""

import argparse
import dataclasses
import inspect
import os
from typing import Any

from .. import models
from .._base.sizes import Size
from .._data.schema.schema import Schema
from .._graph.blocks import Tower
from .._graph.graph import Graph
from .._graph.layers import ACTIVATIONS
from .._model.definition import TableOptions
from .._model.model import Model
from .._tables.optimizers import OPTIMIZERS, Optimizer
from .._tables.settings import as_json
from .options import CommaList
from .parsing import Parser, count, counts, number

MODELS: dict[str, type[Model]] = {
    kind._kind: kind for kind in (getattr(models, name) for name in models.__all__)
}
TOWER_DEFAULTS = dataclasses.asdict(Tower())
SHAPE_FLAGS = (
    *("dim", "hidden", "cross_layers", "structure", "rank", "bottom"),
    *("history", "attention", "softmax", "experts", "towers", *TOWER_DEFAULTS),
)
OPTIMIZER_FLAGS = ("optimizer", "lr", "l2", "table_optimizer", "table_lr", "table_l2")
MODEL_FLAGS = ("model", *SHAPE_FLAGS, *OPTIMIZER_FLAGS, "min_count", "expire_after", "tables")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _model(text: str) -> str:
    if text.lower() in MODELS:
        return text.lower()
    if text.endswith(".json") or os.path.isfile(text):
        return text
    raise argparse.ArgumentTypeError(
        f"{text!r} is neither a graph's file nor one of {', '.join(MODELS)}"
    )


def _pairs(text: str) -> dict[str, str]:
    pairs = [part.partition(":") for part in text.split(",")]
    if not all(all(pair) for pair in pairs):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form LIST:TARGET")
    return {history: target for history, _, target in pairs}


def add_model_flags(parser: Parser) -> None:
    add = parser.add_argument_group("model").add_argument
    widths: dict[str, Any] = {"type": counts(2**24), "metavar": "N,N"}
    switch: dict[str, Any] = {"action": "store_true", "default": None}
    add(
        "--model",
        type=_model,
        metavar="NAME",
        help=f"{', '.join(MODELS)} or GRAPH.json (default: dcn)",
    )
    add("--dim", type=count(1, 65536), metavar="N", help="floats in a row (default: 16)")
    add("--hidden", **widths, help="layer widths (default: 256,128)")
    add("--dropout", type=number(below=1), metavar="P", help="after hidden layers (default: 0)")
    add("--batch-norm", **switch, help="in hidden layers")
    add("--activation", choices=ACTIVATIONS, help="of hidden layers (default: relu)")
    add("--cross-layers", type=count(1, 64), metavar="N", help="for dcn (3) and dcn_v2 (2)")
    add("--structure", choices=["parallel", "stacked"], help="for dcn_v2 (default: parallel)")
    add("--rank", type=count(1, 2**24), metavar="N", help="for dcn_v2 (default: full)")
    add("--bottom", **widths, help="for dlrm: the dense features' layers (default: 64)")
    add("--history", type=CommaList(_pairs), metavar="LIST:TARGET", help="for din (default: found)")
    add("--attention", **widths, help="for din (default: 64,32)")
    add("--softmax", action=argparse.BooleanOptionalAction, help="for din's scores (default: on)")
    add("--experts", type=count(1, 1024), metavar="N", help="for mmoe (default: 4)")
    add("--towers", **widths, help="for mmoe and shared_bottom: each label's (default: 64)")
    add("--min-count", type=count(1, 10**6), metavar="N", help="sightings before an id gets a row")
    add("--expire-after", type=count(1, 2**40 - 1), metavar="STEPS", help="drop untrained rows")
    parser.set_defaults(tables=None)

    add = parser.add_argument_group("optimizers").add_argument
    add("--optimizer", type=str.lower, choices=OPTIMIZERS, help="default: adam, or for lr ftrl")
    add("--lr", type=number(), metavar="X", help="learning rate (default: the optimizer's)")
    add("--l2", type=number(), metavar="X", help="penalty on the network's weights")
    add("--table-optimizer", type=str.lower, choices=OPTIMIZERS, help="default: --optimizer")
    add("--table-lr", type=number(), metavar="X", help="default: --lr, for the same optimizer")
    add("--table-l2", type=number(), metavar="X", help="penalty on the rows in each batch")


def given_flags(options: argparse.Namespace) -> dict[str, Any]:
    values = {name: getattr(options, name) for name in MODEL_FLAGS}
    return {name: value for name, value in values.items() if value is not None}


def default_flags(name: str) -> dict[str, Any]:
    """Of every flag that applies to the model."""
    kind = MODELS.get(name, Model)
    arguments = inspect.signature(kind).parameters
    found = {each: arguments[each].default for each in SHAPE_FLAGS if each in arguments}
    if "hidden" in found:
        found |= TOWER_DEFAULTS
    found = {name: list(v) if isinstance(v, tuple) else v for name, v in found.items()}
    return (
        dict.fromkeys(set(MODEL_FLAGS) - set(SHAPE_FLAGS))
        | found
        | {"model": name, "optimizer": as_json(kind._default_optimizer)["type"], "min_count": 1}
    )


def complete_flags(given: dict[str, Any]) -> dict[str, Any]:
    flags = default_flags(given.get("model", "dcn"))
    for name in given.keys() - flags:
        raise ValueError(f"{flag(name)} does not apply to --model {flags['model']}")
    return flags | given


def _optimizer(name: str, **settings: float | None) -> Optimizer:
    return OPTIMIZERS[name](**{key: value for key, value in settings.items() if value is not None})


def _table_optimizer(flags: dict[str, Any], own: dict[str, Any]) -> Optimizer:
    """A rate is inherited only by an optimizer of the kind that it was given for."""
    name, lr = flags["optimizer"], flags["lr"]
    for kind, rate in [
        (flags["table_optimizer"], flags["table_lr"]),
        (own.get("optimizer"), own.get("lr")),
    ]:
        name, lr = kind or name, rate if rate is not None or kind not in (None, name) else lr
    return _optimizer(name, lr=lr, l2=own.get("l2", flags["table_l2"]))


def new_model(flags: dict[str, Any], schema: Schema, memory: Size | None, **options: Any) -> Model:
    tables = {
        name: TableOptions(
            optimizer=_table_optimizer(flags, own),
            pretrained=own.get("pretrained"),
            frozen=own.get("frozen", False),
        )
        for name, own in (flags["tables"] or {}).items()
    }
    options |= {
        name: flags[name] for name in (*SHAPE_FLAGS, "min_count", "expire_after") if name in flags
    }
    options |= {
        "optimizer": _optimizer(flags["optimizer"], lr=flags["lr"], l2=flags["l2"]),
        "table_optimizer": _table_optimizer(flags, {}),
        "tables": tables,
        "memory": memory,
    }
    if flags["model"] not in MODELS:
        return Model(Graph.load(flags["model"], schema), **options)
    kind: Any = MODELS[flags["model"]]
    model: Model = kind(schema, **options)
    return model
