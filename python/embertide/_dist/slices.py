"""Gives each process its slice of batches that all of them make."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from . import group


def shard(batches: Iterable[Any]) -> Iterator[Any]:
    """This process's rows of each batch, which all processes must make alike.

    A batch is an array, a tensor, a data frame, or a tuple, list or dict of those. A slice of a
    short batch may be empty. In one process, the batches pass as they are.
    """
    job = group.current()
    for batch in batches:
        yield _slice(batch, job.rank, job.size) if job else batch


def _slice(batch: Any, rank: int, ranks: int) -> Any:
    if isinstance(batch, Mapping):
        return {name: _rows(each, rank, ranks) for name, each in batch.items()}
    if isinstance(batch, list | tuple):
        parts = [_slice(each, rank, ranks) for each in batch]
        return getattr(type(batch), "_make", type(batch))(parts)
    return _rows(batch, rank, ranks)


def _rows(values: Any, rank: int, ranks: int) -> Any:
    """In a dict, a list is a column."""
    if isinstance(values, Mapping | tuple):
        return _slice(values, rank, ranks)
    shape: tuple[int, ...] = (
        (len(values),) if isinstance(values, list) else getattr(values, "shape", ())
    )
    if len(shape) == 0:
        raise TypeError(
            f"a batch must be made of arrays with a row for each sample, not {values!r}"
        )
    begin, end = (-(-shape[0] * each // ranks) for each in (rank, rank + 1))
    return getattr(values, "iloc", values)[begin:end]


class SlicedGenerator:
    """A generator function among the arguments of a parallel one. A `Dataset` reads `whole`."""

    def __init__(self, whole: Callable[..., Iterable[Any]]) -> None:
        self.whole = whole

    def __call__(self, *args: Any, **kwargs: Any) -> Iterator[Any]:
        return shard(self.whole(*args, **kwargs))
