"""A training job as flags describe it, for `train` and `profile`."""

import argparse
from collections.abc import Sequence

from .._base.face import inner
from .._base.progress import say
from .._data.formats.file_list import is_file_list
from .._data.reading.dataset import DEFAULT_BATCH_SIZE, MAX_ROWS, MAX_STREAMS, Dataset
from .._dist.parallel import MOST_PROCESSES
from .._model.fit.training import Plan
from .._model.model import Model
from ..features import Label
from .config import apply_config
from .data import add_column_flags, add_reading_flags, column_options, reading_options
from .device import add_device_flags
from .memory import add_memory_flags, process_budget, reserve_for_network, use_system_allocator
from .model import add_model_flags
from .parsing import Parser, add_threads, count, number
from .processes import start_or_join
from .recipe import add_recipe_flags, held_out
from .start import Start

DEFAULTS = {
    "batch_size": DEFAULT_BATCH_SIZE,
    "epochs": 1,
    "seed": 0,
    "negative_rate": 1.0,
    "log_every": 100,
}


def job_flags() -> Parser:
    """All that a job.toml may set."""
    parser = Parser()
    add_job_flags(parser)
    return parser


def add_job_flags(parser: Parser) -> None:
    """Each defaults to None, which a job.toml may fill in."""
    parser.add_argument("data", nargs="*", metavar="DATA", help="files, folders, globs or URIs")
    parser.add_argument("--out", metavar="DIR", help="where to save the model")
    add_threads(parser)
    parser.add_argument(
        "--processes", type=count(1, MOST_PROCESSES), metavar="N", help="shard the tables, by MPI"
    )
    add_column_flags(parser)
    add_reading_flags(parser)
    add_model_flags(parser)
    _add_training_flags(parser)
    add_recipe_flags(parser)
    _add_checkpoint_flags(parser)
    add_memory_flags(parser)
    add_device_flags(parser)


def _add_training_flags(parser: Parser) -> None:
    add = parser.add_argument_group("training").add_argument
    add(
        "--batch-size",
        type=count(1, MAX_ROWS),
        metavar="N",
        help=f"default: {DEFAULT_BATCH_SIZE}",
    )
    add("--epochs", type=count(), metavar="N", help="default: 1")
    add("--max-steps", type=count(), metavar="N", help="stop after this many steps")
    add("--seed", type=count(0, 2**64 - 1), metavar="N", help="default: 0")
    add("--shuffle", action=argparse.BooleanOptionalAction, help="or train in the files' order")
    add("--shuffle-window", type=count(1, MAX_ROWS), metavar="ROWS", help="rows shuffled together")
    add("--streams", type=count(1, MAX_STREAMS), metavar="N", help="files read side by side")
    add("--drop-remainder", action="store_true", default=None, help="leave out a last, short batch")
    add(
        "--negative-rate", type=number(1e-9), metavar="P", help="the share of negative rows to keep"
    )
    add("--cache", action="store_true", default=None, help="keep decoded data in memory")


def _add_checkpoint_flags(parser: Parser) -> None:
    add = parser.add_argument_group("checkpoints", "SIGTERM and Ctrl-C write one too.").add_argument
    add("--checkpoint-every", type=count(), metavar="STEPS", help="save under DIR/checkpoints")
    add(
        "--resume",
        action="store_true",
        default=None,
        help="go on from the last checkpoint, if there is one",
    )
    add("--init-from", metavar="MODEL", help="train on from a saved model, with its settings")


def begin(options: argparse.Namespace, command: str, needed: Sequence[str] = ()) -> None:
    """Fills the options in, and starts or joins the job's processes."""
    apply_config(options, job_flags())
    for name, value in DEFAULTS.items():
        if getattr(options, name) is None:
            setattr(options, name, value)
    labels = options.label or any(isinstance(each, Label) for each in options.features)
    # A data set with a file list names its own label.
    labels = labels or any(map(is_file_list, options.data or ()))
    given = {"DATA": options.data, "--label": labels}
    given |= {f"--{name}": getattr(options, name) for name in needed}
    if absent := [name for name, value in given.items() if not value]:
        raise ValueError(f"{command} needs {' and '.join(absent)} (see embertide {command} --help)")
    start_or_join(options.processes, options.arguments)
    use_system_allocator(options.memory)


def open_job(
    options: argparse.Namespace, plan: Plan, spill_dir: str
) -> tuple[Model, Dataset, Dataset | None]:
    """The model, its data, and the data to evaluate on."""
    data = Dataset(
        options.data,
        batch_size=options.batch_size,
        negative_rate=options.negative_rate,
        shuffle=options.shuffle is not False,
        shuffle_window=options.shuffle_window,
        streams=options.streams or 1,
        seed=options.seed,
        drop_remainder=options.drop_remainder,
        cache=bool(options.cache),
        **column_options(options),
        **reading_options(options),
    )
    data, holdout = held_out(options, data)
    if options.eval:
        holdout = Dataset(options.eval, batch_size=options.batch_size, **reading_options(options))
    start = Start(options, data, plan)
    budget = process_budget(
        options.memory, start.schema, data, shuffled=True, metrics=bool(holdout)
    )
    if holdout:
        inner(holdout).frugal = inner(data).frugal
    model = start.open(budget, spill_dir)
    reserve_for_network(model, budget, options.batch_size)
    say(str(model.schema))
    return model, data, holdout
