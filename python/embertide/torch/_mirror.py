"""Copies of what a table holds, which pass on what is written to them."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from .. import _core
from .._adaptors import contents
from .._base.messages import note_once
from ._parameter import TableParameter, call_plainly, name_of, version_of


class Mirror(Tensor):
    """A view of such a copy."""

    source: "Source"

    @classmethod
    def of(cls, view: Tensor, source: "Source") -> Self:
        new = view.as_subclass(cls)
        new.source = source
        return new

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name = name_of(function)
        if name in ("resize_", "resize_as_"):
            raise RuntimeError(f"a table's rows have no storage for {name}; use copy_")
        sources: list[tuple[Source, int]] = []

        def plain(each: Mirror) -> Any:
            each.source.refresh()
            sources.append((each.source, version_of(each.source.values)))
            return call_plainly(each.as_subclass, [Tensor], {})

        args, kwargs = tree_map_only(cls, plain, (args, kwargs or {}))
        if name == "data":
            function = Tensor.detach if len(args) == 1 else lambda a, b: a.detach().copy_(b)
        result = function(*args, **kwargs)
        for source, version in sources:
            if version_of(source.values) != version:
                source.write()
        if isinstance(result, np.ndarray) and not result.flags.owndata:
            result.flags.writeable = False  # a change to it would go unseen

        def mirrored(each: Tensor) -> Tensor:
            shown = [source for source, _ in sources if _storage(each) == _storage(source.values)]
            return cls.of(each, shown[0]) if shown else each

        return tree_map_only(Tensor, mirrored, result) if name not in _UNTYPED else result

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.as_subclass(Tensor).__reduce_ex__(protocol)  # type: ignore[no-untyped-call]

    def __deepcopy__(self, memo: object) -> Tensor:
        return self.detach().clone()


# Their results hold no tensor, and may be long or of a type that a tree would lose.
_UNTYPED = ("tolist", "shape", "size")


def _storage(tensor: Tensor) -> int | None:
    return tensor.untyped_storage().data_ptr() if tensor.layout is torch.strided else None


class Source:
    """The copy behind some mirrors."""

    def __init__(self, rows: TableParameter, make: Callable[[], Tensor]) -> None:
        self.rows = rows
        # A tensor that inference makes would not count its changes.
        with torch.inference_mode(False):
            self.values = make()

    def mirror(self) -> Mirror:
        return Mirror.of(self.values, self)

    def refresh(self) -> None:
        pass

    def write(self) -> None:
        raise NotImplementedError


def read_rows(rows: TableParameter) -> Tensor:
    table, count = rows.table, rows.whole or 0
    contents.check_room(table, count, table.dim)
    return torch.from_numpy(table.lookup(np.arange(count), train=False))


class Rows(Source):
    """All rows of a swapped layer. Like a weight's memory, they follow its later changes."""

    def __init__(self, rows: TableParameter, make: Callable[[], Tensor]) -> None:
        super().__init__(rows, make)
        self.revision = rows.revision

    def refresh(self) -> None:
        if self.revision != self.rows.revision:
            self.values.data.copy_(read_rows(self.rows))
            self.revision = self.rows.revision

    def write(self) -> None:
        self.rows.assign(self.values)
        self.revision = self.rows.revision


class SavedRows(Rows):
    """Those in a `state_dict`, which stay as they were."""

    def refresh(self) -> None:
        pass

    def write(self) -> None:
        if self.revision == self.rows.revision:
            super().write()
        else:
            note_once(
                self.rows.table,
                f"table {self.rows.table.name!r} has changed since this state_dict was taken, so "
                "a write to that reaches it only by load_state_dict",
            )


class Gradients(Source):
    """A swapped weight's gradient, with a row for each id."""

    def __init__(self, rows: TableParameter) -> None:
        super().__init__(rows, lambda: torch.zeros(rows.whole or 0, rows.table.dim, device="cpu"))
        keys, sums = rows.stored.link.core.gradients(rows.stored.number)
        self.values.numpy()[keys] = sums.reshape(len(keys), rows.table.dim)

    def write(self) -> None:
        table, values = self.rows.stored, self.values.numpy()
        # A lazy optimizer would move a row whose gradient is zero.
        ids = np.flatnonzero(values.any(1))
        self.rows.drop_gradients()
        table.link.core.add_gradients([_core.Ids(table.number, ids)], [values[ids]])
        self.rows.pending = True
