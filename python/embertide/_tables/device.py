"""Which device a store trains on."""

import re
from dataclasses import dataclass
from typing import Annotated

from .. import _core
from .._base.messages import note
from .._base.options import Choice, Option, check_fields
from .._base.sizes import Bytes, Size, size_in_bytes
from .._dist.group import Group

PRECISIONS = ("fp32", "tf32", "bf16")
BUILD_FLAGS = {"cuda": "ON", "emulated": "HOST"}


@dataclass(frozen=True)
class Device:
    """`name` may be anything that prints as one, such as a `torch.device`."""

    name: Annotated[
        object, Option("cpu, cuda, or such as cuda:1", "NAME", section="GPU", name="device")
    ] = "cpu"
    memory: Annotated[
        Size | None, Bytes("for rows (default: half of the free)", name="device_memory")
    ] = None
    precision: Annotated[str, Choice("of matrix products", choices=PRECISIONS)] = "fp32"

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
        """Unless the name has one, each of a machine's processes takes its own."""
        if given := str(self.name).partition(":")[2]:
            return int(given)
        if group and group.neighbours > (count := _core.device_count()):
            raise ValueError(
                f"{group.neighbours} processes here need a GPU each, and there are {count}; "
                f"to share one, name it, as in {self.kind}:0"
            )
        return group.place if group else 0

    def open(self, options: _core.StoreOptions, group: Group | None) -> None:
        if self.kind != "cpu":
            memory = 0 if self.memory is None else size_in_bytes(self.memory)
            options.use_device(self.index(group), memory, PRECISIONS.index(self.precision))

    def set_products(self, model: _core.Model) -> None:
        """A GPU has had its precision since it was opened."""
        if (self.kind, self.precision) == ("cpu", "bf16") and not model.use_bfloat():
            note("bf16 is faster only with AMX or AMD's AVX-512 BF16, so this CPU keeps float32")


CPU = Device()
