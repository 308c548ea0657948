"""The side tables and histories that travel with a ranking model, as its attachments."""

import functools
import json
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Self

from .. import _core
from .formats.split import folded
from .history.event_log import EventLog
from .joins import Join
from .schema.description import Description
from .side_table import SideTable

JOINED = "joined:"  # and the table's first column after its key
HISTORIES = "histories"


class Carried:
    """`checksums` tell whether a model still has the same. A join comes after the one it needs."""

    def __init__(self, checksums: Mapping[str, str], attachment: Callable[[str], Any]) -> None:
        self.checksums = own_checksums(checksums)
        names = [name for name in self.checksums if name != HISTORIES]
        tables = [SideTable(attachment(name), mapped=True) for name in names]
        self.joins = _in_order(list(map(Join.carried, tables)))
        self.log = EventLog(attachment(HISTORIES)) if HISTORIES in checksums else None

    @classmethod
    def of(cls, model: _core.Model | _core.Predictor) -> Self:
        """If a delta comes meanwhile, the checksums are the older ones."""
        return cls(model.attachments(), model.attachment)

    @classmethod
    def saved_in(cls, folder: str | None) -> Self:
        content = json.loads(_core.read_manifest(folder, False)) if folder else {}
        checksums = {each["name"]: each["checksum"] for each in content.get("attachments", ())}
        return cls(checksums, functools.partial(_core.saved_attachment, folder or ""))


def own_checksums(checksums: Mapping[str, str]) -> dict[str, str]:
    return {n: each for n, each in checksums.items() if n.startswith(JOINED) or n == HISTORIES}


def _in_order(joins: list[Join]) -> list[Join]:
    def depth(join: Join, passed: tuple[Join, ...] = ()) -> int:
        before = (each for each in joins if join.key in each.names and each not in passed)
        return max((1 + depth(each, (*passed, join)) for each in before), default=0)

    return sorted(joins, key=depth)


def attach(
    model: _core.Model, schema: Description, joins: Sequence[Join], log: EventLog | None
) -> None:
    """The model keeps only the columns that it reads, each from the first of `joins` to have it."""
    if not (joins or schema.history or model.attachments()):
        return
    read = _core.schema_columns(schema.engine_json(None, None), _core.Targets.weighted_labels)
    read += [schema.history[role] for role in ("user", "item", "time")] if schema.history else []
    files: dict[str, SideTable | EventLog] = {} if log is None else {HISTORIES: log}
    kept = [HISTORIES] if schema.history else []
    for join, names in _needed(joins, read):
        name = JOINED + names[0]
        if join.table.path is None and names == join.names:  # it is the model's own
            kept.append(name)
        else:
            files[name] = join.narrowed(names)
    for name, file in files.items():
        model.attach(name, file.path)
    for name in own_checksums(model.attachments()).keys() - {*files, *kept}:
        model.attach(name, None)


def _needed(joins: Sequence[Join], read: Collection[str]) -> list[tuple[Join, list[str]]]:
    maker = {folded(name): join for join in reversed(joins) for name in join.names}
    wanted = set(map(folded, read))
    for _ in joins:
        wanted |= {folded(maker[name].key) for name in wanted & maker.keys()}
    found = [
        (join, [n for n in join.names if folded(n) in wanted and maker[folded(n)] is join])
        for join in joins
    ]
    return [(join, names) for join, names in found if names]
