"""A model: tables, a network and the schema that feeds them."""

import json
import os
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arguments import PathLike, thread_count, whole
from ._data.dataset import DEFAULT_BATCH_SIZE, Dataset
from ._data.schema import Schema
from ._scoring import Scoring
from ._store import Store
from ._training import NO_LIMIT, Training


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
        """The tables, named after their columns."""
        return self._store

    def fit(
        self,
        data: object,
        eval: object = None,
        epochs: int = 1,
        *,
        max_steps: int | None = None,
        verbose: bool = True,
    ) -> dict[str, Any]:
        """Trains on from the model's present state, and evaluates after each epoch.

        Returns `rows`, `steps`, `seconds`, `samples_per_second`, `keys`, the last epoch's `loss`,
        with `eval` its `auc` and `logloss`, and those of every epoch under `epochs`.
        """
        epochs = whole("epochs", epochs)
        limit = NO_LIMIT if max_steps is None else whole("max_steps", max_steps)
        training = Training(self._core, self._schema, self._dataset(data), limit, verbose)
        holdout = None if eval is None else self._scoring(eval, labelled=True, verbose=verbose)
        result = training.run(epochs, holdout)
        return result | {"keys": sum(len(self._store[name]) for name in self._store)}

    def evaluate(self, data: object, *, verbose: bool = False) -> dict[str, Any]:
        """Returns `rows`, `auc` and `logloss`."""
        return self._scoring(data, labelled=True, verbose=verbose).evaluate()

    def predict(self, data: object, *, verbose: bool = False) -> NDArray[np.float32]:
        """The probability for each row, in the data's own order. No label column is needed."""
        parts = self._scoring(data, labelled=False, verbose=verbose).predict()
        return np.concatenate([np.empty(0, np.float32), *parts])

    def save(self, folder: PathLike) -> None:
        """Saves whole or not at all. `folder` must be new, empty or an earlier model."""
        self._core.save(os.fspath(folder))

    def _dataset(self, data: object) -> Dataset:
        if isinstance(data, Dataset):
            return data
        order = json.loads(self._core.progress()).get("order", {})
        batch_size = order.get("batch_size", DEFAULT_BATCH_SIZE)
        return Dataset(data, batch_size=batch_size, seed=self._store.seed)

    def _scoring(self, data: object, *, labelled: bool, verbose: bool) -> Scoring:
        dataset = self._dataset(data)
        return Scoring(self._core, self._schema, dataset, labelled=labelled, verbose=verbose)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Model cannot be pickled or copied; use save() and embertide.load()")


def load(folder: PathLike, *, threads: int | None = None) -> Model:
    """Opens what `Model.save` or `embertide train` wrote, ready to predict or to train on."""
    return Model(_core.Model.load(os.fspath(folder), thread_count(threads)))
