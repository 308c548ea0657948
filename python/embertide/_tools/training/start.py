"""Where `train` starts: afresh, from an earlier model, or from a checkpoint."""

import os
from typing import TYPE_CHECKING, Any

from ..._base.face import inner
from ..._base.options import Values, flag
from ..._base.progress import say
from ..._data.reading.dataset import Dataset
from ..._data.schema.schema import Schema
from ..._data.schema.selection import Perhaps, terms
from ..._model.checkpoints import is_saved, latest_checkpoint, model_folder
from ..._model.fit.job import Job
from ..._model.fit.plan import Plan, Rival, new_job
from ..._model.fit.tuning import ENSEMBLE
from ..._model.model import Model, load, read_saved_model
from .named_model import MODEL_OPTIONS, completed, flags_of, new_model

if TYPE_CHECKING:
    from .revision import Revision

# The options of a model that say nothing of its network.
ANY_MODELS = {"rows", "table_optimizer"}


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
            "the list of --freeze": values.get("freeze"),
        }
        self._follows = bool(values.get("follow"))
        if self._follows:
            del plan.settings["the use of --init-from"]
        self._open_choice = init_from is None and self._given.keys() <= ANY_MODELS
        if plan.resume:
            resumable = self._resumable(os.fspath(out), init_from)
            plan.resume, self._folder = resumable is not None, resumable or self._folder
            if verbose and not plan.resume:
                say(f"{out} holds no checkpoint, so the run starts from its beginning")
        self._revision: Revision | None = None
        if self._folder is None:
            if "freeze" in values:
                raise ValueError("--freeze needs --init-from, since a new model's tables are empty")
            self.schema = data.schema
        elif plan.resume:
            self._resume(self._folder)
        else:
            self._revise(self._folder, values, verbose)

    def _revise(self, folder: str, values: Values, verbose: bool) -> None:
        from .revision import Revision  # which most runs need not import

        in_place = os.path.realpath(values["init_from"]) == os.path.realpath(values.get("out", ""))
        self._revision = revision = Revision(
            folder, values, inner(self._data), in_place or self._follows
        )
        self.schema = revision.schema
        self._plan.settings |= {flag(name): value for name, value in revision.flags.items()}
        if verbose:
            say("\n".join([f"from {folder}:", *revision.lines, ""]))

    def _resume(self, folder: str) -> None:
        plan, choices = self._plan, inner(self._data).choices.record()
        saved = read_saved_model(folder)
        self.schema = Schema(saved["definition"]["schema"])
        inner(self.schema).check_choices(choices)
        known = flags_of(saved)
        self._check_flags(known)
        plan.settings = {flag(name): value for name, value in known.items()} | plan.settings

    @property
    def folder(self) -> str | None:
        """That of the model to start from."""
        return self._folder

    def open(self, seed: int, **placement: Any) -> Model:
        if self._revision is not None:
            return self._revision.open(**placement)
        if self._folder is not None:
            return load(self._folder, **placement)
        return new_model(self._flags, self.schema, self._given, seed=seed, **placement)

    def rival(self, seed: int) -> Rival | None:
        """The second model to try, if the options leave a new one's kind and shape open."""
        if not self._open_choice or self._folder is not None:
            return None
        flags = completed(self._given | {"model": ENSEMBLE})

        def save(folder: str) -> None:
            new_model(flags, self.schema, self._given, seed=seed, threads=1).save(folder)

        return Rival(save, self._settings_with(flags))

    def _settings_with(self, flags: Values) -> dict[str, Any]:
        """The plan's, for a model with these."""
        old = set(map(flag, self._flags))
        others = {name: value for name, value in self._plan.settings.items() if name not in old}
        return {flag(name): value for name, value in flags.items()} | others

    def _resumable(self, out: str, init_from: str | None) -> str | None:
        folder = out if self._follows else latest_checkpoint(out)
        if not is_saved(folder):
            return None
        saved = read_saved_model(folder)
        if "job" not in saved["progress"]:
            return None
        if self._open_choice and saved["definition"]["type"] == ENSEMBLE:
            self._plan.settings = self._settings_with(completed(self._given | {"model": ENSEMBLE}))
        now = new_job(Schema(saved["definition"]["schema"]), self._data, self._plan)
        now.files = [] if self._follows else now.files
        differences = Job.of(saved["progress"]["job"]).differences(now)
        if not differences:
            return folder
        # A model that is trained on in place is the earlier pass's, until this one saves.
        if folder == out and init_from and os.path.realpath(init_from) == os.path.realpath(out):
            return None
        raise ValueError(f"cannot resume from {folder}: {'; '.join(differences)}")

    def _check_flags(self, known: dict[str, Any]) -> None:
        """A resumed run keeps its structure and optimizers."""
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


def with_lost_columns(values: Values) -> Values:
    """Lets `ignore` name the columns of the model in `init_from` that the data no longer has."""
    if values.get("init_from") is None or "ignore" not in values:
        return values
    folder = values["init_from"]
    if not is_saved(folder) and not is_saved(folder := latest_checkpoint(folder)):
        return values
    schema = read_saved_model(os.path.abspath(folder))["definition"]["schema"]
    known = {*schema["columns"], *(each["name"] for each in schema["ignored"])}
    names = []
    for term in terms(values["ignore"]):
        parts = [term] if term in known else [part.strip() for part in term.split(",")]
        names += parts if known.intersection(parts) else [term]
    return {
        **values,
        "ignore": [Perhaps(name) if name in known else name for name in names if name],
    }
