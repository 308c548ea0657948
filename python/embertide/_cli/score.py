"""`embertide evaluate` and `embertide predict`."""

import argparse
import os

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from .._data.dataset import Dataset
from .._data.schema import Schema
from .._model import Model, load, model_folder, read_saved_model, trained_batch_size
from .._output import check_not_input, replacing
from .data import add_reading_flags, reading_options
from .memory import add_memory_flags, process_budget, reserve_for_network, use_system_allocator
from .parsing import Commands, add_command, add_threads
from .recipe import add_group_flag
from .report import report

WRITERS = {".parquet": pyarrow.parquet.ParquetWriter, ".csv": pyarrow.csv.CSVWriter}


def register(commands: Commands) -> None:
    evaluation = add_command(commands, "evaluate", "Measure AUC, log loss and more.", evaluate)
    prediction = add_command(commands, "predict", "Score each row, in input order.", predict)
    for parser in (evaluation, prediction):
        parser.add_argument("model", metavar="MODEL", help="a folder that train wrote")
        parser.add_argument("data", nargs="+", metavar="DATA", help="files, folders, globs or URIs")
        add_threads(parser)
        add_reading_flags(parser, skipping=parser is evaluation)
        add_memory_flags(parser)
    add_group_flag(evaluation)
    prediction.add_argument("--out", required=True, metavar="FILE", help="a .parquet or .csv file")


def _open(options: argparse.Namespace, metrics: bool) -> tuple[Model, Dataset]:
    use_system_allocator(options.memory)
    folder = model_folder(options.model)
    saved = read_saved_model(folder)
    data = Dataset(
        options.data, batch_size=trained_batch_size(saved["progress"]), **reading_options(options)
    )
    schema = Schema(saved["definition"]["schema"])
    budget = process_budget(options.memory, schema, data, shuffled=False, metrics=metrics)
    model = load(folder, budget, options.spill_dir, threads=options.threads)
    reserve_for_network(model, budget, data.batch_size)
    return model, data


def evaluate(options: argparse.Namespace) -> None:
    model, data = _open(options, metrics=True)
    report(model.evaluate(data, group=options.group, verbose=True), options.json)


def predict(options: argparse.Namespace) -> None:
    out = options.out
    writer_type = WRITERS.get(os.path.splitext(out)[1].lower())
    if writer_type is None:
        raise ValueError(f"--out must end in .parquet or .csv, not {out!r}")
    model, data = _open(options, metrics=False)
    check_not_input(out, data._source.files)
    scoring = model._scoring(data, labelled=False, verbose=True)
    labels = model.schema.outputs
    names = ["score"] if len(labels) == 1 else [f"score_{label}" for label in labels]
    schema, rows = pa.schema((name, pa.float32()) for name in names), 0
    with replacing(out) as draft, writer_type(draft, schema) as writer:
        for scores in scoring.predict():
            writer.write_table(pa.table(list(scores.T), schema=schema))
            rows += len(scores)
    report({"rows": rows, "out": out}, options.json)
