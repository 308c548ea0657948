"""A `Dataset` as batches of tensors."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from .._adaptors.epochs import Epochs
from .._base.arguments import whole
from .._data.reading import batch as arrays
from .._data.reading.dataset import Dataset
from .._data.schema.schema import Schema
from .._tables.table import Table
from ._bags import Bags
from ._parameter import TableParameter, table_parameters

# A batch's ids carry, as this attribute, the set of the tables that have looked up their feature.
_READERS = "_embertide_readers"


class _Readers:
    """A copied or pickled tensor leaves the tables behind."""

    def __init__(self, tables: set[Table]) -> None:
        self.tables = tables

    def __reduce__(self) -> tuple[Any, ...]:
        return set, ()


def note_reader(ids: Tensor | Bags, parameters: Sequence[TableParameter]) -> None:
    """Tells the loader that the ids came from, if any, where their successors will be wanted."""
    if torch.compiler.is_compiling():
        return
    readers = getattr(ids.ids if isinstance(ids, Bags) else ids, _READERS, None)
    if isinstance(readers, _Readers):
        readers.tables.update(each.table for each in parameters)


def _side_stream(device: torch.device | None) -> torch.cuda.Stream | None:
    if device is None or device.type != "cuda":
        return None
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]


class Sent:
    """Arrays on their way to a device. With a `stream` they are pinned, and nothing blocks."""

    def __init__(
        self,
        arrays: Sequence[NDArray[Any]],
        device: torch.device | None,
        stream: torch.cuda.Stream | None,
    ) -> None:
        tensors, self._arrival = [torch.from_numpy(each) for each in arrays], None
        if stream is None:
            self._tensors = [each.to(device) for each in tensors]
            return
        with torch.cuda.stream(stream):
            self._tensors = [each.pin_memory().to(device, non_blocking=True) for each in tensors]
        self._arrival = stream.record_event()

    def wait(self) -> list[Tensor]:
        """The current stream waits for them, and not the host."""
        if self._arrival is not None:
            current = torch.cuda.current_stream(self._tensors[0].device)
            current.wait_event(self._arrival)
            for each in self._tensors:
                each.record_stream(current)
        return self._tensors


class Batch(Mapping[str, Tensor | Bags]):
    """What a `Loader` yields. `batch[name]` is a sparse feature's `Bags`, or a dense one's columns.

    `labels`, `weights` and `dense` are those of `embertide.Batch`, and `rows` counts the rows.
    """

    def __init__(self, batch: arrays.Batch, epochs: Epochs, sent: Sent) -> None:
        self._batch, self._readers, self._layout = batch, epochs.readers, epochs.layout
        self.rows = len(batch)
        self.labels, self.dense, *weights = sent.wait()
        self.weights = weights[0] if weights else None

    def to(self, device: torch.device | str, non_blocking: bool = False) -> Self:
        """A copy whose ids stay on the host. Trainers such as Lightning's call it."""
        moved = copy.copy(self)
        for name in ("labels", "dense", "weights"):
            if (each := getattr(self, name)) is not None:
                setattr(moved, name, each.to(device, non_blocking=non_blocking))
        return moved

    def __getitem__(self, name: str) -> Tensor | Bags:
        batch = self._batch
        if name in self._layout.dense:
            return self.dense[:, self._layout.dense[name]]
        ids, weights = torch.from_numpy(batch.keys(name)), batch.key_weights(name)
        setattr(ids, _READERS, _Readers(self._readers[name]))
        offsets = torch.from_numpy(batch.offsets(name))
        return Bags(ids, offsets, None if weights is None else torch.from_numpy(weights))

    def __iter__(self) -> Iterator[str]:
        return iter([*self._layout.sparse, *self._layout.dense])

    def __len__(self) -> int:
        return len(self._layout.sparse) + len(self._layout.dense)


class Loader:
    """Each iteration is the dataset's next epoch, read ahead, in tensors that share its memory.

    When a table looks up a batch's ids, the loader tells it the next batch's. If the model reshapes
    the ids first, give `prefetch`, which maps features to their layers. Ids stay on the host, and
    the rest goes to `device`, a batch ahead. For held-out data, give the training data's `schema`.
    """

    def __init__(
        self,
        data: Dataset,
        *,
        schema: Schema | None = None,
        device: torch.device | str | None = None,
        prefetch: Mapping[str, nn.Module] | None = None,
    ) -> None:
        readers = {
            name: [each.table for each in table_parameters(layer)]
            for name, layer in (prefetch or {}).items()
        }
        self._epochs = Epochs(data, schema, readers)
        self._device = None if device is None else torch.device(device)

    def __iter__(self) -> Iterator[Batch]:
        stream = _side_stream(self._device)

        def send(batch: arrays.Batch) -> Sent:
            weights = [] if batch.weights is None else [batch.weights]
            return Sent([batch.labels, batch.dense, *weights], self._device, stream)

        ahead = None
        for each in self._epochs:
            sent, coming = ahead or send(each), self._epochs.coming
            ahead = None if coming is None else send(coming)
            yield Batch(each, self._epochs, sent)

    def state_dict(self) -> dict[str, int]:
        """The `epoch`, and the `start` of what is left of it, in batches."""
        return {"epoch": self._epochs.epoch, "start": self._epochs.start}

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """The next iteration goes on from there."""
        self._epochs.seek(*(whole(name, state[name], 0) for name in ("epoch", "start")))
