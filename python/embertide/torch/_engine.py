"""Hands rows and gradients over where the store has them: in RAM, or on its GPU."""

from typing import Any

import torch

from .. import _core
from .._tables.link import Link


class Engine:
    """Tensors on a GPU cross by DLPack, in order with the work on PyTorch's current stream."""

    def __init__(self, link: Link) -> None:
        self.link = link
        self._on_device = link.device.kind != "cpu"
        # An emulated device takes the host's tensors for its own.
        cuda = link.device.kind == "cuda"
        self.device = (
            torch.device("cuda", link.device.index(link.group)) if cuda else torch.device("cpu")
        )
        self.floats = torch.empty(0, dtype=torch.float32, device=self.device)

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
