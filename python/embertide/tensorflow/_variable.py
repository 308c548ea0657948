"""The variable by which tapes and optimizers reach a table."""

import functools
import weakref
import zlib
from typing import Any, NoReturn

import keras
import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._adaptors import contents
from .._adaptors.layers import identity
from .._base.aligned import aligned_empty
from .._base.face import inner
from .._base.messages import note_once
from .._tables.stored import StoredTable
from .._tables.table import Table

_known = weakref.WeakValueDictionary[tuple[int, str], "TableVariable"]()


class _Snapshot(np.ndarray[Any, Any]):
    """What a table holds travels beside it, and is valid until the array is changed."""

    parts: dict[str, NDArray[Any]]
    checksum: int


def _refuse(table: str, /, *_: object, **__: object) -> NoReturn:
    raise TypeError(
        f"table {table!r} cannot be part of a SavedModel or a tf.train.Checkpoint; export the "
        "copy that embertide.tensorflow.to_plain makes, or use a .keras file, save_weights, or "
        "embertide.tensorflow.save"
    )


class TableVariable(keras.Variable):
    """It has no rows. Its gradient is `IndexedSlices` whose indices are the table's keys."""

    table: Table
    stored: StoredTable
    input_dim: int | None = None  # of a swapped layer, whose table follows the Keras optimizer
    exact_adagrad = False  # whether Adagrad squares a repeated id's gradients one by one
    peak_rate = 0.0  # the highest learning rate of the optimizers that have stepped it
    last_step: tuple[weakref.ref[Any], int] | None = None  # an optimizer, and its iteration

    @classmethod
    def of(cls, table: Table, name: str | None = None) -> "TableVariable":
        """Layers that share a table share its variable."""
        if (known := _known.get(key := identity(table))) is not None:
            return known
        letters = "".join(c if c.isascii() and c.isalnum() else "_" for c in table.name)
        empty = np.zeros((0, table.dim), np.float32)
        new = cls(empty, autocast=False, name=name or f"table_{letters}")
        new.table, new.stored = table, inner(table)
        # TensorFlow's own ways of saving call these, and would pass over the rows.
        refuse = functools.partial(_refuse, table.name)
        new._serialize_to_tensors = new.value._export_to_saved_model_graph = refuse  # noqa: SLF001
        return _known.setdefault(key, new)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("regularizer", "constraint") and value is not None:
            raise ValueError(f"a {name} would not reach the rows of table {self.table.name!r}")
        super().__setattr__(name, value)

    def read(self) -> dict[str, NDArray[Any]]:
        return contents.read_all(self.table) | {"peak_rate": np.array(self.peak_rate)}

    def write(self, parts: dict[str, NDArray[Any]]) -> None:
        contents.check_all(self.table, parts)
        if "keys" not in parts and self.input_dim not in (None, len(parts["weight"])):
            raise ValueError(
                f"table {self.table.name!r} needs a row for each of its {self.input_dim} ids, "
                f"not {len(parts['weight'])} rows"
            )
        contents.write_all(self.table, parts)
        self.peak_rate = float(parts.get("peak_rate", self.peak_rate))
        if "state" in parts:
            self.last_step = None

    def _matrix(self, count: int) -> NDArray[np.float32]:
        """An id with no row shows the one that it would get."""
        table = self.table
        contents.check_room(table, count, table.dim)
        rows = aligned_empty((count, table.dim))
        ids = _core.Ids(self.stored.number, np.arange(count))
        self.stored.link.core.lookup([ids], _core.Access.preview, [rows])
        return rows

    def numpy(self) -> NDArray[np.float32]:
        """A swapped layer's matrix. Other tables have none, and give an empty one."""
        if self.input_dim == len(self.table):
            return self._matrix(self.input_dim)
        try:
            snapshot = self._matrix(self.input_dim or 0).view(_Snapshot)
        except MemoryError:
            note_once(
                self.table,
                f"the matrix of {self.table.name!r} is too large, so it is shown with no rows",
            )
            snapshot = self._matrix(0).view(_Snapshot)
        snapshot.parts, snapshot.checksum = self.read(), zlib.crc32(snapshot.data)
        snapshot.flags.writeable = len(snapshot) > 0
        return snapshot

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asanyarray(self.numpy(), dtype)

    def assign(self, value: Any) -> Any:
        if isinstance(value, TableVariable):
            value = value.numpy()
        elif isinstance(value, keras.Variable) and value.shape == self.shape:
            return value  # what use_ema has averaged
        fits = hasattr(value, "parts") and len(value) in (0, self.input_dim)
        if fits and value.checksum == zlib.crc32(value.data):
            self.write(value.parts)
        elif self.input_dim is not None:
            self.write({"weight": np.atleast_2d(np.asarray(value, np.float32))})
        else:
            raise ValueError(
                f"table {self.table.name!r} takes only the very array that get_weights() gave for "
                "it; to set rows, use the table's assign()"
            )
        return value

    def __repr__(self) -> str:
        return f"<Variable for {self.table!r}>"


@functools.cache
def watch_set_weights() -> None:
    """Keras holds each array to its variable's shape, which for a table has no rows."""
    set_weights = keras.Layer.set_weights

    @functools.wraps(set_weights)
    def set_with_tables(self: Any, weights: Any) -> None:
        variables = self.weights
        if len(variables) != len(weights) or TableVariable not in map(type, variables):
            return set_weights(self, weights)  # type: ignore[no-any-return]
        for variable, value in zip(variables, weights, strict=True):
            if type(variable) is not TableVariable and variable.shape != value.shape:
                raise ValueError(f"{variable.path} has shape {variable.shape}, not {value.shape}")
            variable.assign(value)
        return None

    keras.Layer.set_weights = set_with_tables
