"""Memory budgets."""

import math
import re
from dataclasses import dataclass
from typing import TypeAlias

from .arguments import whole
from .options import Option

Size: TypeAlias = str | int

_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)


def size_in_bytes(value: Size, name: str = "memory") -> int:
    """A GB is 10^9 bytes, and a GiB 2^30."""
    count: object = value
    if isinstance(value, str) and (match := _SIZE.fullmatch(value)):
        power = "kmgt".index(match[2].lower()) + 1 if match[2] else 0
        count = float(match[1]) * (1024 if match[3] else 1000) ** power
    if isinstance(count, str) or (isinstance(count, float) and not math.isfinite(count)):
        raise ValueError(f"{name} must be a size such as 512MB or 2GiB, not {value!r:.60}")
    return whole(name, int(count) if isinstance(count, float) else count, 1, 2**60)


@dataclass(frozen=True, repr=False, eq=False)
class Bytes(Option):
    metavar: str = "SIZE"

    def takes(self) -> object:
        return Size

    def check(self, name: str, value: Size) -> int:
        return size_in_bytes(value, name)


class ProcessBudget(int):
    """A budget for the whole process, of which all but the store is expected to take `outside`."""

    outside = 1
