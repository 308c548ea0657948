"""From a script's workspaces and caches to a memory budget."""

from collections.abc import Sequence

from .. import _core
from .._dist.group import world_size
from ._settings import Cache, Solver
from ._translation import Embedding

LEAST_BUDGET = 256 << 20


def workspace(solver: Solver, embedding: Embedding) -> int:
    """In bytes, on all GPUs."""
    return int(embedding.megabytes * sum(map(len, solver.vvgpu))) << 20


def budget_of(
    solver: Solver, cache: Cache | None, embeddings: Sequence[Embedding], slots: int
) -> int | None:
    """Of one process. None leaves it to the store, which takes what the machine can spare."""
    blocks = cache.blocks() if cache else [0] * len(embeddings)
    budget, least, batch = 0, LEAST_BUDGET, max(solver.batchsize, solver.batchsize_eval)
    for embedding, count in zip(embeddings, blocks, strict=True):
        if count is None or not workspace(solver, embedding):
            return None
        budget += workspace(solver, embedding) * (1 + count) // world_size()
        least += 4 * batch * slots * (embedding.row_bytes + 128)
    budget = max(budget, least)
    return budget if budget < _core.usable_memory() // 2 else None
