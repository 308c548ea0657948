"""Averages a model's gradients over the processes of a job."""

import weakref
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .._dist import group
from .._tables.link import Link
from ._parameter import TableParameter, table_parameters

_aligned: weakref.WeakSet[nn.Module] = weakref.WeakSet()


def average_gradients(model: nn.Module, rows: int | None = None) -> None:
    """Call it once in each step, after `backward`, where there is no `DistributedDataParallel`.

    With `rows`, this process's part of the batch, the mean is exact for uneven parts too. The first
    call also gives all processes the weights of rank 0. In one process it does nothing.
    """
    if (job := group.current()) is None:
        return
    share = job.share_of(rows)
    dense = [each for each in model.parameters() if not isinstance(each, TableParameter)]
    with torch.no_grad():
        if model not in _aligned:
            _aligned.add(model)
            _add_up(job, dense, float(job.rank == 0))
        trained = [each for each in dense if each.requires_grad]
        users = torch.tensor([float(each.grad is not None) for each in trained], device="cpu")
        sums = [torch.zeros_like(p) if p.grad is None else p.grad.to_dense() for p in trained]
        _add_up(job, [*sums, users], share)
        for each, total, used in zip(trained, sums, users.tolist(), strict=True):
            sparse = each.grad is not None and each.grad.is_sparse
            each.grad = (total.to_sparse(1) if sparse else total) if used else None
    share_tables(table_parameters(model), share)


def _add_up(job: group.Group, tensors: Sequence[Tensor], factor: float) -> None:
    arrays = [each.detach().to("cpu", torch.float32).numpy() for each in tensors]
    for each, total in zip(tensors, job.add_up(arrays, factor), strict=True):
        each.copy_(torch.from_numpy(total))


def share_tables(tables: list[TableParameter], factor: float | None = None) -> None:
    """Sends gradients to their rows' owners. By default all processes count alike."""
    links: dict[Link, list[int]] = {}
    for each in tables:
        links.setdefault(each.stored.link, []).append(each.stored.number)
    for link, numbers in links.items():
        if link.group:
            link.core.share_gradients(numbers, 1 / link.group.size if factor is None else factor)
