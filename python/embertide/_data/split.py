"""What every source of rows offers."""

import contextlib
import difflib
import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

DIGEST_PIECE = 16384


@dataclass(frozen=True)
class Expected:
    """What is known of the columns beforehand. It settles whether a file has a header."""

    names: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    complete: bool = False  # whether `names` are all of a schema's columns, in order


class Split(ABC):
    """A file or table that gives the same rows each time that it is read."""

    name: str
    types: pa.Schema
    rows: int  # an estimate, if it is delimited
    delimited = False

    @abstractmethod
    def _chunks(self, columns: list[str]) -> Iterator[pa.RecordBatch]: ...

    def digest(self) -> str:
        """Tells files apart by their size and 32 spread pieces, which for a small file is all."""
        size = os.path.getsize(self.name)
        digest = hashlib.sha256(str(size).encode())
        with open(self.name, "rb", buffering=0) as file:
            for piece in range(32):
                file.seek(max(size - DIGEST_PIECE, 0) * piece // 31)
                digest.update(file.read(DIGEST_PIECE))
        return digest.hexdigest()[:16]

    def require(self, columns: Sequence[str]) -> None:
        for column in columns:
            found = len(self.types.get_all_field_indices(column))
            if found == 0:
                raise ValueError(no_such_column(self.name, column, self.types.names))
            if found > 1:
                raise ValueError(f"{self.name} has {found} columns named {column!r}")

    def read(self, columns: Sequence[str]) -> Generator[pa.RecordBatch, None, None]:
        """Yields these columns, in this order and in types that the engine reads."""
        self.require(columns)
        with naming(self.name):
            for chunk in self._chunks(list(columns)):
                yield _plain(chunk.select(columns))


def no_such_column(source: str, column: str, names: Sequence[str]) -> str:
    by_lower = {name.lower(): name for name in names}
    close = difflib.get_close_matches(column.lower(), by_lower, n=1, cutoff=0.75)
    shown = [repr(name[:40]) for name in names]
    if len(shown) > 12:
        shown[8:-2] = ["..."]
    hint = f" (did you mean {by_lower[close[0]]!r}?)" if close else ""
    return f"{source} has no column {column!r}{hint}; its columns are {', '.join(shown)}"


@contextlib.contextmanager
def naming(source: str) -> Iterator[None]:
    """Adds the file to the errors of libraries that do not know it."""
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, EOFError, UnicodeError) as error:
        cause = " ".join(str(error).split())[:300]
        kind = type(error) if isinstance(error, FileNotFoundError | PermissionError) else ValueError
        raise kind(f"cannot read {source}: {cause}") from None


def plain_type(kind: pa.DataType) -> pa.DataType | None:
    """The type that the engine reads this one as, or None if it cannot be a feature."""
    types = pa.types
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        item = plain_type(kind.value_type)
        if item is None or types.is_nested(item):
            return None
        same = item == kind.value_type and not types.is_fixed_size_list(kind)
        return kind if same else pa.large_list(item)
    if types.is_dictionary(kind):
        return plain_type(kind.value_type)
    if types.is_float16(kind):
        return pa.float32()
    if types.is_decimal(kind) or types.is_string_view(kind):
        return pa.large_string()
    if types.is_fixed_size_binary(kind) or types.is_binary_view(kind):
        return pa.large_binary()
    simple = (pa.null(), pa.bool_(), pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
    return kind if types.is_integer(kind) or types.is_floating(kind) or kind in simple else None


def _plain(chunk: pa.RecordBatch) -> pa.RecordBatch:
    for index, field in enumerate(chunk.schema):
        if field.type in _COMMON:
            continue
        kind = plain_type(field.type)
        if kind is None:
            raise pa.ArrowTypeError(f"column {field.name!r} has type {field.type}")
        if kind != field.type:
            chunk = chunk.set_column(index, field.name, chunk.column(index).cast(kind))
    return chunk


_COMMON = (pa.int64(), pa.float32(), pa.binary())
