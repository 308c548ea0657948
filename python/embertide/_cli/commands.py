"""Each command calls the function of its name, and prints the result. It imports only its own."""

import functools
from collections.abc import Callable
from typing import Any

import embertide as et

from .._base.options import Option, declared
from .._base.progress import say
from .._base.results import METRICS, evaluation_grids, importance_grid, importance_title
from .describe import print_description
from .parsing import Call, Command
from .report import print_grid, report

PROFILE_FOLDER = "embertide-profile"
MOST_SEGMENTS = 50  # without --json


def _reporting(name: str, **fixed: Any) -> Callable[[Call], None]:
    return lambda call: report(getattr(et, name)(**call.values, **fixed), call.json)


def _job(call: Call, name: str, *needed: str) -> dict[str, Any]:
    """Each of a job's processes runs the whole command line."""
    from .._tools.training.options import job_values
    from .processes import start_or_join

    values = job_values(name, call.values, needed)
    start_or_join(values.pop("processes", None), call.words)
    return values


def _train(call: Call) -> None:
    result = et.train(**_job(call, "train", "out"))
    shown = ["rows", "keys", "samples_per_second", "hit_rate"]
    shown += ["fetched_ahead_rate"] * (result.get("hit_rate", 1) < 1)
    shown += ["disk_wait_seconds", "skipped_rows", "damaged_files", "unmatched", "best_step"]
    shown += [*METRICS, "labels"]
    shown += ["coverage", "popularity"]
    if et.rank() == 0:
        report(result, call.json, shown)


def _profile(call: Call) -> None:
    from .._tools.profile.wording import as_text

    values = _job(call, "profile")
    result = et.profile(values.pop("report", PROFILE_FOLDER), **values).result
    if et.rank() > 0:
        return
    if call.json:
        report(result, as_json=True)
    else:
        print(as_text(result))
    say(f"wrote {result['report']}, and {result['trace']} for ui.perfetto.dev")


def _evaluate(call: Call) -> None:
    """A person is shown the columns unasked, and a program only what it asks for."""
    call.values.setdefault("columns", not call.json)
    result = et.evaluate(**call.values, verbose=True)
    tabled = ("baseline", "difference", "segments", "columns")
    report(result, call.json, [name for name in result if name not in tabled])
    for grid in () if call.json else evaluation_grids(result):
        print_grid(grid.first(MOST_SEGMENTS) if grid.title == "Segments" else grid)


def _explain(call: Call) -> None:
    result = et.explain(**call.values, verbose=True)
    if call.json:
        report(result, as_json=True)
    else:
        print_grid(importance_grid(result)._replace(title=importance_title(result)))
    if "report" in result:
        say(f"wrote {result['report']}")


def _export(call: Call) -> None:
    if call.values["out"].lower().endswith(".onnx"):
        call.values.setdefault("format", "onnx")
    result = et.export(**call.values)
    shown = ["kind", "path", "coding", "since_steps", "steps", "keys", "removed_keys", "bytes"]
    report(result, call.json, [*shown, "inputs", "outputs"])


def _inspect(call: Call) -> None:
    paths = call.values["source"]
    result = et.inspect(**call.values | {"source": paths[0] if len(paths) == 1 else paths})
    if call.json:
        report(result, as_json=True)
    else:
        print_description(result)


def _generate(call: Call) -> None:
    sizes, fields = call.values.get("ids"), call.values.get("fields")
    if isinstance(sizes, list) and fields not in (None, len(sizes)):
        raise ValueError(f"--ids lists {len(sizes)} sizes, but --fields is {fields}")
    report(et.generate(**call.values, verbose=True), call.json)


def _options_of(command: str) -> dict[str, Option]:
    own = declared(getattr(et, command))
    if command == "inspect":
        from .._tools.training.options import COLUMN_OPTIONS

        return COLUMN_OPTIONS | own
    if command == "convert":
        from .._data.formats.options import TextOptions

        return own | declared(TextOptions)
    return own


COMMANDS = {
    name: Command(summary, functools.partial(_options_of, name), run)
    for name, summary, run in [
        ("train", "Train a model and save it.", _train),
        ("profile", "Show where a training job's time goes.", _profile),
        ("evaluate", "Measure AUC, log loss and more.", _evaluate),
        ("explain", "Show which columns a model relies on.", _explain),
        ("predict", "Score each row, in input order.", _reporting("predict", verbose=True)),
        ("recommend", "List each user's top items.", _reporting("recommend", verbose=True)),
        ("similar", "List each item's nearest ones.", _reporting("similar", verbose=True)),
        ("export", "Write a model for serving.", _export),
        ("serve", "Answer requests over HTTP and gRPC.", _reporting("serve")),
        ("inspect", "Describe a model, a store or data.", _inspect),
        ("check", "Test this installation.", _reporting("check")),
        ("convert", "Write data as Parquet.", _reporting("convert", verbose=True)),
        ("generate", "Write synthetic click logs with a known signal, as Parquet.", _generate),
    ]
}
