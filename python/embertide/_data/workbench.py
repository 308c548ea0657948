"""DuckDB, for sorting and grouping more rows than memory holds."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from .. import _core
from .._base.arguments import PathLike, scratch_parent
from .._base.extras import optional
from .._base.scratch import scratch

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

THREAD_BYTES = 64 << 20  # what one thread needs in order to sort through files


@contextlib.contextmanager
def workbench(
    memory: int | None, threads: int | None, folder: PathLike | None = None
) -> Iterator["DuckDBPyConnection"]:
    """A connection that holds at most `memory` bytes, and spills into a scratch folder in `folder`.

    `memory` is by default a quarter of the machine's, and counts as at least `THREAD_BYTES`. It
    does not cover Arrow batches on their way in and out. Rows keep no order but an ORDER BY's.
    """
    duckdb = optional("duckdb", "events", "sorting events")
    limit = max(memory or _core.usable_memory() // 4, THREAD_BYTES)
    with scratch("embertide-sort-", scratch_parent(folder)) as spill:
        settings = {
            "memory_limit": f"{limit}B",
            "threads": min(threads or _core.usable_cores(), limit // THREAD_BYTES),
            "temp_directory": spill,
            "preserve_insertion_order": False,
            "autoinstall_known_extensions": False,
        }
        with contextlib.closing(duckdb.connect(config=settings)) as connection:
            connection.execute("SET enable_progress_bar = false")
            try:
                yield connection
            except duckdb.OutOfMemoryException as error:
                raise ValueError(
                    f"the events cannot be sorted within {_core.size_text(limit)} of memory and "
                    f"the disk of {spill}: {str(error).splitlines()[0]}"
                ) from None
            except duckdb.IOException as error:
                raise OSError(f"cannot sort the events: {error}") from None
