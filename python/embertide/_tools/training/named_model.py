"""A model as options describe it: by the names of a ready-made one and of its optimizers."""

import dataclasses
import os
from collections import defaultdict
from collections.abc import Callable, Collection
from typing import Annotated, Any

from ... import models  # noqa: F401  # which fills READY_MADE
from ..._base.options import Choice, Option, Real, Values, declared, flag, spelled
from ..._data.schema.schema import Schema
from ..._graph.blocks import Tower
from ..._graph.graph import Graph
from ..._model.definition import TableOptions
from ..._model.model import DEFAULT_OPTIMIZER, READY_MADE, Model
from ..._tables.optimizers import OPTIMIZERS, Optimizer
from ..._tables.settings import as_json
from ..._tables.table import Retention, RowType
from .job_file import table_choices

RECOMMENDERS = ("two_tower", "sasrec")
_KINDS = {name: kind for name, (kind, _) in READY_MADE.items()}
MODELS = {name: kind for name, kind in _KINDS.items() if name not in RECOMMENDERS}  # which rank
_USUAL = "(default: dcn, or ensemble if that does better in the trials on small data)"


class _ModelName(Option):
    def check(self, name: str, value: Any) -> str:
        if (text := str(value)).lower() in _KINDS:
            return text.lower()
        if text.endswith(".json") or os.path.isfile(text):
            return text
        raise ValueError(f"{text!r} is neither a graph's file nor one of {', '.join(_KINDS)}")


class _OptimizerName(Choice):
    def parse(self, text: str) -> str:
        return text.lower()


class _Tables(Option):
    def check(self, name: str, value: Any) -> dict[str, Any]:
        return table_choices(value)


def _optimizer_name(help: str) -> Option:
    return _OptimizerName(help, section="optimizers", choices=tuple(OPTIMIZERS))


@dataclasses.dataclass(repr=False, eq=False)
class Naming:
    model: Annotated[
        str, _ModelName(f"{', '.join(_KINDS)} or GRAPH.json {_USUAL}", "NAME", section="model")
    ] = "dcn"
    tables: Annotated[dict[str, dict[str, Any]] | None, _Tables(flag=False)] = None
    rows: RowType = "fp32"
    optimizer: Annotated[
        str | None, _optimizer_name("the optimizer (default: adam, or ftrl for lr)")
    ] = None
    lr: Annotated[float | None, Real("learning rate (default: the optimizer's)")] = None
    l2: Annotated[float | None, Real("penalty on the network's weights")] = None
    table_optimizer: Annotated[
        str | None, _optimizer_name("the tables' optimizer (default: --optimizer)")
    ] = None
    table_lr: Annotated[
        float | None, Real("the tables' learning rate (default: --lr, for the same optimizer)")
    ] = None
    table_l2: Annotated[float | None, Real("penalty on the rows in each batch")] = None
    row_decay: Annotated[float | None, Real("every row shrinks by lr * X a step")] = None


def _shape(model: str) -> dict[str, Option]:
    own = declared(_KINDS.get(model, Model))
    return own | declared(Tower) if "hidden" in own else own


def _shared(takers: dict[str, Option]) -> Option:
    """An option of these models, whose help names them if they are few, and each one's default."""
    option = next(iter(takers.values()))
    by_default = defaultdict(list)
    for model, each in takers.items():
        by_default[each.default].append(model)
    help = option.help
    if len(takers) < len(_KINDS) / 2:
        *firsts, last = takers
        whom = f"for {', '.join(firsts)}{' and ' * bool(firsts)}{last}"
        help = f"{whom} ({help})" if "default" in help else f"{whom}: {help}" if help else whom
    if others := [f", or for {' and '.join(m)} {spelled(d)}" for d, m in by_default.items()][1:]:
        help += f" (default: {spelled(option.default)}{''.join(others)})"
    return dataclasses.replace(option, help=help, section="model")


def _model_options() -> dict[str, Option]:
    takers: dict[str, dict[str, Option]] = defaultdict(dict)
    for model in _KINDS:
        for name, option in _shape(model).items():
            takers[name][model] = option
    shapes = {name: _shared(each) for name, each in takers.items()}
    return declared(Naming) | shapes | declared(Retention)


