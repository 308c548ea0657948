"""Each side of a comparison lives in a process of its own."""

import importlib
import multiprocessing
import os
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

_held: Any = None


def _make(module: str, name: str, *arguments: object) -> None:
    global _held
    _held = getattr(importlib.import_module(module), name)(*arguments)


def _call(method: str, *arguments: object) -> Any:
    return getattr(_held, method)(*arguments)


class Worker:
    """Holds one object, and calls its methods."""

    def __init__(
        self, module: str, name: str, *arguments: object, environment: dict[str, str] | None = None
    ) -> None:
        with mock.patch.dict(os.environ, environment or {}):
            self._process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            self._process.submit(_make, module, name, *arguments).result()

    def call(self, method: str, *arguments: object) -> Any:
        return self._process.submit(_call, method, *arguments).result()

    def close(self) -> None:
        self._process.shutdown()


def status_bytes(name: str) -> int:
    return int(re.search(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024
