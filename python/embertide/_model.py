"""A model: tables, a network and the schema that feeds them."""

import contextlib
import json
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arguments import PathLike, absolute, whole
from ._budget import Size, store_options
from ._checkpoints import CheckpointFolder, checkpoints, is_saved
from ._data.dataset import DEFAULT_BATCH_SIZE, Dataset
from ._data.schema import Schema
from ._messages import note
from ._scoring import Scoring
from ._store import Store
from ._training import Schedule, Training


class Model:
    """Make one with `embertide.models` or `embertide.load`.

    Wherever a method takes data, it takes a `Dataset` or anything that one is made from, and reads
    it by the model's own schema.
    """

    def __init__(self, core: _core.Model) -> None:
        self._core = core
        self._schema = Schema(json.loads(core.definition())["schema"])
        self._store = Store._around(core.tables())

    @property
    def schema(self) -> Schema:
        return self._schema

    @property
    def store(self) -> Store:
        """The tables, named after their features."""
        return self._store

    def fit(
        self,
        data: object,
        eval: object = None,
        epochs: int = 1,
        *,
        max_steps: int | None = None,
        checkpoint_dir: PathLike | None = None,
        checkpoint_every: int | None = None,
        resume: bool = False,
        verbose: bool = True,
    ) -> dict[str, Any]:
        """Trains on from the model's present state, and evaluates after each epoch.

        With `checkpoint_dir` it saves a checkpoint every `checkpoint_every` steps, and before it
        stops for SIGTERM or Ctrl-C. With `resume` it goes on where the model's last `fit` stopped.

        Returns `rows`, `steps`, `seconds`, `samples_per_second`, `keys`, the tiers' `hit_rate`,
        `fetched_ahead_rate` and `disk_wait_seconds`, the last epoch's `loss`, with `eval` its `auc`
        and `logloss`, and those of every epoch under `epochs`.
        """
        plan = Schedule(whole("epochs", epochs), resume=resume, verbose=verbose)
        if max_steps is not None:
            plan.max_steps = whole("max_steps", max_steps)
        if checkpoint_every is not None:
            if checkpoint_dir is None:
                raise ValueError("checkpoint_every needs a checkpoint_dir")
            plan.checkpoint_every = whole("checkpoint_every", checkpoint_every)
        with contextlib.ExitStack() as stack:
            if checkpoint_dir is not None:
                plan.checkpoints = stack.enter_context(CheckpointFolder(checkpoint_dir))
            return self._fit(data, eval, plan)

    def _fit(self, data: object, eval: object, plan: Schedule) -> dict[str, Any]:
        training = Training(self._core, self._schema, self._dataset(data), plan)
        holdout = None if eval is None else self._scoring(eval, labelled=True, verbose=plan.verbose)
        before = self._store.stats()
        result = training.run(holdout)
        spent = {name: value - before[name] for name, value in self._store.stats().items()}
        found = spent["memory_hits"] + spent["disk_hits"]
        return result | {
            "keys": sum(len(self._store[name]) for name in self._store),
            "hit_rate": spent["memory_hits"] / found if found else 1.0,
            "fetched_ahead_rate": spent["fetched_ahead"] / (spent["disk_hits"] or 1),
            "disk_wait_seconds": spent["disk_wait_seconds"],
        }

    def evaluate(self, data: object, *, verbose: bool = False) -> dict[str, Any]:
        """Returns `rows`, `auc` and `logloss`. With several `labels`, those are means."""
        return self._scoring(data, labelled=True, verbose=verbose).evaluate()

    def predict(self, data: object, *, verbose: bool = False) -> NDArray[np.float32]:
        """The probability for each row, in the data's own order. No label column is needed.

        With several labels, the shape is (rows, labels).
        """
        parts = self._scoring(data, labelled=False, verbose=verbose).predict()
        scores = np.concatenate([np.empty((0, len(self._schema.labels)), np.float32), *parts])
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def save(self, folder: PathLike) -> None:
        """Saves whole or not at all. `folder` must be new, empty or an earlier model."""
        self._core.save(absolute(folder))

    def _dataset(self, data: object) -> Dataset:
        if isinstance(data, Dataset):
            return data
        batch_size = trained_batch_size(json.loads(self._core.progress()))
        return Dataset(data, batch_size=batch_size, seed=self._store.seed)

    def _scoring(self, data: object, *, labelled: bool, verbose: bool) -> Scoring:
        dataset = self._dataset(data)
        return Scoring(self._core, self._schema, dataset, labelled=labelled, verbose=verbose)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Model cannot be pickled or copied; use save() and embertide.load()")


def trained_batch_size(progress: dict[str, Any]) -> int:
    return int(progress["job"]["settings"]["batch_size"]) if progress else DEFAULT_BATCH_SIZE


def read_saved_model(folder: str) -> dict[str, Any]:
    """A model's manifest, without loading its rows."""
    content: dict[str, Any] = json.loads(_core.read_manifest(folder, False))
    if content["kind"] != "model":
        raise ValueError(f"{folder} holds a {content['kind']}, not a model")
    return content


def model_folder(folder: PathLike) -> str:
    """The folder itself, or the latest checkpoint if its run never finished."""
    if is_saved(folder) or not (found := checkpoints(folder)):
        return absolute(folder)
    note("%s holds no finished model, so its checkpoint %s is used", folder, found[-1])
    return absolute(found[-1])


def load(
    folder: PathLike,
    memory: Size | None = None,
    path: PathLike | None = None,
    *,
    threads: int | None = None,
) -> Model:
    """Opens a saved model or a checkpoint under any budget, ready to predict or to train on."""
    return Model(_core.Model.load(model_folder(folder), store_options(memory, path, threads)))
