"""One packed lookup as a step of autograd, run directly or as an operator of a compiled graph."""

import itertools
import weakref
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C import _to_dlpack as to_dlpack

from .. import _core
from .._tables.link import Link
from ._engine import Engine
from ._parameter import TableParameter
from ._step import watch_optimizers

READ, PREVIEW, TRAIN = range(3)
_ACCESS = (_core.Access.read, _core.Access.preview, _core.Access.train)
_numbers = itertools.count()
_lookups: "weakref.WeakValueDictionary[int, Lookup]" = weakref.WeakValueDictionary()
_under_way: "weakref.WeakValueDictionary[tuple[int, Link], _Sums]" = weakref.WeakValueDictionary()

Optionals = Sequence[Tensor | None]


def share_threads(link: Link) -> None:
    link.core.borrow_threads(torch._C.__file__)  # noqa: SLF001


def _on_host(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    if tensor.dtype is not dtype or not tensor.is_cpu:
        tensor = tensor.to("cpu", dtype)
    return tensor.contiguous()


def _integers(name: str, tensor: Tensor) -> Tensor:
    if tensor.dtype is torch.int64 and tensor.is_cpu:
        return tensor.contiguous()
    if tensor.dtype.is_floating_point or tensor.dtype.is_complex:
        raise TypeError(f"{name} must be integers, not {tensor.dtype}")
    return _on_host(tensor, torch.int64)


class Lookup:
    """Fields of one store. The first `pooled` share one output, and the others have their own."""

    def __init__(
        self,
        parameters: Sequence[TableParameter],
        pools: Sequence[str],
        padding: int | None,
        bound: int | None = None,
    ) -> None:
        self.parameters = list(parameters)
        self.pooled = len(pools)
        self.pools = [*pools, *["sum"] * (len(parameters) - len(pools))]
        self.padding, self.bound = padding, bound
        # PyTorch's layers have a row for the padding, which they serve but never train.
        self.forward_padding = padding if pools or bound is None else None
        self.link = parameters[0].stored.link
        self.engine = parameters[0].engine
        share_threads(self.link)
        watch_optimizers()
        dims = [each.table.dim for each in parameters]
        self.widths = [sum(dims[: self.pooled])] * bool(pools) + dims[self.pooled :]
        self.output_of = [max(i - max(self.pooled - 1, 0), 0) for i in range(len(dims))]
        self.columns = [sum(dims[:i]) if i < self.pooled else 0 for i in range(len(dims))]
        # Compiled graphs cannot hold our parameters, so they differentiate towards this.
        self.anchor = torch.zeros(1, device="cpu", requires_grad=True)
        self.number = next(_numbers)
        _lookups[self.number] = self

    def _ship(self, _: str) -> tuple[Any, ...]:
        return Lookup, (self.parameters, self.pools[: self.pooled], self.padding, self.bound)

    def __call__(
        self, ids: list[Tensor], offsets: Optionals, weights: Optionals, training: bool
    ) -> Sequence[Tensor]:
        trained = [each.requires_grad for each in self.parameters]
        differentiable = torch.is_grad_enabled() and any(trained)
        access = (TRAIN if differentiable else PREVIEW) if training else READ
        accesses = [access if each else READ for each in trained]
        if torch.compiler.is_compiling():
            anchor = self.anchor if differentiable else self.anchor.detach()
            return _operator(anchor, ids, offsets, weights, self.number, accesses)  # type: ignore[no-any-return]
        call = Call(self, ids, offsets, weights)
        if not differentiable:
            return call.forward(accesses)
        return _Function.apply(call, accesses, *self.parameters)  # type: ignore[no-any-return,no-untyped-call]

    def one(self, ids: Tensor) -> Tensor:
        """A short way to train a lone unpooled field, for models with hundreds of such layers."""
        return _OneFunction.apply(self, _integers("ids", ids), self.parameters[0])  # type: ignore[no-any-return,no-untyped-call]

    def new_outputs(self, ids: Sequence[Tensor], offsets: Optionals) -> list[Tensor]:
        shapes: list[Sequence[int]] = [each.shape for each in ids[self.pooled :]]
        if self.pooled:
            first = offsets[0]
            shapes.insert(0, [ids[0].numel() if first is None else first.shape[0] - 1])
        return [
            torch.empty(*shape, width, dtype=torch.float32, device=self.engine.device)
            for shape, width in zip(shapes, self.widths, strict=True)
        ]


class Call:
    """A lookup's arguments, in the engine's form."""

    def __init__(
        self, lookup: Lookup, ids: Sequence[Tensor], offsets: Optionals, weights: Optionals
    ) -> None:
        self.lookup = lookup
        self.ids = [_integers("ids", each) for each in ids]
        self.offsets = [each if each is None else _integers("offsets", each) for each in offsets]
        self.weights = [w if w is None else _on_host(w.detach(), torch.float32) for w in weights]
        self.fields = self._fields(lookup.forward_padding)

    def _fields(self, padding: int | None) -> list[_core.Ids]:
        lookup = self.lookup
        return [
            _core.Ids(
                parameter.stored.number,
                to_dlpack(ids),
                None if offsets is None else to_dlpack(offsets),
                None if weights is None else to_dlpack(weights),
                pool,
                padding,
                lookup.bound,
            )
            for parameter, ids, offsets, weights, pool in zip(
                lookup.parameters, self.ids, self.offsets, self.weights, lookup.pools, strict=True
            )
        ]

    def _arrays(self, matrices: Sequence[Any], chosen: Sequence[int]) -> list[Any]:
        """The columns of the chosen fields."""
        lookup = self.lookup
        if len(chosen) < len(self.fields):
            matrices = [
                matrices[lookup.output_of[i]].narrow(
                    1, lookup.columns[i], lookup.parameters[i].table.dim
                )
                for i in chosen
            ]
        return [to_dlpack(each) for each in matrices]

    def forward(self, accesses: Sequence[int]) -> tuple[Tensor, ...]:
        outputs = self.lookup.new_outputs(self.ids, self.offsets)
        matrices = [each if each.dim() == 2 else each.view(-1, each.shape[-1]) for each in outputs]
        for access in sorted(set(accesses)):
            chosen = [i for i, each in enumerate(accesses) if each == access]
            self.lookup.engine.lookup(
                [self.fields[i] for i in chosen], _ACCESS[access], self._arrays(matrices, chosen)
            )
        for parameter, access in zip(self.lookup.parameters, accesses, strict=True):
            parameter.looked_up |= access == TRAIN
        return tuple(outputs)

    def backward(self, gradients: Optionals, sums: "_Sums") -> None:
        lookup = self.lookup
        same = lookup.padding == lookup.forward_padding
        fields = self.fields if same else self._fields(lookup.padding)
        matrices = [each if each is None else _as_rows(each) for each in gradients]
        chosen = [
            i
            for i, parameter in enumerate(lookup.parameters)
            if parameter.requires_grad and matrices[lookup.output_of[i]] is not None
        ]
        sums.fields += [fields[i] for i in chosen]
        sums.arrays += self._arrays(matrices, chosen)
        sums.parameters += [lookup.parameters[i] for i in chosen]


class _Sums:
    """Gradients for one store, which a call adds in one go."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.fields: list[_core.Ids] = []
        self.arrays: list[Any] = []
        self.parameters: list[TableParameter] = []

    @classmethod
    def of_this_pass(cls, engine: Engine) -> "_Sums":
        """It is called when the backward pass ends, and forgotten if that fails."""
        key = torch._C._current_graph_task_id(), engine.link  # noqa: SLF001
        if (sums := _under_way.get(key)) is None:
            sums = _under_way[key] = cls(engine)
            torch.autograd.Variable._execution_engine.queue_callback(sums)  # noqa: SLF001
        return sums

    def __call__(self) -> None:
        self.engine.add_gradients(self.fields, self.arrays)
        for each in self.parameters:
            each.pending = True


def _as_rows(gradient: Tensor) -> Tensor:
    """The engine reads rows that lie apart, as a concatenation's gradient does, in place."""
    if gradient.requires_grad:
        gradient = gradient.detach()
    rows = gradient if gradient.dim() == 2 else gradient.reshape(-1, gradient.shape[-1])
    return rows if rows.stride(1) == 1 else rows.contiguous()


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: Call, accesses: list[int], *_: Tensor) -> tuple[Tensor, ...]:
        ctx.call = call
        ctx.set_materialize_grads(False)
        # The engine borrows these, and saving them has autograd refuse a change in between.
        ctx.save_for_backward(*call.ids, *call.offsets, *call.weights)
        return call.forward(accesses)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[None, ...]:
        _ = ctx.saved_tensors
        ctx.call.backward(gradients, _Sums.of_this_pass(ctx.call.lookup.engine))
        return (None,) * (2 + len(ctx.call.ids))


