"""Arrays on their way to a device, while it works on earlier ones."""

from collections.abc import Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor


def side_stream(device: torch.device | None) -> torch.cuda.Stream | None:
    if device is None or device.type != "cuda":
        return None
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]


class Sent:
    """With a `stream`, they go through pinned memory and nothing blocks."""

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
