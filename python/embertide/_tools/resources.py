"""What a whole process may use while it trains or scores."""

import dataclasses
import math
from collections.abc import Callable
from typing import Annotated, Self

import pyarrow as pa

from .. import _core
from .._base.arguments import PathLike
from .._base.face import inner
from .._base.options import Path, Threads, Values, arguments
from .._base.sizes import Bytes, ProcessBudget
from .._data.carried import Carried
from .._data.reading.dataset import Dataset
from .._data.schema.schema import Schema
from .._model.model import Model
from .._tables.device import CPU, Device

MB = 10**6
DECODER_BYTES = 50 * MB  # pyarrow's pages, decoded pieces, the BLAS's buffers and threads' stacks
METRICS_BYTES = 26 * MB
SORT_BYTES = 100 * MB  # DuckDB's code, and the batches on their way in and out
ADDITION_BYTES = 30 * MB  # what is resident of a side table or of histories, and their chunks
PUBLISHING_BYTES = 20 * MB  # the sort of an export, beside a delta, and their files' buffers
BATCHES_HELD = 4
ID_BYTES = 48  # a key, and what deduplication keeps of it


@dataclasses.dataclass(frozen=True)
class Resources:
    """Make it before any data is read."""

    threads: Threads = None
    memory: Annotated[
        int | None, Bytes("cap on resident memory, such as 2GB", section="memory")
    ] = None
    spill_dir: Annotated[PathLike | None, Path("where rows go that do not fit", "DIR")] = None
    device: Device = CPU

    @classmethod
    def of(cls, values: Values) -> Self:
        return cls(**arguments(cls, values), device=Device(**arguments(Device, values)))

    def __post_init__(self) -> None:
        # pyarrow's own allocators keep freed memory for a while, which a cap has no room for.
        if self.memory is not None:
            pa.set_memory_pool(pa.system_memory_pool())

    def sort_events(self, data: Dataset, schema: Schema, saved: str | None) -> None:
        """Before the model in `saved` is opened, or a new one, so that the sort has its memory."""
        if not inner(schema).history:
            return
        if self.memory:
            inner(data).sort_bytes = max(
                (self.memory - _core.resident_memory() - SORT_BYTES) // 2, 1
            )
        inner(data).for_model(Carried.saved_in(saved), schema, learned=True).own_logs(schema)

    def open(
        self,
        make: Callable[..., Model],
        schema: Schema,
        data: Dataset,
        *,
        shuffled: bool,
        metrics: bool,
        held: int = 0,
        follows: bool = False,
    ) -> Model:
        """Calls `make` with the arguments that a new model and `load` share. The caller will take
        `held` bytes more. If it `follows`, the data is only the first of many files."""
        budget = None
        if self.memory:
            budget = process_budget(self.memory, schema, data, shuffled, metrics, follows)
            budget.outside += held + (self._room_to_follow(schema, data) if follows else 0)
        model = self._made(make, budget)
        if budget:
            budget.outside += inner(model).core.network_bytes(data.batch_size)
            inner(model).link.core.reserve(budget.outside, data.batch_size)
        return model

    def _room_to_follow(self, schema: Schema, data: Dataset) -> int:
        """Such a job scores, publishes and sorts each file's events while the store is full."""
        room = METRICS_BYTES * len(schema.labels) + PUBLISHING_BYTES
        if inner(schema).history:
            inner(data).sort_bytes = sorting = self.room_to_sort()["memory"]
            room += sorting
        return room

    def open_for_events(self, make: Callable[..., Model]) -> Model:
        """Events are sorted while the model is open, so the store leaves room for that."""
        if not self.memory:
            return self._made(make, None)
        budget = ProcessBudget(self.memory)
        sorting = SORT_BYTES + self.room_to_sort()["memory"]
        budget.outside = _core.resident_memory() + DECODER_BYTES + sorting
        return self._made(make, budget)

    def room_to_sort(self) -> dict[str, int]:
        return {"memory": self.memory // 4} if self.memory else {}

    def _made(self, make: Callable[..., Model], budget: ProcessBudget | None) -> Model:
        return make(
            memory=budget,
            path=self.spill_dir,
            threads=self.threads,
            device=self.device.name,
            device_memory=self.device.memory,
            precision=self.device.precision,
        )


def process_budget(
    memory: int,
    schema: Schema,
    dataset: Dataset,
    shuffled: bool,
    metrics: bool,
    follows: bool = False,
) -> ProcessBudget:
    """A budget that sets aside what the reader will take. The store measures and corrects it."""
    data = inner(dataset)
    pa.default_memory_pool().release_unused()
    window = data.order(schema)["window"] if shuffled else 0
    if not follows:
        window = min(window, sum(split.rows for split in data.splits(schema)))
    row_bytes = 4 * inner(schema).row_cells() + 5 * inner(schema).row_keys()
    batch_bytes = data.batch_size * (row_bytes + ID_BYTES * inner(schema).row_keys())
    budget = ProcessBudget(memory)
    ranks = data.share.get("ranks", 1)
    streams = min(math.ceil(data.streams / ranks) + (data.streams % ranks > 0), data.streams)
    window = window * streams // data.streams
    # In a job, a batch's keys are held as asked for, as they travel and as they are served.
    batch_bytes = batch_bytes * min(ranks, 3) // ranks
    budget.outside = _core.resident_memory() + streams * DECODER_BYTES + BATCHES_HELD * batch_bytes
    # Evaluation does not shuffle, so its metrics take the windows' place.
    budget.outside += max(2 * window * row_bytes, metrics * METRICS_BYTES * len(schema.labels))
    budget.outside += streams * ADDITION_BYTES * bool(inner(schema).settings.get("added"))
    data.frugal = True
    if data.cache_bytes:
        data.cache_bytes = max((memory - budget.outside) // 4, 1)
        budget.outside += data.cache_bytes
    return budget
