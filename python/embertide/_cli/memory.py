"""`--memory` and `--spill-dir`: one budget for the whole process."""

import argparse
import math

import pyarrow as pa

from .. import _core
from .._base.face import inner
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
    memory: int | None, schema: Schema, dataset: Dataset, *, shuffled: bool, metrics: bool
) -> ProcessBudget | None:
    """A budget that sets aside what the reader will take. The store measures and corrects it."""
    if memory is None:
        return None
    data = inner(dataset)
    pa.default_memory_pool().release_unused()
    window = data.order(schema)["window"] if shuffled else 0
    window = min(window, sum(split.rows for split in data.splits(schema)))
    row_bytes = 4 * inner(schema).row_cells() + 5 * inner(schema).row_keys()
    batch_bytes = data.batch_size * (row_bytes + ID_BYTES * inner(schema).row_keys())
    budget = ProcessBudget(memory)
    ranks = data.share.get("ranks", 1)
    streams = min(
        math.ceil(data.streams / ranks) + (data.streams % ranks > 0),
        data.streams,
    )
    window = window * streams // data.streams
    # In a job, a batch's keys are held as asked for, as they travel and as they are served.
    batch_bytes = batch_bytes * min(ranks, 3) // ranks
    budget.outside = _core.resident_memory() + streams * DECODER_BYTES + BATCHES_HELD * batch_bytes
    # Evaluation does not shuffle, so its metrics take the windows' place.
    budget.outside += max(2 * window * row_bytes, metrics * METRICS_BYTES * len(schema.labels))
    data.frugal = True
    if data.cache_bytes:
        data.cache_bytes = max((memory - budget.outside) // 4, 1)
        budget.outside += data.cache_bytes
    return budget


def reserve_for_network(model: Model, budget: ProcessBudget | None, batch_size: int) -> None:
    if budget is not None:
        inner(model).link.core.reserve(
            budget.outside + inner(model).core.network_bytes(batch_size), batch_size
        )
