"""The variable by which tapes and optimizers reach a table."""

import functools
import weakref
from typing import Any, NoReturn

import keras
import numpy as np
from numpy.typing import NDArray

from .. import _contents
from .._table import Table

_known = weakref.WeakValueDictionary[tuple[int, str], "TableVariable"]()


class _Snapshot(np.ndarray[Any, Any]):
    """As empty as its variable, so that `set_weights` takes it. The rows travel beside it."""

    parts: dict[str, NDArray[Any]]


def _refuse(table: str, /, *_: object, **__: object) -> NoReturn:
    raise TypeError(
        f"table {table!r} cannot be part of a SavedModel or a tf.train.Checkpoint; use a .keras "
        "file, save_weights, or embertide.tensorflow.save"
    )


class TableVariable(keras.Variable):
    """It has no rows. Its gradient is `IndexedSlices` whose indices are the table's keys."""

    table: Table
    follows_optimizer = False  # whether the Keras optimizer's settings replace the table's own
    peak_rate = 0.0  # the highest learning rate of the optimizers that have stepped it

    @classmethod
    def of(cls, table: Table) -> "TableVariable":
        """Layers that share a table share its variable."""
        if not isinstance(table, Table):
            raise TypeError(f"a layer takes a table, such as store.table('ad', 16), not {table!r}")
        if (known := _known.get((id(table._link), table.name))) is not None:
            return known
        name = "table_" + "".join(c if c.isascii() and c.isalnum() else "_" for c in table.name)
        new = cls(np.zeros((0, table.dim), np.float32), autocast=False, name=name)
        new.table = table
        # TensorFlow's own ways of saving call these, and would pass over the rows.
        refuse = functools.partial(_refuse, table.name)
        new._serialize_to_tensors = new.value._export_to_saved_model_graph = refuse
        return _known.setdefault((id(table._link), table.name), new)

    def read(self) -> dict[str, NDArray[Any]]:
        return _contents.read_all(self.table) | {"peak_rate": np.array(self.peak_rate)}

    def write(self, parts: dict[str, NDArray[Any]]) -> None:
        _contents.check_all(self.table, parts)
        _contents.write_all(self.table, parts)
        self.peak_rate = float(parts.get("peak_rate", self.peak_rate))

    def numpy(self) -> NDArray[np.float32]:
        snapshot = np.empty(self.shape, np.float32).view(_Snapshot)
        snapshot.parts = self.read()
        return snapshot

    def assign(self, value: Any) -> Any:
        if not hasattr(value, "parts"):
            raise ValueError(
                f"table {self.table.name!r} takes only the very array that get_weights() gave for "
                "it; to set rows, use the table's assign()"
            )
        self.write(value.parts)
        return value

    def __repr__(self) -> str:
        return f"<Variable for {self.table!r}>"
