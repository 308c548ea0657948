"""A model or an export that is asked about batches, one at a time."""

import json
import os
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, Self

from ... import _core
from ..._base.arguments import PathLike
from ..._base.face import Face, inner
from ..._base.progress import Progress
from ..._data.carried import Carried
from ..._data.reading.background import POLL_SECONDS, running
from ..._data.reading.data import Data
from ..._data.reading.dataset import Dataset, for_one_call
from ..._data.reading.request import as_data
from ..._data.reading.text_column import TextColumn
from ..._data.schema.schema import Schema
from ..._dist.group import Group
from ..._tables.device import CPU
from ..checkpoints import manifest, model_folder
from ..live import LiveModel
from ..scoring import Scoring, evaluation_targets, threads_of

EXPORT_BATCH_SIZE = 4096


@dataclass
class Subject:
    core: _core.Model | _core.Predictor
    schema: Schema
    live: LiveModel | None = None

    @classmethod
    def of(cls, given: object, name: str = "model", threads: int = 0) -> Self:
        """Of a `Model`, a `Predictor` or a folder. `threads` are for what is opened here."""
        behind: Any = inner(given) if isinstance(given, Face) else None
        if isinstance(given, str | os.PathLike):
            if manifest(folder := model_folder(given))["kind"] == "export":
                behind = _core.Predictor(folder, threads)
            else:
                behind = LiveModel.loaded(folder, None, None, CPU, threads or None)
        if isinstance(behind, LiveModel):
            found = cls(behind.core, behind.schema, behind)
        elif isinstance(behind, _core.Predictor):
            found = cls(behind, Schema(json.loads(behind.definition())["schema"]))
        else:
            wanted = "a Model, a Predictor or a folder"
            raise TypeError(f"{name} must be {wanted}, not {repr(given)[:60]}")
        if inner(found.schema).of_events:
            raise ValueError(f"the {name} recommends items, and gives no score for a row")
        return found

    @property
    def job(self) -> Group | None:
        return self.live.group if self.live else None

    @property
    def spill_path(self) -> PathLike | None:
        return self.live.link.path if self.live else None

    def dataset(self, data: object) -> Dataset:
        if self.live:
            return self.live.dataset(data)
        if isinstance(data, Dataset):
            return data
        return for_one_call(Dataset(as_data(data, self.schema), batch_size=EXPORT_BATCH_SIZE))

    def data(self, dataset: Dataset) -> Data:
        """With the columns that the model carries."""
        inner(dataset).refresh()
        return inner(dataset).for_model(Carried.of(self.core), self.schema)

    def predicting(self, data: object, verbose: bool) -> Scoring:
        parts = self.core, self.schema, self.dataset(data), self.job
        return Scoring(*parts, labelled=False, verbose=verbose)

    def scorer(self) -> _core.Scorer | _core.ExportScorer:
        if isinstance(self.core, _core.Predictor):
            return _core.ExportScorer(self.core)
        return _core.Scorer(self.core)

    def batches(
        self,
        data: Data,
        schema: Schema,
        title: str,
        verbose: bool,
        group: str | None = None,
        text: TextColumn | None = None,
    ) -> Generator[_core.Batch, None, None]:
        """All labelled rows, read by `schema`. Each of a job's processes gets them all."""
        if self.job and not data.group:
            raise ValueError(
                "in a job, this needs data that all processes share: give no world_size"
            )
        if self.job:
            data.check_shared(self.schema)
        targets = evaluation_targets(self.schema, data)
        reading, rows = data.open(schema, targets, threads_of(self.core), group, text), 0
        order = _core.ReadOrder(data.batch_size, **data.given_share)
        with (
            running(reading.reader(order)) as reader,
            Progress(title, reading.rows, verbose) as bar,
        ):
            while not reader.finished:
                if (batch := reader.next(POLL_SECONDS)) and batch.rows:
                    yield batch
                    rows += batch.rows
                bar.update(rows)
        data.after_pass(None)
        if rows == 0:
            raise ValueError("the evaluation data has no rows")
