"""`embertide evaluate` and `embertide predict`."""

import argparse
import os

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from .._data.paths import expand
from .._model import load
from .._output import replacing
from .parsing import Commands, add_command, add_threads
from .report import report

WRITERS = {".parquet": pyarrow.parquet.ParquetWriter, ".csv": pyarrow.csv.CSVWriter}


def register(commands: Commands) -> None:
    evaluation = add_command(commands, "evaluate", "Measure AUC and log loss.", evaluate)
    prediction = add_command(commands, "predict", "Score each row, in input order.", predict)
    for parser in (evaluation, prediction):
        parser.add_argument("model", metavar="MODEL", help="a folder that train wrote")
        parser.add_argument("data", nargs="+", metavar="DATA", help="files, folders or globs")
        add_threads(parser)
    prediction.add_argument("--out", required=True, metavar="FILE", help="a .parquet or .csv file")


def evaluate(options: argparse.Namespace) -> None:
    model = load(options.model, threads=options.threads)
    report(model.evaluate(options.data, verbose=True), options.json)


def predict(options: argparse.Namespace) -> None:
    out = options.out
    writer_type = WRITERS.get(os.path.splitext(out)[1].lower())
    if writer_type is None:
        raise ValueError(f"--out must end in .parquet or .csv, not {out!r}")
    if os.path.exists(out) and any(os.path.samefile(out, file) for file in expand(options.data)):
        raise ValueError(f"--out would overwrite the input file {out}")
    model = load(options.model, threads=options.threads)
    scoring = model._scoring(options.data, labelled=False, verbose=True)
    schema, rows = pa.schema([("score", pa.float32())]), 0
    with replacing(out) as draft, writer_type(draft, schema) as writer:
        for scores in scoring.predict():
            writer.write_table(pa.table([scores], schema=schema))
            rows += len(scores)
    report({"rows": rows, "out": out}, options.json)
