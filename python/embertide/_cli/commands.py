"""Each command calls the function of its name, and prints the result."""

from collections.abc import Callable
from typing import Any

from .._base.options import declared
from .._base.progress import say
from .._data.formats.options import TextOptions
from .._dist.group import rank
from .._model.export import export
from .._model.scoring import METRICS
from .._tools.check import check
from .._tools.convert import convert
from .._tools.generate import generate
from .._tools.inspect import inspect
from .._tools.profile.loop import profile
from .._tools.profile.wording import as_text
from .._tools.score import evaluate, predict
from .._tools.training.options import COLUMN_OPTIONS, job_values
from .._tools.training.run import train
from .describe import print_description
from .parsing import Call, Command
from .processes import start_or_join
from .report import report

PROFILE_FOLDER = "embertide-profile"


def _reporting(function: Callable[..., dict[str, Any]], **fixed: Any) -> Callable[[Call], None]:
    return lambda call: report(function(**call.values, **fixed), call.json)


def _job(call: Call, name: str, *needed: str) -> dict[str, Any]:
    """Each of a job's processes runs the whole command line."""
    values = job_values(name, call.values, needed)
    start_or_join(values.pop("processes", None), call.words)
    return values


def _train(call: Call) -> None:
    result = train(**_job(call, "train", "out"))
    shown = ["rows", "keys", "samples_per_second", "hit_rate"]
    shown += ["fetched_ahead_rate"] * (result["hit_rate"] < 1)
    shown += ["disk_wait_seconds", "skipped_rows", "damaged_files", "best_step", *METRICS, "labels"]
    if rank() == 0:
        report(result, call.json, shown)


def _profile(call: Call) -> None:
    values = _job(call, "profile")
    result = profile(values.pop("report", PROFILE_FOLDER), **values).result
    if rank() > 0:
        return
    if call.json:
        report(result, as_json=True)
    else:
        print(as_text(result))
    say(f"wrote {result['report']}, and {result['trace']} for ui.perfetto.dev")


def _export(call: Call) -> None:
    if call.values["out"].lower().endswith(".onnx"):
        call.values.setdefault("format", "onnx")
    result = export(**call.values)
    shown = ["kind", "path", "coding", "since_steps", "steps", "keys", "removed_keys", "bytes"]
    report(result, call.json, [*shown, "inputs", "outputs"])


def _inspect(call: Call) -> None:
    paths = call.values["source"]
    result = inspect(**call.values | {"source": paths[0] if len(paths) == 1 else paths})
    if call.json:
        report(result, as_json=True)
    else:
        print_description(result)


def _generate(call: Call) -> None:
    sizes, fields = call.values.get("ids"), call.values.get("fields")
    if isinstance(sizes, list) and fields not in (None, len(sizes)):
        raise ValueError(f"--ids lists {len(sizes)} sizes, but --fields is {fields}")
    report(generate(**call.values, verbose=True), call.json)


COMMANDS = {
    "train": Command("Train a model and save it.", declared(train), _train),
    "profile": Command("Show where a training job's time goes.", declared(profile), _profile),
    "evaluate": Command(
        "Measure AUC, log loss and more.", declared(evaluate), _reporting(evaluate, verbose=True)
    ),
    "predict": Command(
        "Score each row, in input order.", declared(predict), _reporting(predict, verbose=True)
    ),
    "export": Command("Write a model for serving.", declared(export), _export),
    "inspect": Command(
        "Describe a model, a store or data.", COLUMN_OPTIONS | declared(inspect), _inspect
    ),
    "check": Command("Test this installation.", declared(check), _reporting(check)),
    "convert": Command(
        "Write data as Parquet.", declared(convert, TextOptions), _reporting(convert, verbose=True)
    ),
    "generate": Command(
        "Write synthetic click logs with a known signal, as Parquet.", declared(generate), _generate
    ),
}
