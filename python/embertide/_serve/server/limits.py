"""What the server refuses, and how."""

from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from ..._base.messages import note, printable

MOST_COLUMNS = 10_000
MOST_CONTAINERS = 2_000_000  # JSON's arrays and objects, which take 20 times their text in memory
MOST_DEPTH = 32
MOST_HEAD_BYTES = 64 << 10
MOST_VALUES = 16_000_000  # once gaps are filled, and shared values go with each row
BODIES_HELD = 16  # of the largest size
BODY_SECONDS = 30

_LONGEST_CAUSE = 600


class Refusal(Exception):
    """`status` is HTTP's."""

    def __init__(self, status: int, cause: str) -> None:
        self.status = status
        self.cause = printable(cause[:_LONGEST_CAUSE]) + "..." * (len(cause) > _LONGEST_CAUSE)

    @classmethod
    def of(cls, error: Exception) -> Self:
        if isinstance(error, cls):
            return error
        if isinstance(error, MemoryError):
            return cls(503, "the server is out of memory")
        if isinstance(error, ValueError | TypeError | OverflowError | pa.ArrowException):
            return cls(400, str(error))
        note("a request failed: %s", cls(500, repr(error)).cause)
        return cls(500, "the server failed; its log has the cause")


def past(what: str, most: int, flag: str = "") -> Refusal:
    return Refusal(413, f"{what} past the limit of {most:,}" + f" ({flag})" * bool(flag))


@dataclass(frozen=True)
class Limits:
    rows: int
    body: int
    queue: int

    def check_rows(self, rows: int) -> None:
        if rows > self.rows:
            raise past(f"the request's {rows:,} rows are", self.rows, "--max-rows")

    def check_body(self, size: int, whose: str = "the body's") -> None:
        if size > self.body:
            raise past(f"{whose} bytes are", self.body, "--max-body")


def check_columns(count: int) -> None:
    if count > MOST_COLUMNS:
        raise past(f"the request's {count:,} columns are", MOST_COLUMNS)


def check_values(count: int) -> None:
    if count > MOST_VALUES:
        raise past(f"the {count:,} values that the request stands for are", MOST_VALUES)
