"""Libraries that only some users need."""

import importlib
from types import ModuleType


def optional(module: str, extra: str, purpose: str) -> ModuleType:
    """Imports a module that comes with `embertide[extra]`."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise RuntimeError(
            f"{purpose} needs {error.name}; run: pip install 'embertide[{extra}]'"
        ) from None
