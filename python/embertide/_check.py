"""What this installation runs on."""

import platform
from importlib.metadata import version
from typing import Any

import numpy as np

from . import _core
from ._arguments import thread_count
from ._data.dataset import Dataset
from ._optimizers import Adam
from .models import DCN


def check(*, threads: int | None = None) -> dict[str, Any]:
    """Trains a tiny model, and returns the `kernels` level, `blas` and `threads` in use.

    Raises RuntimeError if the model fails to learn.
    """
    ids = np.arange(2048) % 16
    data = Dataset({"label": ids % 2, "id": ids}, "label", 64)
    model = DCN(data.schema, 8, [32], optimizer=Adam(0.01), threads=thread_count(threads) or None)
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
    }
