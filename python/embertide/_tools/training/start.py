"""Where `train` starts: afresh, from an earlier model, or from a checkpoint."""

import os
from typing import Any

from ..._base.face import inner
from ..._base.options import Values, flag
from ..._base.progress import say
from ..._data.reading.dataset import Dataset
from ..._data.schema.schema import Schema
from ..._model.checkpoints import checkpoints, is_saved, model_folder
from ..._model.fit.job import Job
from ..._model.fit.training import Plan, new_job
from ..._model.model import Model, load, read_saved_model
from .named_model import MODEL_OPTIONS, MODELS, completed, new_model


class Start:
    """It adds to the plan what must be the same for a run to resume, and whether it does."""

    def __init__(self, values: Values, data: Dataset, plan: Plan, verbose: bool) -> None:
        out, init_from = values.get("out", ""), values.get("init_from")
        self._data, self._plan = data, plan
        self._given = {name: values[name] for name in MODEL_OPTIONS if name in values}
        self._folder = None if init_from is None else model_folder(init_from)
        self._flags = self._given if self._folder else completed(self._given)
        choices = inner(data).choices.record()
        plan.settings = {flag(name): value for name, value in self._flags.items()} | {
            "the given column roles": choices["roles"],
            "the list of features": choices["features"],
            "--negative-rate": choices["negative_rate"],
            "the use of --init-from": init_from is not None,
        }
        if plan.resume:
            resumable = self._resumable(os.fspath(out), init_from)
            plan.resume, self._folder = resumable is not None, resumable or self._folder
            if verbose and not plan.resume:
                say(f"{out} holds no checkpoint, so the run starts from its beginning")
        if self._folder is None:
            self.schema = data.schema
            return
        saved = read_saved_model(self._folder)
        self.schema = Schema(saved["definition"]["schema"])
        inner(self.schema).check_choices(choices)
        known = _flags_of(saved)
        self._check_flags(known)
        plan.settings = {flag(name): value for name, value in known.items()} | plan.settings

    def open(self, seed: int, **placement: Any) -> Model:
        if self._folder is not None:
            return load(self._folder, **placement)
        return new_model(self._flags, self.schema, seed=seed, **placement)

    def _resumable(self, out: str, init_from: str | None) -> str | None:
        folder = next(reversed(checkpoints(out)), out)
        if not is_saved(folder):
            return None
        saved = read_saved_model(folder)
        if "job" not in saved["progress"]:
            return None
        now = new_job(Schema(saved["definition"]["schema"]), self._data, self._plan)
        differences = Job.of(saved["progress"]["job"]).differences(now)
        if not differences:
            return folder
        # A model that is trained on in place is the earlier pass's, until this one saves.
        if folder == out and init_from and os.path.realpath(init_from) == os.path.realpath(out):
            return None
        raise ValueError(f"cannot resume from {folder}: {'; '.join(differences)}")

    def _check_flags(self, known: dict[str, Any]) -> None:
        """A saved model keeps its structure and optimizers."""
        for name, value in self._given.items():
            if name not in known:
                raise ValueError(
                    f"{flag(name)} cannot change the model in {self._folder}; leave it out"
                )
            if known[name] != value:
                raise ValueError(
                    f"{flag(name)} is {value!r}, but the model in {self._folder} has "
                    f"{known[name]!r}, which cannot change"
                )


def _flags_of(saved: dict[str, Any]) -> dict[str, Any]:
    """Those that made the model, or for one from Python, those that its definition shows."""
    definition = saved["definition"]
    settings = saved["progress"].get("job", {}).get("settings", {})
    recorded = {name[2:].replace("-", "_"): v for name, v in settings.items() if name[:2] == "--"}
    recorded.pop("negative_rate", None)
    shown = {"optimizer": definition["optimizer"]["type"], "lr": definition["optimizer"]["lr"]}
    shown |= {"model": definition["type"]} if definition["type"] in MODELS else {}
    if len(rows := {table.get("rows", "fp32") for table in definition["tables"]}) == 1:
        shown["rows"] = rows.pop()
    return recorded | {name: v for name, v in shown.items() if recorded.get(name) is None}
