"""The engine's store, and the settings that it was opened with."""

import json
import os
import weakref
from typing import Any, ClassVar, Self

from .. import _core
from .._base.arguments import PathLike, absolute, seed_value, thread_count
from .._base.signals import unwinding_on_signals
from .._base.sizes import ProcessBudget, Size, size_in_bytes
from .._dist.group import current, gathered
from .device import CPU, Device


class Link:
    """What a store and its tables share. Loading into them replaces the engine's store here."""

    alive: ClassVar["weakref.WeakSet[Link]"] = weakref.WeakSet()
    core: _core.Store

    def __init__(self, memory: Size | None, path: PathLike | None, device: Device = CPU) -> None:
        self.memory, self.path, self.device = memory, path, device
        self.group = current()
        self.device_index = device.index(self.group)
        self.alive.add(self)

    def stats(self) -> dict[str, Any]:
        host, device = json.loads(self.core.statistics())
        return {**host, **device}

    def options(self, threads: int | None, seed: int = 0) -> _core.StoreOptions:
        options = _core.StoreOptions(
            seed_value(seed),
            thread_count(threads),
            0 if self.memory is None else size_in_bytes(self.memory),
            self.memory.outside if isinstance(self.memory, ProcessBudget) else 0,
            "" if self.path is None else os.path.realpath(self.path),
        )
        if self.group:
            options.shard(self.group.core)
        self.device.open(options, self.device_index)
        return options

    def create(self, seed: int, threads: int | None) -> Self:
        self.core = _core.Store.create(
            self.options(threads, gathered(self.group, seed_value(seed))[0])
        )
        return self

    @classmethod
    def loaded(
        cls,
        folder: str,
        memory: Size | None,
        path: PathLike | None,
        device: Device,
        threads: int | None = None,
    ) -> Self:
        link = cls(memory, path, device)
        link.core, _ = _core.Store.load(folder, link.options(threads))
        return link

    def save(self, folder: PathLike, *attachment: Any) -> None:
        with unwinding_on_signals():
            self.core.save(absolute(folder), *attachment)

    def _ship(self, folder: str) -> tuple[Any, ...]:
        self.core.save(folder)
        return self.loaded, (folder, self.memory, self.path, self.device)
