"""`--memory` and `--spill-dir`: one budget for the whole process."""

import argparse
import math

import pyarrow as pa

from .. import _core
from .._base.sizes import ProcessBudget, size_in_bytes
from .._data.reading.dataset import Dataset
from .._data.schema.schema import Schema
from .._model.model import Model
from .parsing import Parser

MB = 10**6
DECODER_BYTES = (
    50 * MB
)  # pyarrow's pages, decoded pieces, the BLAS's buffers and the threads' stacks
METRICS_BYTES = 26 * MB
BATCHES_HELD = 4
ID_BYTES = 48  # a key, and what deduplication keeps of it


def size(text: str) -> int:
    try:
        return size_in_bytes(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def add_memory_flags(parser: Parser) -> None:
    add = parser.add_argument_group("memory").add_argument
    add("--memory", type=size, metavar="SIZE", help="cap on resident memory, such as 2GB")
    add("--spill-dir", metavar="DIR", help="where rows go that do not fit")


def use_system_allocator(memory: int | None) -> None:
    """pyarrow's own allocators keep freed memory for a while, which a cap has no room for."""
    if memory is not None:
        pa.set_memory_pool(pa.system_memory_pool())


def process_budget(
    memory: int | None, schema: Schema, data: Dataset, *, shuffled: bool, metrics: bool
) -> ProcessBudget | None:
    """A budget that sets aside what the reader will take. The store measures and corrects it."""
    if memory is None:
        return None
    pa.default_memory_pool().release_unused()
    window = data._order(schema)["window"] if shuffled else 0
    window = min(window, sum(split.rows for split in data._splits(schema)))
    row_bytes = 4 * schema._row_cells() + 5 * schema._row_keys()
    batch_bytes = data.batch_size * (row_bytes + ID_BYTES * schema._row_keys())
    budget = ProcessBudget(memory)
    ranks = data._share.get("ranks", 1)
    streams = min(math.ceil(data._streams / ranks) + (data._streams % ranks > 0), data._streams)
    window = window * streams // data._streams
    # In a job, a batch's keys are held as asked for, as they travel and as they are served.
    batch_bytes = batch_bytes * min(ranks, 3) // ranks
    budget.outside = _core.resident_memory() + streams * DECODER_BYTES + BATCHES_HELD * batch_bytes
    # Evaluation does not shuffle, so its metrics take the windows' place.
    budget.outside += max(2 * window * row_bytes, metrics * METRICS_BYTES * len(schema.labels))
    data._frugal = True
    if data._cache_bytes:
        data._cache_bytes = max((memory - budget.outside) // 4, 1)
        budget.outside += data._cache_bytes
    return budget


def reserve_for_network(model: Model, budget: ProcessBudget | None, batch_size: int) -> None:
    if budget is not None:
        model.store._core.reserve(
            budget.outside + model._core.network_bytes(batch_size), batch_size
        )
