"""`embertide evaluate` and `embertide predict`."""

import argparse
from collections.abc import Iterator

import pyarrow as pa

from .._base.face import inner
from .._base.messages import note
from .._data.formats.files import check_not_input
from .._data.reading.dataset import Dataset
from .._data.reading.kept_columns import KeptColumns
from .._data.schema.schema import Schema
from .._model.checkpoints import manifest, model_folder
from .._model.live import trained_batch_size
from .._model.model import Model, load, read_saved_model
from .._serve.predictor import BATCH_SIZE, Predictor
from .data import add_reading_flags, reading_options
from .device import add_device_flags, device_options
from .memory import add_memory_flags, process_budget, reserve_for_network, use_system_allocator
from .parsing import Commands, add_command, add_threads
from .recipe import add_group_flag
from .report import report
from .scores_file import is_csv, write_scores


def register(commands: Commands) -> None:
    evaluation = add_command(commands, "evaluate", "Measure AUC, log loss and more.", evaluate)
    prediction = add_command(commands, "predict", "Score each row, in input order.", predict)
    for parser in (evaluation, prediction):
        parser.add_argument("model", metavar="MODEL", help="a folder that train or export wrote")
        parser.add_argument("data", nargs="+", metavar="DATA", help="files, folders, globs or URIs")
        add_threads(parser)
        add_reading_flags(parser, skipping=parser is evaluation)
        add_memory_flags(parser)
        add_device_flags(parser)
    add_group_flag(evaluation)
    prediction.add_argument("--out", required=True, metavar="FILE", help="a .parquet or .csv file")
    prediction.add_argument("--keep", action="append", metavar="COLS", help="copy to the output")


def _open(options: argparse.Namespace, metrics: bool) -> tuple[Model | Predictor, Dataset]:
    use_system_allocator(options.memory)
    folder = model_folder(options.model)
    device = device_options(options)
    if manifest(folder)["kind"] == "export":
        if device["device"] != "cpu":
            raise ValueError("an export is scored on the CPU; give --device the model itself")
        data = Dataset(options.data, batch_size=BATCH_SIZE, **reading_options(options))
        if options.memory or options.spill_dir:
            note(
                "an export's rows stay in the system's file cache, outside --memory and --spill-dir"
            )
        inner(data).frugal = options.memory is not None
        return Predictor(folder, threads=options.threads), data
    saved = read_saved_model(folder)
    data = Dataset(
        options.data, batch_size=trained_batch_size(saved["progress"]), **reading_options(options)
    )
    schema = Schema(saved["definition"]["schema"])
    budget = process_budget(options.memory, schema, data, shuffled=False, metrics=metrics)
    model = load(folder, budget, options.spill_dir, threads=options.threads, **device)
    reserve_for_network(model, budget, data.batch_size)
    return model, data


def evaluate(options: argparse.Namespace) -> None:
    model, data = _open(options, metrics=True)
    report(model.evaluate(data, group=options.group, verbose=True), options.json)


def predict(options: argparse.Namespace) -> None:
    out = options.out
    is_csv(out)
    model, data = _open(options, metrics=False)
    check_not_input(out, inner(data).source.files)
    start = inner(model).scoring if isinstance(model, Model) else model._scoring
    scoring = start(data, labelled=False, verbose=True)
    labels = model.schema.outputs
    names = ["score"] if len(labels) == 1 else [f"score_{label}" for label in labels]
    kept = KeptColumns(data, model.schema, options.keep) if options.keep else None
    for name in set(kept.schema.names if kept else ()) & set(names):
        raise ValueError(f"--keep cannot take column {name!r}, since the scores have that name")
    schema = pa.schema([*(kept.schema if kept else ()), *((name, pa.float32()) for name in names)])

    def parts() -> Iterator[pa.Table]:
        for scores in scoring.predict():
            columns = kept.take(len(scores)).columns if kept else []
            yield pa.table([*columns, *scores.T], schema=schema)

    report({"rows": write_scores(out, schema, parts()), "out": out}, options.json)
