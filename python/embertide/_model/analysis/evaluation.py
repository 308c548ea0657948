"""An evaluation, perhaps by segment or against a baseline, in one pass over the data."""

import contextlib
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

import numpy as np

from ... import _core
from ..._base.arguments import scratch_parent
from ..._base.face import inner
from ..._base.options import Path, Switch, Text, Whole, check_fields
from ..._base.output import writing
from ..._base.results import Evaluation
from ..._base.scratch import scratch
from ..._data.reading.data import Data
from ..._data.schema.schema import Schema
from ..column_shares import ColumnShares
from ..scoring import Scoring, note_undefined, take_known, threads_of
from ..unknown_ids import UnknownIds
from . import segments
from .baseline import Baseline
from .segments import Segments
from .spool import Spool
from .subject import Subject
from .yardstick import Rows, Yardstick

MAX_SEGMENTS = 10_000

By: TypeAlias = Annotated[
    str | None, Text("also measure the rows of each value of this column", "COL")
]
MaxSegments: TypeAlias = Annotated[
    int, Whole("values of --by to measure apart; the rarer ones go together")
]
Other: TypeAlias = Annotated[object, Path("a model or an export to compare with", "OTHER_MODEL")]
WithColumns: TypeAlias = Annotated[
    bool, Switch("give each column's missing values and unknown ids, also with --json")
]


@dataclass
class Questions:
    group: Annotated[str | None, Text()] = None
    by: By = None
    max_segments: MaxSegments = MAX_SEGMENTS
    baseline: Other = None
    columns: WithColumns = False
    verbose: bool = False

    def __post_init__(self) -> None:
        check_fields(self)


def evaluate(model: object, data: object, asked: Questions) -> dict[str, Any]:
    subject = Subject.of(model)
    dataset = subject.dataset(data)
    if asked.by is None and asked.baseline is None:
        options: dict[str, Any] = {"group": asked.group, "columns": asked.columns}
        parts = subject.core, subject.schema, dataset, subject.job
        return Evaluation(
            Scoring(*parts, labelled=True, verbose=asked.verbose, **options).evaluate()
        )
    parent = scratch_parent(subject.spill_path)
    with scratch("embertide-evaluate-", parent) as folder, writing(folder):
        return Evaluation(_RowByRow(subject, subject.data(dataset), asked, folder).run())


class _RowByRow:
    """Keeps each row's label and outputs on disk, and measures them from there."""

    def __init__(self, subject: Subject, data: Data, asked: Questions, folder: str) -> None:
        self._subject, self._data, self._asked = subject, data, asked
        self._scorer, self._all = subject.scorer(), Spool(folder, "rows")
        self._shares = ColumnShares(subject.core, subject.job) if asked.columns else None
        self._segments = Segments(asked.by, asked.max_segments, folder) if asked.by else None
        self._baseline = None
        if asked.baseline is not None:
            other = Subject.of(asked.baseline, "baseline", threads_of(subject.core))
            if other.job and not subject.job:
                raise ValueError("a baseline that is sharded over a job needs a model that is too")
            self._baseline = Baseline(other, subject.schema)
            self._data = self._baseline.lend_to(data)
        labels = subject.schema.labels
        self._kinds = {name: self._scorer.metrics(i) for i, name in enumerate(labels)}

    def run(self) -> dict[str, Any]:
        subject = self._subject
        self._score()
        known = take_known(self._scorer, subject.job)
        UnknownIds(subject.core.definition).check(known)
        if self._baseline:
            self._baseline.check_ids()
        yardstick = Yardstick(self._kinds, self._baseline.labels if self._baseline else ())
        result: dict[str, Any] = yardstick.measure(self._all) | self._data.skipped_counts()
        result |= self._data.unmatched()
        note_undefined(result.get("labels", {subject.schema.labels[0]: result}), subject.schema)
        if self._segments:
            result["segments"] = self._segments.measure(yardstick)
        if self._shares:
            result["columns"] = self._shares.result(self._scorer.census(), known)
        return result

    def _score(self) -> None:
        """A batch has the model's features, the baseline's, the marks, the segment, the group."""
        schema, asked = self._subject.schema, self._asked
        if self._baseline:
            schema = self._baseline.added_to(inner(schema).settings)
        first_marked = sum(each["width"] for each in inner(schema).dense)
        if self._shares:
            schema = self._shares.marked(inner(schema).settings)
        sparse, text = inner(schema).sparse, self._segments.text if self._segments else None
        if text:
            schema = Schema(inner(schema).settings | {"sparse": [*sparse, text.feature]})
        batches = self._subject.batches(
            self._data, schema, "evaluating", asked.verbose, asked.group, text
        )
        layout, census = self._layout(), self._scorer.census()
        with contextlib.closing(batches):
            for batch in batches:
                self._all.add_rows(rows := self._rows(batch, layout, len(inner(schema).sparse)))
                census.add(batch, first_marked)
                if self._segments:
                    self._segments.add(rows, batch, len(sparse))

    def _layout(self) -> np.dtype[np.void]:
        outputs = (sum(kind.width for kind in self._kinds.values()),)
        fields: list[Any] = [("truth", np.float32, (len(self._kinds),)), ("weight", np.float32)]
        fields += [("outputs", np.float32, outputs)]
        fields += [("baseline", np.float32, outputs)] * bool(self._baseline)
        fields += [("group", np.uint64), ("grouped", np.bool_)] * bool(self._asked.group)
        return np.dtype(fields + segments.FIELDS * bool(self._segments))

    def _rows(self, batch: _core.Batch, layout: np.dtype[np.void], group: int) -> Rows:
        rows = np.zeros(batch.rows, layout)
        rows["truth"], rows["outputs"] = batch.labels(), self._scorer.forward(batch)
        rows["weight"] = weights if len(weights := batch.weights()) else 1
        if self._baseline:
            rows["baseline"] = self._baseline.outputs(batch)
        if self._asked.group:
            offsets = batch.offsets(group)
            rows["grouped"] = filled = np.diff(offsets) > 0
            rows["group"][filled] = batch.keys(group)[offsets[:-1][filled]]
        return rows
