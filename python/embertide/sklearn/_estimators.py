"""`Classifier` and `Regressor`, which run `embertide.train` on a table in memory."""

import numbers
import os
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from .._base.arguments import scratch_parent
from .._base.scratch import scratch
from .._data.reading.dataset import Dataset
from .._dist.group import alone
from .._model.model import Model, load
from .._tools.training.run import train
from ..features import Label
from ._inputs import Layout, checked_input
from ._parameters import Parameters

SCORED_TOGETHER = 4096
_PLACEMENT = ("memory", "threads", "device", "device_memory", "precision")


class _Estimator(Parameters):
    model_: Model
    result_: dict[str, Any]

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: Any = None,
        y_val: ArrayLike | None = None,
    ) -> Self:
        """Trains a new model. It evaluates on `X_val` and `y_val`, if they are given."""
        self.__dict__.pop("model_", None)
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val go together")
        X = checked_input(X, self)
        validate_data(self, X, y, skip_check_array=True)
        self._layout = layout = Layout.of(X)
        table, options = layout.table(X), self._options()
        options |= layout.roles(X, table, options)
        targets = _targets(y, len(table))
        options["label"] = label = self._settle_label(layout.free_name("label"), targets)
        table = table.append_column(label.column, [self._coded(targets)])
        if sample_weight is not None:
            weights, options["weight"] = _weights(sample_weight, len(table)), layout.free_name("w")
            table = table.append_column(options["weight"], [weights])
            table = table if weights.all() else table.filter(weights > 0)
        if X_val is not None:
            held = self._table(X_val)
            coded = self._coded(_targets(y_val, len(held)))
            options["eval"] = held.append_column(label.column, [coded])
        self._train(table, options)
        return self

    def _options(self) -> dict[str, Any]:
        given = self.get_params(deep=False)
        seed = given.pop("random_state")
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        return {name: each for name, each in given.items() if each is not None} | {"seed": seed}

    def _train(self, table: pa.Table, options: dict[str, Any]) -> None:
        """The folder may go at once, since a loaded model does not depend on it."""
        placement = {name: options[name] for name in _PLACEMENT if name in options}
        with alone(), scratch("embertide-call-", scratch_parent(self.spill_dir)) as folder:
            out = os.path.join(folder, "model")
            self.result_ = train(table, out, **options)
            self.model_ = load(out, path=self.spill_dir, **placement)

    def _table(self, X: Any) -> pa.Table:
        X = checked_input(X, self)
        validate_data(self, X, skip_check_array=True, reset=False)
        return self._layout.table(X)

    def _scores(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self, "model_")
        with alone():
            data = Dataset(self._table(X), batch_size=SCORED_TOGETHER)
            return self.model_.predict(data).astype(np.float64)

    def _settle_label(self, column: str, targets: NDArray[Any]) -> Label:
        raise NotImplementedError

    def _coded(self, targets: NDArray[Any]) -> NDArray[Any]:
        raise NotImplementedError

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.allow_nan = inputs.sparse = inputs.string = True
        return tags


class Classifier(ClassifierMixin, _Estimator):
    """Predicts one of two or more classes, which may be of any type.

    X is a data frame with columns of any kind, an array or a sparse matrix. The parameters are the
    options of `embertide.train`, and one that is None gets its default there. `dense`, `sparse`
    and `ignore` also take column positions. `random_state` is the seed.

    After `fit`, `model_` is the `embertide.Model`, `result_` is what `train` returned, and
    `classes_` names the columns of `predict_proba`.
    """

    classes_: NDArray[Any]

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Each row's probability of each of `classes_`."""
        scores = self._scores(X)
        both = np.column_stack([1 - scores, scores]) if scores.ndim == 1 else scores
        both /= both.sum(axis=1, keepdims=True)
        return both

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    def _settle_label(self, column: str, targets: NDArray[Any]) -> Label:
        if targets.dtype.kind == "f" and (targets % 1).any():
            raise ValueError("Unknown label type: y is continuous, as it is for a Regressor")
        try:
            self.classes_ = np.unique(targets)
        except TypeError:  # they have no order
            self.classes_ = np.fromiter(dict.fromkeys(targets), object)
        if len(self.classes_) == 1:
            raise ValueError(f"y has only one class, {self.classes_[0]!r}")
        if len(self.classes_) == 2:
            return Label(column)
        return Label(column, task="multiclass", classes=range(len(self.classes_)))

    def _coded(self, targets: NDArray[Any]) -> NDArray[np.int32]:
        places = {each: place for place, each in enumerate(self.classes_.tolist())}
        try:
            return np.fromiter(map(places.__getitem__, targets.tolist()), np.int32, len(targets))
        except KeyError as error:
            raise ValueError(f"y_val has the class {error}, which y has not") from None


class Regressor(RegressorMixin, _Estimator):
    """Predicts a number, by its squared error.

    X is a data frame with columns of any kind, an array or a sparse matrix. The parameters are the
    options of `embertide.train`, and one that is None gets its default there. `dense`, `sparse`
    and `ignore` also take column positions. `random_state` is the seed.

    After `fit`, `model_` is the `embertide.Model`, and `result_` is what `train` returned.
    """

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Each row's predicted number."""
        return self._scores(X)

    def _settle_label(self, column: str, targets: NDArray[Any]) -> Label:
        return Label(column, task="regression")

    def _coded(self, targets: NDArray[Any]) -> NDArray[np.float64]:
        return np.asarray(check_array(targets, ensure_2d=False, dtype=np.float64, input_name="y"))


def _targets(y: Any, rows: int) -> NDArray[Any]:
    if isinstance(y, list | tuple) and len(set(map(type, y))) > 1 and str in map(type, y):
        y = np.fromiter(y, object)  # or NumPy would make text of all
    # scikit-learn would turn pandas' nullable integers and truth values into floats.
    targets: NDArray[Any] = column_or_1d(y.to_numpy() if hasattr(y, "iloc") else y, warn=True)
    if len(targets) != rows:
        raise ValueError(f"X and y have inconsistent numbers of samples: {rows} and {len(targets)}")
    if targets.dtype == object:
        missing = any(each is None or _is_nan(each) for each in targets)
    else:
        missing = targets.dtype.kind in "fmM" and not np.isfinite(targets).all()
    if missing:
        raise ValueError("Input y contains NaN, infinity or a missing value")
    return targets


def _is_nan(value: object) -> bool:
    differs = value != value
    return not isinstance(differs, bool | np.bool_) or bool(differs)  # pandas' NA gives itself


def _weights(given: Any, rows: int) -> NDArray[np.float64]:
    if isinstance(given, numbers.Real):
        given = np.full(rows, given)
    weights: NDArray[np.float64] = check_array(
        given, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has the shape {weights.shape}, and X has {rows} rows")
    if weights.min() < 0 or not weights.any():
        raise ValueError("no sample weight may be negative, and they cannot all be zero")
    return weights
