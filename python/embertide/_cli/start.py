"""Where `embertide train` starts: afresh, from an earlier model, or from a checkpoint."""

import argparse
import os
from typing import Any

from .. import models
from .._budget import Size
from .._checkpoints import checkpoints, is_saved
from .._data.dataset import Dataset
from .._data.schema import Schema
from .._job import Job
from .._model import Model, load, model_folder, read_saved_model
from .._optimizers import OPTIMIZERS
from .._progress import say
from .._training import new_job

MODELS: dict[str, Any] = {"dcn": models.DCN, "mlp": models.MLP}
# The flags that define a model, and their defaults.
MODEL_FLAGS = {
    "model": "dcn",
    "dim": 16,
    "hidden": [256, 128],
    "cross_layers": 3,
    "dropout": 0.0,
    "min_count": 1,
    "expire_after": None,
    "optimizer": "adam",
    "lr": None,
}


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


class Start:
    def __init__(self, options: argparse.Namespace, data: Dataset) -> None:
        self._options = options
        self._data = data
        given = {name: getattr(options, name) for name in MODEL_FLAGS}
        self._given = {name: value for name, value in given.items() if value is not None}
        self._flags: dict[str, Any] = MODEL_FLAGS | self._given
        if "cross_layers" in self._given and self._flags["model"] != "dcn":
            raise ValueError(f"--cross-layers does not apply to --model {self._flags['model']}")
        self.settings = {_flag(name): value for name, value in self._flags.items()}
        choices = data._choices.record()
        self.settings["the given column roles"] = choices["roles"]
        self.settings["the list of features"] = choices["features"]
        self.settings["--negative-rate"] = choices["negative_rate"]
        self.settings["the use of --init-from"] = options.init_from is not None

        self._folder = self._resumable() if options.resume else None
        self.resumes = self._folder is not None
        if options.resume and not self.resumes:
            say(f"{options.out} holds no checkpoint, so the run starts from its beginning")
        if not self.resumes and options.init_from is not None:
            self._folder = model_folder(options.init_from)
        if self._folder is None:
            self.schema = data.schema
        else:
            definition = read_saved_model(self._folder)["definition"]
            self.schema = Schema(definition["schema"])
            self._check_flags(definition)

    def open(self, memory: Size | None, path: str) -> Model:
        if self._folder is not None:
            return load(self._folder, memory, path, threads=self._options.threads)
        flags = dict(self._flags)
        kind, optimizer, lr = (flags.pop(name) for name in ("model", "optimizer", "lr"))
        if kind != "dcn":
            del flags["cross_layers"]
        flags["optimizer"] = OPTIMIZERS[optimizer](**({} if lr is None else {"lr": lr}))
        flags |= {"seed": self._options.seed, "threads": self._options.threads}
        model: Model = MODELS[kind](self.schema, memory=memory, path=path, **flags)
        return model

    def _resumable(self) -> str | None:
        out, init_from = self._options.out, self._options.init_from
        folder = next(reversed(checkpoints(out)), out)
        if not is_saved(folder):
            return None
        saved = read_saved_model(folder)
        if "job" not in saved["progress"]:
            return None
        now = new_job(Schema(saved["definition"]["schema"]), self._data, self.settings)
        differences = Job(**saved["progress"]["job"]).differences(now)
        if not differences:
            return folder
        # A model that is trained on in place is the earlier pass's, until this one saves.
        if folder == out and init_from and os.path.realpath(init_from) == os.path.realpath(out):
            return None
        raise ValueError(f"cannot resume from {folder}: {'; '.join(differences)}")

    def _check_flags(self, definition: dict[str, Any]) -> None:
        """A saved model keeps its structure, optimizer and column roles."""
        saved = _flags_of(definition)
        for name, value in self._given.items():
            if saved.get(name, value) != value:
                raise ValueError(
                    f"{_flag(name)} is {value!r}, but the model in {self._folder} has "
                    f"{saved[name]!r}, which cannot change"
                )
        self.schema._check_choices(self._data._choices.record())


def _flags_of(definition: dict[str, Any]) -> dict[str, Any]:
    def settings(prefix: str, name: str) -> list[Any]:
        return [each[name] for each in definition["layers"] if each["name"].startswith(prefix)]

    table: dict[str, Any] = next(iter(definition["tables"]), {})
    return {
        "model": definition["type"],
        "dim": definition["dim"],
        "hidden": settings("hidden", "units"),
        "cross_layers": sum(settings("cross", "layers")),
        "dropout": max(settings("dropout", "rate"), default=0.0),
        "optimizer": definition["optimizer"]["type"],
        "lr": definition["optimizer"]["lr"],
        **{name: table[name] for name in ("min_count", "expire_after") if table},
    }
