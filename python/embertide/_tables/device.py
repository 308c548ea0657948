"""Which device a store trains on."""

import re
import socket
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple, Self

from .. import _core
from .._base.messages import note
from .._base.options import Choice, Option, check_fields
from .._base.sizes import Bytes, Size, size_in_bytes
from .._base.usual import Usual, UsualText
from .._dist.group import Group

PRECISIONS = ("fp32", "tf32", "bf16")
BUILD_FLAGS = {"cuda": "ON", "emulated": "HOST"}
USUAL_PRECISION = UsualText("fp32")


class Sight(NamedTuple):
    """The cards that one process sees, and those that it has named or that PyTorch has there."""

    cards: list[str]
    named: int | None
    current: int | None


def _pytorchs_card(kind: str) -> int | None:
    torch = sys.modules.get("torch")
    if kind != "cuda" or torch is None or not torch.cuda.is_initialized():
        return None
    return int(torch.cuda.current_device())


def share_out(sights: Sequence[Sight], kind: str) -> list[int]:
    """A card for each process, by its own numbers. Only those that name one may share it.

    Each has PyTorch's card if no two would then share one. Otherwise those that see the fewest
    choose first.
    """
    unnamed = [each for each in sights if each.named is None]
    current = {each.cards[each.current] for each in unnamed if each.current is not None}
    keep = len(current) == len(unnamed)
    chosen = [each.current if keep and each.named is None else each.named for each in sights]
    taken: set[str] = set()
    for rank in sorted(range(len(sights)), key=lambda rank: len(sights[rank].cards)):
        cards = sights[rank].cards
        if chosen[rank] is not None:
            continue
        if not (free := [card for card in cards if card not in taken]):
            rivals = sum(not set(cards).isdisjoint(each.cards) for each in unnamed)
            raise ValueError(
                f"{rivals or 1} processes here need a GPU each, and there are {len(cards)}; "
                f"to share one, name it, as in {kind}:0"
            )
        taken.add(free[0])
        chosen[rank] = cards.index(free[0])
    return [index or 0 for index in chosen]


@dataclass(frozen=True)
class Device:
    """`name` may be anything that prints as one, such as a `torch.device`."""

    name: Annotated[
        object, Option("cpu, cuda, or such as cuda:1", "NAME", section="GPU", name="device")
    ] = "cpu"
    memory: Annotated[
        Size | None,
        Bytes("GPU memory for rows (default: half of what is free)", name="device_memory"),
    ] = None
    precision: Annotated[str, Choice("the precision of matrix products", choices=PRECISIONS)] = (
        USUAL_PRECISION
    )

    def __post_init__(self) -> None:
        if not re.fullmatch(r"cpu|(cuda|emulated)(:[0-9]{1,4})?", str(self.name)):
            raise ValueError(f"device must be 'cpu', 'cuda' or such as 'cuda:1', not {self.name!r}")
        check_fields(self)
        if self.kind == "cpu" and (self.memory is not None or self.precision == "tf32"):
            raise ValueError("a device memory or the precision 'tf32' needs the device 'cuda'")
        if self.kind not in ("cpu", _core.device_kind()):
            raise ValueError(
                f"this Embertide was built without the device {self.kind!r}; install it with: "
                f"pip install . -Ccmake.define.EMBERTIDE_CUDA={BUILD_FLAGS[self.kind]}"
            )

    @property
    def kind(self) -> str:
        return str(self.name).partition(":")[0]

    def index(self, group: Group | None) -> int:
        """The one in the name, or else PyTorch's current one.

        With a group it is collective, and unless the name has one, each process takes its own.
        """
        given = str(self.name).partition(":")[2]
        named, current = int(given) if given else None, _pytorchs_card(self.kind)
        if group is None or self.kind == "cpu":
            return (current or 0) if named is None else named
        cards, failure = [], ""
        try:
            cards = [f"{socket.gethostname()} {each}" for each in _core.device_ids()]
        except OSError as error:
            failure = f"process {group.rank}: {error}"
        told = group.gather([failure, [cards, named, current]])
        if failure := next((each for each, _ in told if each), ""):
            raise OSError(failure)
        sights = [Sight(*each) for _, each in told]
        return share_out(sights, self.kind)[group.rank]

    def open(self, options: _core.StoreOptions, index: int) -> None:
        if self.kind != "cpu":
            memory = 0 if self.memory is None else size_in_bytes(self.memory)
            options.use_device(index, memory, PRECISIONS.index(self.precision))

    def resuming(self, precision: str) -> Self:
        """For a run that had this precision. One that was given counts instead, with a message."""
        if precision == self.precision:
            return self
        if isinstance(self.precision, Usual) and (self.kind, precision) != ("cpu", "tf32"):
            return replace(self, precision=precision)
        note("the run had the precision %s, and goes on in %s", precision, self.precision)
        return self

    def set_products(self, model: _core.Model) -> None:
        """A GPU has had its precision since it was opened."""
        if (self.kind, self.precision) == ("cpu", "bf16") and not model.use_bfloat():
            note("bf16 is faster only with AMX or AMD's AVX-512 BF16, so this CPU keeps float32")


CPU = Device()
