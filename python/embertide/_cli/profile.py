"""`embertide profile`."""

import argparse
import dataclasses
import os
from typing import Any

from .._base.arguments import scratch_parent
from .._base.progress import say
from .._base.scratch import scratch
from .._dist.group import by_leader, current, rank
from .._model.fit.training import NO_LIMIT, Plan
from .._tools.profile import report as files
from .._tools.profile.job import Stretch
from .._tools.profile.wording import as_text
from .job import add_job_flags, begin, open_job
from .parsing import Commands, add_command, number
from .recipe import recipe_of
from .report import report

MOST_SECONDS = 3600


def register(commands: Commands) -> None:
    parser = add_command(commands, "profile", "Show where a training job's time goes.", run)
    add = parser.add_argument_group("profile", "It saves no model, and resumes none.").add_argument
    add("--seconds", type=number(0, MOST_SECONDS), default=10, metavar="S", help="default: 10")
    add("--report", default="embertide-profile", metavar="DIR", help="for the page and the trace")
    add_job_flags(parser)


def _spill_parent(options: argparse.Namespace) -> str | None:
    """On the disk that `train` would use, but not within a model's folder."""
    if not (options.spill_dir or options.out):
        return scratch_parent()
    folder: str = os.path.abspath(options.spill_dir or os.path.join(options.out, os.pardir))
    while not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    return scratch_parent(folder)


def run(options: argparse.Namespace) -> None:
    begin(options, "profile")
    by_leader(current(), lambda: files.make_folder(options.report))
    options.resume = False
    recipe = recipe_of(options)
    changes: dict[str, Any] = dict.fromkeys(recipe.needs_evaluation())
    # Finding the length of the whole run could take a pass over the data.
    changes["decay_steps"] = recipe.decay_steps or (2**40 if recipe.decay else None)
    plan = Plan(
        options.epochs, options.max_steps or NO_LIMIT, dataclasses.replace(recipe, **changes)
    )
    with scratch("embertide-profile-", _spill_parent(options)) as spill_dir:
        model, data, holdout = open_job(options, plan, spill_dir)
        say(f"profiling for up to {options.seconds:g} s")
        stretch = Stretch(model, data, plan, options.seconds)
        result = stretch.result()
        if holdout:
            result = model.evaluate(holdout, group=recipe.group, verbose=True) | result
    if rank() > 0:
        return
    result |= files.write(options.report, result, stretch.timeline, stretch.recording.gauges)
    if options.json:
        report(result, as_json=True)
    else:
        print(as_text(result))
    say(f"wrote {result['report']}, and {result['trace']} for ui.perfetto.dev")
