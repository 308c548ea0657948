"""The vectors that a model or an export gives to users and to items."""

import json
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ... import _core
from ..._base.face import inner
from ..._data.events.description import SIDES, Shape, Sides
from ..._data.events.lists import Places
from ..._data.events.log import Log, Users
from ..._data.events.windows import ITEM_ROWS, item_columns, user_columns
from ..._data.reading.background import POLL_SECONDS, running
from ..._data.reading.dataset import Dataset
from ..._data.reading.request import Request
from ..._data.schema.schema import Schema
from ..._data.side_table import SideTable
from ..scoring import find_output, threads_of

Vectors: TypeAlias = NDArray[np.float32]
Engine: TypeAlias = _core.Model | _core.Predictor

BATCH_ROWS = 1024


def saved_sides(model: Engine) -> Sides:
    names = sorted(model.attachments(), key=lambda name: (len(name), name))
    return {
        side: [
            SideTable(model.attachment(n), mapped=True)
            for n in names
            if n.startswith(f"{side}-attributes-")
        ]
        for side in SIDES
    }


def attach_sides(model: _core.Model, sides: Sides) -> None:
    for name in model.attachments():
        if name.startswith(tuple(f"{side}-attributes-" for side in SIDES)):
            model.attach(name, None)
    for side, tables in sides.items():
        for number, table in enumerate(tables):
            model.attach(f"{side}-attributes-{number}", table.path)


class Towers:
    """In a job, all processes ask for the same vectors."""

    def __init__(self, model: Engine, schema: Schema) -> None:
        self.shape, self.threads = Shape.of(schema), threads_of(model)
        self.log, self.sides = Log.of_model(model), saved_sides(model)
        self._model, self.schema = model, schema
        self._columns = _core.schema_columns(json.dumps(inner(schema).settings), _core.Targets.none)
        self._outputs = {side: find_output(model, side) for side in SIDES}
        self.dim = self._outputs["item"][1][0]

    def of_users(self, users: Users) -> Vectors:
        """Their lists have places in the model's items, and only items that it has learned."""
        history = users.lists.last(self.shape.length).arrow(self.log.items.keys)
        return self._vectors("user", user_columns(self.shape, self.sides, users, history))

    def of_items(self, places: Places) -> Iterator[Vectors]:
        for part in np.split(places, range(ITEM_ROWS, len(places), ITEM_ROWS)):
            yield self._vectors("item", item_columns(self.shape, self.sides, self.log, part))

    def of_new_items(self, rows: pa.Table) -> Vectors:
        """Each row has an id and all attributes."""
        part = inner(self.shape.part("item"))
        names = _core.schema_columns(json.dumps(part.settings), _core.Targets.none)
        request = Request(names, part.list_columns(), rows, {})
        return self._vectors(
            "item", {n: each[0] for n, each in zip(names, request.columns, strict=True)}
        )

    def _vectors(self, side: str, given: dict[str, Any]) -> Vectors:
        """The other side's columns are missing, and do not reach this one's output."""
        rows, place = len(next(iter(given.values()))), self._outputs[side][0]
        known = {*given, *(n for n in self._columns if n.partition(".")[0] in given)}
        table = pa.table(given | {n: pa.nulls(rows) for n in self._columns if n not in known})
        parts = [np.empty(0, np.float32)]
        if rows and isinstance(self._model, _core.Predictor):
            request = Request(self._columns, set(), table, {})
            parts.append(self._model.predict_arrow(request.columns, rows, place).ravel())
        elif rows and isinstance(self._model, _core.Model):
            data = inner(Dataset(table, world_size=1))
            reading = data.open(self.schema, _core.Targets.none, self.threads)
            scorer = _core.Scorer(self._model)
            with running(reading.feed(self._model, _core.ReadOrder(BATCH_ROWS))) as feed:
                while not feed.finished:
                    parts.append(scorer.predict(feed, POLL_SECONDS, place).ravel())
        return np.concatenate(parts).reshape(rows, self.dim)
