"""What this installation runs on."""

import platform
from importlib.metadata import version
from typing import Annotated, Any

import numpy as np

from .. import _core
from .._base.options import Option, Threads, checked
from .._data.reading.dataset import Dataset
from .._tables.device import Device
from .._tables.optimizers import Adam
from ..models import DCN
from .device_check import compare_with_cpu


@checked()
def check(
    *,
    threads: Threads = None,
    device: Annotated[str, Option("compare cuda with the CPU", "NAME")] = "cpu",
) -> dict[str, Any]:
    """Trains a tiny model, and returns the `kernels` level, `blas` and `threads` in use.

    With a `device`, it also trains tables and every ready-made model there and on the CPU, and
    returns how far they differ. Raises RuntimeError if any of that fails.
    """
    compared = {} if Device(device).kind == "cpu" else compare_with_cpu(device, threads)
    # The label needs both ids. One that gave it away would draw a warning of a leak.
    user, item = np.divmod(np.arange(2048) % 16, 4)
    data = Dataset({"label": (user + item) % 2, "user_id": user, "item_id": item}, "label", 64)
    model = DCN(data.schema, 8, [32], optimizer=Adam(0.01), threads=threads)
    loss = model.fit(data, data, epochs=2, verbose=False)["logloss"]
    if not loss < 0.1:
        raise RuntimeError(f"the engine failed to learn a trivial rule: its log loss is {loss}")
    return {
        "version": version("embertide"),
        "machine": platform.machine(),
        "kernels": _core.kernel_level(),
        "levels": _core.supported_levels(),
        "blas": " ".join(_core.blas_description().split()),
        "threads": model.store.threads,
        "built_for": _core.device_kind() or "cpu",
        **compared,
    }
