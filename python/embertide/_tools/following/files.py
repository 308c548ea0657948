"""Reads the files that land, by the settings of the job's first `Dataset`."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable

from ... import _core
from ..._base.face import inner
from ..._data.carried import Carried
from ..._data.formats.bad_rows import Skipped
from ..._data.formats.files import File
from ..._data.formats.row_range import RowRange
from ..._data.formats.source import Parts, Source
from ..._data.formats.split import DamagedFile
from ..._data.history.column import OwnEvents
from ..._data.reading.background import POLL_SECONDS, running
from ..._data.reading.data import Data
from ..._data.reading.dataset import Dataset
from ..._data.schema.schema import Schema
from ..._model.live import LiveModel

TARGETS = _core.Targets.weighted_labels
_CHECKED_AT_ONCE = 4096


def rows_of(file: File, first: int, end: int | None, like: Data, model: LiveModel) -> Data:
    """With the job's side tables and the model's, and with the histories that it has so far."""

    def source(part: File | RowRange) -> Source:
        return Source(Parts([part]), like.source.text, None, like.source.skip_bad_rows)

    own = source(file)
    (split,) = own.splits(inner(model.schema).expected())
    if first > 0 or (end is not None and (split.rows, split.rows_exact) != (end, True)):
        own = source(RowRange(split, first, end))
    skipped = Skipped() if like.skipped else None
    own = own.extended(*like.source.additions)
    data = dataclasses.replace(
        like, source=own, skipped=skipped, cache_bytes=0, cached=None, events=OwnEvents(), lent=None
    )
    return data.for_model(Carried.of(model.core), model.schema, learned=True)


def count_rows(data: Data, schema: Schema, threads: int, poll: Callable[[], None]) -> int:
    """Reads them all, so that a bad file is found before any of it is trained on."""
    rows, order = 0, _core.ReadOrder(_CHECKED_AT_ONCE)
    with running(data.open(schema, TARGETS, threads).reader(order)) as reader:
        while not reader.finished:
            rows += batch.rows if (batch := reader.next(POLL_SECONDS)) else 0
            poll()
    return rows + data.skipped_counts().get("skipped_rows", 0)


def usable(
    files: list[File], opened: Callable[[Parts], Dataset], tell: Callable[[str], None]
) -> list[File]:
    """The most files that a job can start from. If no table will do, the options are wrong."""
    alike, mistake = defaultdict(list), None
    for file in files:
        if (fault := _fault([file], opened)) is None:
            alike[frozenset(inner(opened(Parts([file]))).choices.first.columns)].append(file)
        elif isinstance(fault, DamagedFile | OSError) or str(fault).endswith(
            ("is empty", "has no rows")
        ):
            tell(f"passing over {file.name} for now: {fault}")
        else:
            mistake = mistake or fault
    if mistake and not alike:
        raise mistake
    most = max(alike.values(), key=len, default=[])
    return most if most and _fault(most, opened) is None else most[:1]


def _fault(files: list[File], opened: Callable[[Parts], Dataset]) -> Exception | None:
    try:
        opened(Parts(files))
    except (OSError, ValueError) as error:
        return error
    return None
