"""Scores data by a saved model or an export, within a cap on the process's memory."""

import functools
import os
from collections.abc import Iterator
from typing import Annotated, Any, TypeAlias

import pyarrow as pa

from .._base.arguments import PathLike
from .._base.face import inner
from .._base.messages import note
from .._base.options import Option, Path, Values, arguments, checked, declared
from .._data.formats.files import check_not_input
from .._data.formats.options import SkipBadRows, Sources, TextOptions
from .._data.reading.dataset import Dataset, for_one_call
from .._data.reading.kept_columns import KeptColumns
from .._data.schema.schema import Schema
from .._data.schema.selection import Columns
from .._model.checkpoints import manifest, model_folder
from .._model.fit.recipe import GroupColumn
from .._model.live import trained_batch_size
from .._model.model import Model, load, read_saved_model
from .._model.scoring import Scoring
from .._serve.predictor import BATCH_SIZE, Predictor
from .._tables.device import Device
from .resources import Resources
from .scores_file import is_csv, write_scores

Saved: TypeAlias = Annotated[
    PathLike, Path("a folder that train or export wrote", "MODEL", positional=True)
]
_OPTIONS = declared(TextOptions, Resources, Device)


def _open(
    model: PathLike, source: object, values: Values, *, metrics: bool, skip_bad_rows: bool = False
) -> tuple[Model | Predictor, Dataset]:
    folder, resources = model_folder(model), Resources.of(values)
    read = functools.partial(
        Dataset, source, skip_bad_rows=skip_bad_rows, **arguments(TextOptions, values)
    )
    if manifest(folder)["kind"] == "export":
        if resources.device.kind != "cpu":
            raise ValueError("an export is scored on the CPU; give --device the model itself")
        data = for_one_call(read(batch_size=BATCH_SIZE))
        if resources.memory or resources.spill_dir:
            note(
                "an export's rows stay in the system's file cache, outside --memory and --spill-dir"
            )
        inner(data).frugal = resources.memory is not None
        return Predictor(folder, threads=resources.threads), data
    saved = read_saved_model(folder)
    data = for_one_call(read(batch_size=trained_batch_size(saved["progress"])))
    schema, make = Schema(saved["definition"]["schema"]), functools.partial(load, folder)
    return resources.open(make, schema, data, shuffled=False, metrics=metrics), data


@checked(_OPTIONS)
def evaluate(
    model: Saved,
    data: Sources,
    *,
    group: GroupColumn = None,
    skip_bad_rows: SkipBadRows = False,
    verbose: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """`Model.evaluate`, of a saved model, a checkpoint or an export. `options` are `predict`'s."""
    scorer, dataset = _open(model, data, options, metrics=True, skip_bad_rows=skip_bad_rows)
    return scorer.evaluate(dataset, group=group, verbose=verbose)


@checked(_OPTIONS)
def predict(
    model: Saved,
    data: Sources,
    out: Annotated[PathLike, Path("a .parquet or .csv file", "FILE")],
    *,
    keep: Annotated[Columns, Option("copy to the output", "COLS", many=True)] = None,
    verbose: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Streams each row's score to a file, after the columns in `keep`. Returns `rows` and `out`.

    `model` is a saved model, a checkpoint or an export. `options` are the other flags of `embertide
    predict`, such as `separator`, `device`, and `memory`, which caps the whole process.
    """
    is_csv(out := os.fspath(out))
    scorer, dataset = _open(model, data, options, metrics=False)
    check_not_input(out, inner(dataset).source.files)
    if isinstance(scorer, Model):
        scoring = inner(scorer).scoring(dataset, labelled=False, verbose=verbose)
    else:
        scoring = Scoring(
            inner(scorer), scorer.schema, dataset, None, labelled=False, verbose=verbose
        )
    labels = scorer.schema.outputs
    names = ["score"] if len(labels) == 1 else [f"score_{label}" for label in labels]
    kept = KeptColumns(dataset, scorer.schema, keep) if keep else None
    for name in set(kept.schema.names if kept else ()) & set(names):
        raise ValueError(f"--keep cannot take column {name!r}, since the scores have that name")
    schema = pa.schema([*(kept.schema if kept else ()), *((name, pa.float32()) for name in names)])

    def parts() -> Iterator[pa.Table]:
        for scores in scoring.predict():
            columns = kept.take(len(scores)).columns if kept else []
            yield pa.table([*columns, *scores.T], schema=schema)

    return {"rows": write_scores(out, schema, parts()), "out": out}
