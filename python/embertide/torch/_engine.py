"""Hands rows and gradients over where the store has them: in RAM, or on its GPU."""

from typing import Any

import torch
from torch import Tensor
from torch._C import _to_dlpack as to_dlpack

from .. import _core
from .._tables.link import Link
from .._tables.stored import StoredTable


class Engine:
    """Tensors on a GPU cross by DLPack, in order with the work on PyTorch's current stream."""

    def __init__(self, link: Link) -> None:
        self.link = link
        self._on_device = link.device.kind != "cpu"
        # An emulated device takes the host's tensors for its own.
        cuda = link.device.kind == "cuda"
        self.device = torch.device("cuda", link.device_index) if cuda else torch.device("cpu")
        self.floats = torch.empty(0, dtype=torch.float32, device=self.device)
        # In a job, they travel through the host.
        self.sums_device = torch.device("cpu") if link.group else self.device

    def _stream(self) -> int:
        return int(torch.cuda.current_stream(self.device).cuda_stream) if self.floats.is_cuda else 0

    def lookup(self, fields: list[_core.Ids], access: _core.Access, outputs: list[Any]) -> None:
        if self._on_device:
            self.link.core.lookup_on_device(fields, access, outputs, self._stream())
        else:
            self.link.core.lookup(fields, access, outputs)

    def add_gradients(self, fields: list[_core.Ids], gradients: list[Any]) -> None:
        if self._on_device:
            self.link.core.add_gradients_on_device(fields, gradients, self._stream())
        else:
            self.link.core.add_gradients(fields, gradients)

    def read_sums(self, table: StoredTable) -> Tensor:
        """A copy of the summed gradient of each key that has one."""
        if (count := self.link.core.sums_on_device(table.number)) is None:
            sums = torch.from_numpy(self.link.core.gradients(table.number)[1])
            return sums.view(-1, table.dim).to(self.sums_device)
        sums = self.floats.new_empty((count, table.dim))
        self.link.core.read_gradients_on_device(table.number, to_dlpack(sums), self._stream())
        return sums

    def write_sums(self, table: StoredTable, sums: Tensor) -> None:
        """With a changed result of `read_sums`."""
        on_device = self.link.core.sums_on_device(table.number) is not None
        values = sums.detach().to(self.device if on_device else "cpu", torch.float32).contiguous()
        if on_device:
            matrix = to_dlpack(values.view(-1, table.dim))
            self.link.core.write_gradients_on_device(table.number, matrix, self._stream())
        else:
            self.link.core.replace_gradients(table.number, values.view(-1).numpy())
