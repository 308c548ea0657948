"""Scores data by a saved model or an export, within a cap on the process's memory."""

import os
from collections.abc import Iterator
from itertools import chain
from typing import Annotated, Any, Unpack

import pyarrow as pa

from .._base.face import inner
from .._base.keywords import ScoreOptions
from .._base.options import Option, Whole, checked
from .._base.results import Result
from .._data.formats.files import check_not_input
from .._data.formats.options import SkipBadRows, Sources
from .._data.joins import joins_of
from .._data.reading.kept_columns import KeptColumns
from .._data.schema.schema import Schema
from .._data.schema.selection import Columns
from .._model.analysis import evaluation
from .._model.analysis.evaluation import (
    MAX_SEGMENTS,
    By,
    MaxSegments,
    Other,
    Questions,
    WithColumns,
)
from .._model.analysis.subject import Subject
from .._model.checkpoints import manifest, model_folder
from .._model.fit.recipe import GroupColumn
from .._model.retrieval.face import MOST_K, History
from .._model.scoring import score_columns
from .opening import OPTIONS, Opening, Saved
from .scores_file import Out, is_csv, write_scores


@checked(OPTIONS)
def evaluate(
    model: Saved,
    data: Sources,
    *,
    group: GroupColumn = None,
    by: By = None,
    max_segments: MaxSegments = MAX_SEGMENTS,
    baseline: Other = None,
    columns: WithColumns = False,
    history: History = None,
    k: Annotated[
        int | None, Whole("how many of the top items to judge (default: 10)", "K", most=MOST_K)
    ] = None,
    skip_bad_rows: SkipBadRows = False,
    verbose: bool = False,
    **options: Unpack[ScoreOptions],
) -> dict[str, Any]:
    """`Model.evaluate`, of a saved model, a checkpoint or an export.

    `memory` caps the whole process.
    """
    asked = Questions(group, by, max_segments, baseline, columns, verbose)
    saved = manifest(folder := model_folder(model))
    if "definition" in saved and inner(Schema(saved["definition"]["schema"])).of_events:
        from .recommend import opened

        return opened(folder, options, skip_bad_rows).evaluate(data, history, k, asked)
    if history is not None or k is not None:
        raise ValueError("--history and --k are for a two_tower or sasrec model")
    opening = Opening(folder, data, options, skip_bad_rows=skip_bad_rows)
    if isinstance(baseline, str | os.PathLike):
        asked.baseline = opening.beside(baseline)
    scorer = opening.model(metrics=True, row_by_row=by is not None or baseline is not None)
    return evaluation.evaluate(scorer, opening.data, asked)


@checked(OPTIONS)
def predict(
    model: Saved,
    data: Sources,
    out: Out,
    *,
    keep: Annotated[Columns, Option("columns to copy to the output", "COLS", many=True)] = None,
    verbose: bool = False,
    **options: Unpack[ScoreOptions],
) -> dict[str, Any]:
    """Streams each row's score to a file, after the columns in `keep`. Returns `rows` and `out`.

    `model` is a saved model, a checkpoint or an export. `memory` caps the whole process.
    """
    is_csv(out := os.fspath(out))
    opening = Opening(model, data, options)
    scorer, dataset = opening.model(metrics=False), opening.data
    source = inner(dataset).source
    check_not_input(out, chain(source.files, *(join.table.files for join in joins_of(source))))
    scoring = Subject.of(scorer).predicting(dataset, verbose)
    names = score_columns(scorer.schema)
    kept = KeptColumns(scoring.data, scorer.schema, keep) if keep else None
    for name in set(kept.schema.names if kept else ()) & set(names):
        raise ValueError(f"--keep cannot take column {name!r}, since the scores have that name")
    schema = pa.schema([*(kept.schema if kept else ()), *((name, pa.float32()) for name in names)])

    def parts() -> Iterator[pa.Table]:
        for scores in scoring.predict():
            columns = kept.take(len(scores)).columns if kept else []
            yield pa.table([*columns, *scores.T], schema=schema)

    return Result(rows=write_scores(out, schema, parts()), out=out)
