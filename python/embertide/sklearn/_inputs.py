"""From scikit-learn's X to a table with named columns."""

import numbers
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import scipy.sparse
from sklearn.utils import check_array

from .._base.face import inner
from .._data.formats.in_memory import as_table, is_table
from .._data.formats.split import folded
from .._data.reading.dataset import Dataset
from .._data.schema.choices import used_columns
from ..features import Ids

ROLES = ("dense", "sparse", "ignore")


def checked_input(X: Any, estimator: object) -> Any:
    """A frame as it is, and else an array of two dimensions or a CSR matrix."""
    is_matrix = scipy.sparse.issparse(X)  # of which one form is a dict
    if isinstance(X, Mapping | pa.RecordBatch) and not is_matrix:
        X = as_table(X)
    if is_matrix or not is_table(X):
        # Left to guess, NumPy would turn the numbers of mixed rows into text.
        mixed = isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "US"
        return check_array(
            X,
            accept_sparse="csr",
            dtype=object if mixed else None,
            ensure_all_finite=is_matrix,
            estimator=estimator,
            input_name="X",
        )
    if 0 in X.shape:
        raise ValueError(f"X needs a row and a column, but has the shape {X.shape}")
    return X


@dataclass(frozen=True)
class Layout:
    """How `fit` read its X. Later ones are read alike, by the places of their columns."""

    names: list[str]  # none for a sparse matrix, each of whose rows is one list of weighted ids

    @classmethod
    def of(cls, X: Any) -> Self:
        if scipy.sparse.issparse(X):
            return cls([])
        member = "column_names" if isinstance(X, pa.Table) else "columns"
        names: list[Any] = list(getattr(X, member, range(X.shape[1])))
        if not all(isinstance(name, str) for name in names):
            return cls([f"c{place}" for place in range(len(names))])
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise ValueError(f"X has several columns named {repeated[0]!r}")
        return cls(names)

    def table(self, X: Any) -> pa.Table:
        if not self.names:
            return _weighted_ids(X)
        if hasattr(X, "iloc"):
            columns = [X.iloc[:, place] for place in range(X.shape[1])]  # and not its index
        elif is_table(X):
            columns = pa.table(X).columns
        else:
            X = X.toarray() if scipy.sparse.issparse(X) else X
            columns = [np.ascontiguousarray(each) for each in X.T]
        return as_table(dict(zip(self.names, columns, strict=True)))

    def free_name(self, name: str) -> str:
        taken = set(map(folded, self.names))
        while folded(name) in taken:
            name += "_y"
        return name

    def roles(self, X: Any, table: pa.Table, options: dict[str, Any]) -> dict[str, Any]:
        """The options that choose columns, with the roles that X's types settle."""
        given: dict[str, Any] = {
            role: self._by_name(role, options[role]) for role in ROLES if role in options
        }
        features = options.get("features", ())
        if not self.names:
            if given or features:
                raise ValueError(f"{[*given, 'features'][0]} does not apply to a sparse matrix")
            return {"features": [Ids("ids", weights="values")]}
        choices = inner(
            Dataset(table, **given, features=features, join=options.get("join"))
        ).choices
        taken = {*choices.roles, *(name for f in choices.features for name in used_columns(f))}
        free = [each for each in table.schema if each.name not in taken]
        if not is_table(X) and X.dtype.kind == "f":
            return given | {"dense": [*given.get("dense", ()), *(each.name for each in free)]}
        categories = [each.name for each in free if _holds_categories(each.type)]
        return given | {"sparse": [*given.get("sparse", ()), *categories] or None}

    def _by_name(self, role: str, columns: Any) -> list[Any]:
        found = [columns] if isinstance(columns, str | numbers.Integral) else list(columns)
        for place, each in enumerate(found):
            if isinstance(each, numbers.Integral) and self.names:
                if not -len(self.names) <= int(each) < len(self.names):
                    raise ValueError(f"{role} has column {each}, but X has {len(self.names)}")
                found[place] = self.names[each]
        return found


def _holds_categories(kind: pa.DataType) -> bool:
    """Of whole numbers. Text is read as ids anyway."""
    return bool(pa.types.is_dictionary(kind) and pa.types.is_integer(kind.value_type))


def _weighted_ids(X: Any) -> pa.Table:
    matrix = check_array(scipy.sparse.csr_array(X), accept_sparse="csr", input_name="X")
    starts = matrix.indptr.astype(np.int64)
    lists = {"ids": matrix.indices.astype(np.int64), "values": matrix.data.astype(np.float64)}
    return pa.table({name: pa.LargeListArray.from_arrays(starts, x) for name, x in lists.items()})
