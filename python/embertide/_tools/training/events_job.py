"""`train`, for the models that recommend."""

import functools
import inspect
import os
from typing import Any

from ..._base.face import inner
from ..._base.options import Values, arguments, declared, flag
from ..._base.progress import say
from ..._data.events.events import Events, Unsorted
from ..._data.formats.bad_rows import Skipped
from ..._data.formats.options import TextOptions
from ..._model.checkpoints import is_saved, latest_checkpoint, model_folder
from ..._model.fit.plan import Plan
from ..._model.fit.recipe import Recipe
from ..._model.model import load, read_saved_model
from ..._model.retrieval.fitting import EventsFit
from ..._tables.device import Device
from ..resources import Resources
from .named_model import MODEL_OPTIONS, completed, flags_of, new_model

_OF_EVENTS = inspect.signature(Events).parameters.keys() - {"memory", "path", "source"}
_APPLYING = {
    "data",
    "out",
    "eval",
    "init_from",
    "processes",
    "publish",
    *_OF_EVENTS,
    *MODEL_OPTIONS,
}
_APPLYING |= declared(Plan, Recipe, Resources, Device).keys()


def fit_events(values: Values, plan: Plan, out: str) -> dict[str, Any]:
    for name in sorted(values.keys() - _APPLYING):
        raise ValueError(f"{flag(name)} does not apply to a model that recommends")
    resources = Resources.of(values)
    events = Events(values["data"], **{name: values[name] for name in values.keys() & _OF_EVENTS})
    flags = {name: values[name] for name in values.keys() & MODEL_OPTIONS}
    if folder := _start(values, plan, out):
        known = flags_of(read_saved_model(folder))
        for name in (name for name, value in flags.items() if known.get(name) != value):
            raise ValueError(f"{flag(name)} cannot change the model in {folder}; leave it out")
        flags, make = known, functools.partial(load, folder)
    else:
        flags = completed(flags)
        make = functools.partial(new_model, flags, events.schema, seed=values.get("seed", 0))
    plan.settings = {flag(name): value for name, value in flags.items()}
    plan.settings["the use of --init-from"] = "init_from" in values
    model = resources.open_for_events(make)
    if plan.verbose:
        say(str(model.schema))
    later = None
    if "eval" in values:
        text = TextOptions(**arguments(TextOptions, values))
        skipped = Skipped() if values.get("skip_bad_rows") else None
        later = Unsorted.of(values["eval"], model.schema, text, skipped)
    fit = EventsFit(inner(model), events, plan, resources.room_to_sort())
    return fit.run(values.get("epochs"), later, out, lambda: model.save(out))


def _start(values: Values, plan: Plan, out: str) -> str | None:
    """The folder of the model to train on. The plan learns whether the run resumes."""
    latest, earlier = latest_checkpoint(out), values.get("init_from")
    # A model that is trained on in place is the earlier pass's, until this one saves.
    in_place = earlier is not None and os.path.realpath(earlier) == os.path.realpath(latest)
    if plan.resume and is_saved(latest) and not in_place:
        return os.path.abspath(latest)
    if plan.resume and plan.verbose:
        say(f"{out} holds no checkpoint, so the run starts from its beginning")
    plan.resume = False
    return None if earlier is None else model_folder(earlier)
