"""`embertide.explain`."""

import json
import os
from typing import Annotated, Any, Unpack

from ..._base.arguments import LARGEST_SEED, PathLike
from ..._base.keywords import ScoreOptions
from ..._base.options import Path, Whole, checked
from ..._base.results import Explanation
from ..._data.formats.options import SkipBadRows, Sources
from ..._data.reading.dataset import MAX_ROWS
from ..._dist.group import by_leader
from ..._model.analysis.subject import Subject
from ..._model.model import Model
from ..._serve.predictor import Predictor
from ..opening import OPTIONS, Opening
from ..report_page import make_folder
from .curves import learning
from .report import write
from .shuffling import Shuffling, default_size


@checked(OPTIONS)
def explain(
    model: Annotated[
        PathLike | Model | Predictor,
        Path("a folder that train or export wrote", "MODEL", positional=True),
    ],
    data: Sources,
    report: Annotated[
        PathLike | None, Path("also write an HTML page with the curves there", "DIR")
    ] = None,
    *,
    sample: Annotated[
        int | None,
        Whole(
            "rows to draw from all the data (default: up to 100,000)",
            "ROWS",
            least=2,
            most=MAX_ROWS,
        ),
    ] = None,
    repeats: Annotated[
        int | None, Whole("shuffles of each column (default: more for fewer rows)")
    ] = None,
    seed: Annotated[int, Whole("the seed of the shuffles", least=0, most=LARGEST_SEED)] = 0,
    skip_bad_rows: SkipBadRows = False,
    verbose: bool = False,
    **options: Unpack[ScoreOptions],
) -> dict[str, Any]:
    """Returns `importance`: for each column, the rise in loss when it is shuffled, largest first.

    `model` is a `Model`, a `Predictor` or a folder, and `data` has labels. `report` is a folder for
    a page that also has the calibration, the ROC curve and the learning curve. `skip_bad_rows` and
    the other options are `evaluate`'s, and go with a folder.
    """
    if isinstance(model, str | os.PathLike):
        opening = Opening(model, data, options, skip_bad_rows=skip_bad_rows, sample=sample)
        model, data = opening.model(metrics=True, sampled=True), opening.data
    elif given := [*options, *["skip_bad_rows"] * skip_bad_rows]:
        raise TypeError(f"{given[0]} goes with a folder; give it to the model or to the Dataset")
    subject = Subject.of(model)
    folder = None if report is None else os.fspath(report)
    if folder is not None:
        by_leader(subject.job, lambda: make_folder(folder))
    read = subject.data(subject.dataset(data))
    shuffling = Shuffling(subject, read, sample or default_size(subject.schema), seed, verbose)
    repeats = repeats or shuffling.default_repeats()
    result = Explanation(rows=shuffling.rows, sampled_rows=shuffling.size, repeats=repeats)
    result |= shuffling.importance(repeats) | {"metrics": shuffling.metrics} | read.skipped_counts()
    if folder is not None:
        progress = json.loads(subject.live.core.progress()) if subject.live else {}
        learned = learning(subject.core, progress)
        result["report"] = by_leader(
            subject.job, lambda: write(folder, result, shuffling.scored, learned)
        )
    return result
