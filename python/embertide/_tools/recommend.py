"""The commands for a saved model or an export that recommends."""

import functools
import itertools
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias, Unpack

import pyarrow as pa

from .._base.arguments import PathLike
from .._base.keywords import RecommendOptions
from .._base.options import Path, Values, arguments, checked
from .._base.progress import Progress
from .._base.results import Result
from .._data.formats.files import check_not_input
from .._data.formats.options import SkipBadRows, TextOptions
from .._model.checkpoints import manifest, model_folder
from .._model.model import Model, load
from .._model.retrieval.face import Allowed, Approximate, TopK, asking_of
from .._serve.predictor import Predictor
from . import opening
from .opening import Saved, open_export
from .resources import Resources
from .scores_file import Out, is_csv, write_scores

if TYPE_CHECKING:
    from .._model.retrieval.asking import Asking
    from .._model.retrieval.retriever import Search

OPTIONS = {name: each for name, each in opening.OPTIONS.items() if name != "join"}

_Events: TypeAlias = Annotated[
    object,
    Path("the users' histories (default: those of training)", "EVENTS", many=True, positional=True),
]


def opened(model: PathLike, options: Values, skip_bad_rows: bool = False) -> "Asking":
    if options.get("join"):
        raise ValueError("a model that recommends has its side tables from training")
    folder, resources = model_folder(model), Resources.of(options)
    owner: Model | Predictor
    if manifest(folder)["kind"] == "export":
        owner = open_export(folder, resources)
    else:
        owner = resources.open_for_events(functools.partial(load, folder))
    asking = asking_of(owner)
    asking.room |= resources.room_to_sort()
    asking.text, asking.skips = TextOptions(**arguments(TextOptions, options)), skip_bad_rows
    return asking


@checked(OPTIONS)
def recommend(
    model: Saved,
    events: _Events = None,
    *,
    out: Out,
    k: TopK = 10,
    allowed: Allowed = None,
    approximate: Approximate = False,
    skip_bad_rows: SkipBadRows = False,
    verbose: bool = False,
    **options: Unpack[RecommendOptions],
) -> dict[str, Any]:
    """Streams `Model.recommend` of a saved model or an export to a file.

    Without `events`, it serves every user of the training data. Returns `users`,
    `users_without_history`, `rows` and `out`, and for an `approximate` search its `index_recall`.
    """
    is_csv(out := os.fspath(out))
    asking = opened(model, options, skip_bad_rows)
    search = asking.search(k, allowed, approximate)
    parts = search.recommend(asking.users(events, None, None))
    check_not_input(out, asking.files)
    result = _write(out, parts, search, Progress("recommending", 0, verbose))
    search.tell_strangers()
    return Result({"users": search.users, "users_without_history": search.strangers} | result)


@checked(OPTIONS)
def similar(
    model: Saved,
    out: Out,
    *,
    k: TopK = 10,
    allowed: Allowed = None,
    approximate: Approximate = False,
    verbose: bool = False,
    **options: Unpack[RecommendOptions],
) -> dict[str, Any]:
    """Streams `Model.similar` of a saved model or an export to a file.

    Returns `items`, `rows` and `out`, and for an `approximate` search its `index_recall`.
    """
    is_csv(out := os.fspath(out))
    asking = opened(model, options)
    search, items = asking.search(k, allowed, approximate), asking.items(None, "items")
    check_not_input(out, asking.files)
    progress = Progress("searching", len(items) * k, verbose)
    return Result({"items": len(items)} | _write(out, search.similar(items), search, progress))


def _write(
    out: str, parts: Iterator[pa.Table], search: "Search", progress: Progress
) -> dict[str, Any]:
    def counted(rows: int = 0) -> Iterator[pa.Table]:
        for part in itertools.chain([first], parts):
            progress.update(rows := rows + len(part))
            yield part

    with progress:
        first = next(parts)
        result = {"rows": write_scores(out, first.schema, counted()), "out": out}
    return result | ({} if search.index_recall is None else {"index_recall": search.index_recall})