# A saved run has these under their flags, and resumes only with the same values.
MODEL_OPTIONS = _model_options()


def completed(given: Values) -> dict[str, Any]:
    """With the default of every other option that applies to the model."""
    model = given.get("model", Naming.model)
    applying = declared(Naming, Retention) | _shape(model)
    for name in given.keys() - applying:
        raise ValueError(f"{flag(name)} does not apply to --model {model}")
    defaults = {name: each.accept(name, each.default) for name, each in applying.items()}
    optimizer = as_json(READY_MADE[model][1] if model in _KINDS else DEFAULT_OPTIMIZER)
    if model in RECOMMENDERS and given.get("optimizer", "adam") in ("adam", "rowwise_adam"):
        defaults["lr"] = optimizer["lr"]
    return defaults | {"optimizer": optimizer["type"], **given}


def _optimizer(name: str, **settings: float | None) -> Optimizer:
    return OPTIMIZERS[name](**{key: value for key, value in settings.items() if value is not None})


def check_decays(optimizer: str, row_decay: float | None) -> None:
    if row_decay and optimizer == "ftrl":
        raise ValueError(
            "--row-decay does not apply to ftrl, which makes each weight anew from its sums; "
            "give --row-decay 0 and perhaps --table-l2, or --table-optimizer adam"
        )


def _table_optimizer(values: Values, own: Values) -> Optimizer:
    """A rate is inherited only by an optimizer of the kind that it was given for."""
    name, lr = values["optimizer"], values["lr"]
    for kind, rate in [
        (values["table_optimizer"], values["table_lr"]),
        (own.get("optimizer"), own.get("lr")),
    ]:
        name, lr = kind or name, rate if rate is not None or kind not in (None, name) else lr
    decay = own.get("row_decay", values["row_decay"]) or None
    check_decays(name, decay)
    return _optimizer(name, lr=lr, l2=own.get("l2", values["table_l2"]), row_decay=decay)


def new_model(
    values: Values, schema: Schema, given: Collection[str] = ("optimizer",), **options: Any
) -> Model:
    """`values` are `completed`, and `options` are the other arguments of a `Model`.

    If no option of the optimizers is among those `given`, the model chooses its own.
    """
    options |= {name: values[name] for name in values.keys() - declared(Naming)}
    options["rows"] = values["rows"]
    if (declared(Naming).keys() - {"model", "rows"}).intersection(given):
        options["optimizer"] = _optimizer(values["optimizer"], lr=values["lr"], l2=values["l2"])
        options["table_optimizer"] = _table_optimizer(values, {})
    options["tables"] = {
        name: TableOptions(
            optimizer=_table_optimizer(values, own),
            pretrained=own.get("pretrained"),
            frozen=own.get("frozen", False),
            rows=own.get("rows"),
        )
        for name, own in (values["tables"] or {}).items()
    }
    if values["model"] not in _KINDS:
        return Model(Graph.load(values["model"], schema), **options)
    kind: Callable[..., Model] = _KINDS[values["model"]]
    return kind(schema, **options)


def flags_of(saved: dict[str, Any]) -> dict[str, Any]:
    """Those that made a saved model, or for one from Python, those that its definition shows."""
    definition = saved["definition"]
    settings = saved["progress"].get("job", {}).get("settings", {})
    recorded = {name[2:].replace("-", "_"): v for name, v in settings.items() if name[:2] == "--"}
    recorded.pop("negative_rate", None)
    shown = {"optimizer": definition["optimizer"]["type"], "lr": definition["optimizer"]["lr"]}
    shown |= {"model": definition["type"]} if definition["type"] in _KINDS else {}
    if len(rows := {table.get("rows", "fp32") for table in definition["tables"]}) == 1:
        shown["rows"] = rows.pop()
    free = {x.get("table", x["name"]) for x in definition["schema"]["sparse"] if "dim" not in x}
    if len(dims := {table["dim"] for table in definition["tables"] if table["name"] in free}) == 1:
        shown["dim"] = dims.pop()
    return recorded | {name: v for name, v in shown.items() if recorded.get(name) is None}
