"""What NVIDIA's driver says of the GPUs, where there is one."""

import contextlib


class Gpus:
    def __init__(self) -> None:
        import pynvml

        self._nvml, self._cards = pynvml, []
        with contextlib.suppress(pynvml.NVMLError):
            pynvml.nvmlInit()
            count = pynvml.nvmlDeviceGetCount()
            self._cards = [pynvml.nvmlDeviceGetHandleByIndex(i) for i in range(count)]

    def read(self) -> list[tuple[float, int]]:
        """For each, the share of recent time in which a kernel ran, and the bytes in use."""
        try:
            return [
                (
                    self._nvml.nvmlDeviceGetUtilizationRates(card).gpu / 100,
                    self._nvml.nvmlDeviceGetMemoryInfo(card).used,
                )
                for card in self._cards
            ]
        except self._nvml.NVMLError:
            return []

    def close(self) -> None:
        if self._cards:
            self._nvml.nvmlShutdown()