class _OneFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, lookup: Lookup, ids: Tensor, parameter: TableParameter) -> Tensor:
        table, padding = parameter.stored, lookup.forward_padding
        field = _core.Ids(table.number, to_dlpack(ids), None, None, "sum", padding, lookup.bound)
        rows = lookup.engine.floats.new_empty((*ids.shape, table.dim))
        matrix = rows if rows.dim() == 2 else rows.view(-1, table.dim)
        lookup.engine.lookup([field], _ACCESS[TRAIN], [to_dlpack(matrix)])
        if lookup.padding != padding:
            field = _core.Ids(table.number, to_dlpack(ids), padding=lookup.padding)
        parameter.looked_up = True
        ctx.kept = field, parameter, lookup.engine
        ctx.save_for_backward(ids)
        return rows

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, ...]:
        _, (field, parameter, engine) = ctx.saved_tensors, ctx.kept
        sums = _Sums.of_this_pass(engine)
        sums.fields.append(field)
        sums.arrays.append(to_dlpack(_as_rows(gradient)))
        sums.parameters.append(parameter)
        return None, None, None


@torch.library.custom_op(
    "embertide::lookup",
    mutates_args=(),
    schema="(Tensor anchor, Tensor[] ids, Tensor?[] offsets, Tensor?[] weights, int lookup, "
    "int[] accesses) -> Tensor[]",
)
def _operator(
    anchor: Tensor, ids: Any, offsets: Any, weights: Any, lookup: int, accesses: Any
) -> list[Tensor]:
    return list(Call(_lookups[lookup], ids, offsets, weights).forward(accesses))


@torch.library.custom_op(
    "embertide::add_gradients",
    mutates_args=(),
    schema="(Tensor?[] gradients, Tensor[] ids, Tensor?[] offsets, Tensor?[] weights, int lookup)"
    " -> Tensor",
)
def _gradient_operator(gradients: Any, ids: Any, offsets: Any, weights: Any, lookup: int) -> Tensor:
    """Its result is the anchor's gradient, which keeps the call from being optimised away."""
    sums = _Sums(_lookups[lookup].engine)
    Call(_lookups[lookup], ids, offsets, weights).backward(gradients, sums)
    sums()
    return torch.zeros(1, device="cpu")


def _keep_arguments(ctx: Any, inputs: tuple[Any, ...], output: object) -> None:
    _, ids, offsets, weights, ctx.lookup, ctx.accesses = inputs
    ctx.save_for_backward(*ids, *offsets, *weights)


def _operator_backward(ctx: Any, gradients: list[Tensor]) -> tuple[Any, ...]:
    saved, count = ctx.saved_tensors, len(ctx.accesses)
    lists = [list(saved[i * count : (i + 1) * count]) for i in range(3)]
    # Autograd takes a list as one argument unless all of it is tensors.
    nothing = [[None] * count if all(t is not None for t in each) else None for each in lists]
    return _gradient_operator(gradients, *lists, ctx.lookup), *nothing, None, None


_operator.register_fake(
    lambda _, ids, offsets, w, lookup, a: _lookups[lookup].new_outputs(ids, offsets)
)
_gradient_operator.register_fake(lambda *_: torch.zeros(1, device="cpu"))
_operator.register_autograd(_operator_backward, setup_context=_keep_arguments)
