"""A model: tables, a network and the schema that feeds them."""

import contextlib
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Unpack

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.arguments import PathLike, absolute
from .._base.face import Face, around, inner
from .._base.keywords import FitOptions
from .._base.messages import note
from .._base.options import arguments, checked, declared
from .._base.results import Result
from .._base.settled import Settled, rate_ways
from .._base.sizes import Size, size_in_bytes
from .._base.usual import Usual, UsualInt
from .._data.schema.schema import Schema
from .._dist.group import by_leader
from .._graph.graph import Graph, defined_graph
from .._tables.device import CPU, USUAL_PRECISION, Device
from .._tables.optimizers import Adam, Optimizer
from .._tables.store import Store
from .analysis.evaluation import MAX_SEGMENTS, Questions, evaluate
from .checkpoints import CheckpointFolder, manifest, model_folder
from .definition import ModelOptions, build, with_options_named
from .display import model_html, model_text
from .export import Format, Rows, export, scratch_beside
from .fit.plan import Callback, Epochs, Plan
from .fit.recipe import Recipe
from .live import LiveModel
from .pickles import packed, unpacked
from .retrieval.face import History, Recommends, TopK, evaluate_events

if TYPE_CHECKING:
    from .retrieval.asking import Asking

# By kind, each ready-made model and its default optimizer.
READY_MADE: dict[str, tuple[type["Model"], Optimizer]] = {}
DEFAULT_OPTIMIZER = Adam()
_USUAL_EPOCHS = UsualInt(1)


class Model(Face[LiveModel], Recommends, Settled):
    """A graph with weights and tables. `embertide.models` has ready-made ones.

    - `optimizer` trains the network. It trains the tables too, unless there is a `table_optimizer`.
    - `tables` maps tables' names, or globs, to `TableOptions`.
    - `rows="fp16"` makes the tables take about half the memory.
    - `seed` is the seed of the starting weights and of dropout.
    - `memory`, `path`, `threads`, `device` and `device_memory` are as for a `Store`.
    - `min_count` and `expire_after` are as for `Store.table`.
    - `precision` is that of the matrix products. It may be "bf16", or on a GPU "tf32".

    A method's data may be a `Dataset`, any source that one is made from, a list of dicts, or one
    row of a data frame. The model always reads it by its own schema.
    """

    _kind: ClassVar[str] = "graph"
    _default_optimizer: ClassVar[Optimizer] = DEFAULT_OPTIMIZER

    def __init_subclass__(
        cls, kind: str = "", optimizer: Optimizer = DEFAULT_OPTIMIZER, **settings: Any
    ) -> None:
        """One with a `kind` is ready-made: it checks its options, and `train` knows it by that."""
        super().__init_subclass__(**settings)
        if kind:
            cls.__init__ = with_options_named(checked()(cls.__init__))  # type: ignore[method-assign]
            cls._kind, cls._default_optimizer = kind, optimizer
            READY_MADE[kind] = cls, optimizer

    @with_options_named
    def __init__(self, graph: Graph, **options: Unpack[ModelOptions]) -> None:
        self._build(graph, options)

    def _build(self, graph: Graph, options: ModelOptions) -> None:
        self._inner = build(graph, self._kind, self._default_optimizer, options)

    @classmethod
    def _ways(cls) -> dict[str, str]:
        made = [*ModelOptions.__annotations__, "dim", "hidden", "dropout", "batch_norm"]
        made += ["activation", "initializer"]
        fitted = [*declared(Recipe, Plan), "callbacks", "verbose", "holdout", "checkpoint_dir"]
        loaded = ["memory", "path", "threads", "device", "device_memory", "precision"]
        of_data = ["batch_size", "shuffle", "shuffle_window", "label", "features", "negative_rate"]
        return (
            super()._ways()
            | rate_ways("a new model")
            | {name: f"give {name}= when you make the model" for name in made}
            | {name: f"give {name}= to fit" for name in fitted}
            | {name: f"give {name}= to a new model, or to embertide.load" for name in loaded}
            | {name: f"give {name}= to the Dataset" for name in of_data}
            | {"loss": "the task of the Dataset's Label settles it"}
            | {"weights": "call embertide.load, or assign(ids, rows) on a table of model.store"}
            | dict.fromkeys(
                ["trainable", "frozen", "requires_grad"],
                "give a new model tables={name: TableOptions(frozen=True)}",
            )
        )

    @property
    def schema(self) -> Schema:
        """How the model turns columns into labels and features."""
        return self._inner.schema

    @property
    def store(self) -> Store:
        """The tables, named after their features."""
        return self._inner.store

    @property
    def graph(self) -> Graph:
        """A copy of the structure, to print or to save."""
        return defined_graph(self._inner.schema, self._inner.definition())

    def summary(self) -> str:
        """A line for each input and layer of the network, with its shape and weights."""
        return self.graph.summary()

    @checked(declared(Recipe))
    def fit(
        self,
        data: object,
        eval: object = None,
        epochs: Epochs = _USUAL_EPOCHS,
        *,
        holdout: float | None = None,
        max_steps: int | None = None,
        checkpoint_dir: PathLike | None = None,
        checkpoint_every: int | None = None,
        resume: bool = False,
        callbacks: Sequence[Callback] = (),
        log_dir: PathLike | None = None,
        log_every: int = Plan.log_every,
        keep_spelling: bool = False,
        verbose: bool = True,
        **recipe: Unpack[FitOptions],
    ) -> dict[str, Any]:
        """Trains on from the model's present state, and evaluates after each epoch.

        Without `epochs` it takes one, but a model that recommends, from `Events`, stops early.
        With `epochs="auto"`, small data gets the epochs and rates that do best in trials on a part
        of it, as in `embertide train`.

        It evaluates on `eval`, or on a `holdout` fraction of the data. With `checkpoint_dir` it
        saves a checkpoint every `checkpoint_every` steps, and before it stops for SIGTERM or
        Ctrl-C. With `resume` it goes on where the model's last `fit` stopped.

        Each of `callbacks` is given a dict every `log_every` steps, and after each evaluation and
        epoch, and stops the run by returning True. `log_dir` gets the same as JSON Lines and as
        TensorBoard events.

        With `keep_spelling`, the model keeps the text of the ids that it trains on from then on, so
        that tables exported as Parquet have them beside their keys.

        docs/training.md describes the other options, and the dict that is returned.
        """
        if not isinstance(callbacks, Sequence) or not all(map(callable, callbacks)):
            raise TypeError(f"callbacks must be a list of functions, not {callbacks!r}")
        steered = Recipe(**arguments(Recipe, recipe))
        plan = Plan(epochs, max_steps, log_dir, log_every, checkpoint_every, resume, steered)
        plan.callbacks, plan.verbose, plan.keep_spelling = callbacks, verbose, keep_spelling
        if checkpoint_every is not None and checkpoint_dir is None:
            raise ValueError("checkpoint_every needs a checkpoint_dir")
        if holdout is not None:
            if inner(self.schema).of_events:
                raise ValueError("a model that recommends holds out each user's last event itself")
            if eval is not None:
                raise ValueError("fit takes eval or holdout, not both")
            data, eval = self._inner.dataset(data).split(holdout)
        with contextlib.ExitStack() as stack:
            if checkpoint_dir is not None:
                plan.checkpoints = stack.enter_context(
                    CheckpointFolder(checkpoint_dir, self._inner.group)
                )
            if inner(self.schema).of_events:
                from .retrieval.fitting import EventsFit

                given = None if isinstance(epochs, Usual) else plan.epochs
                return EventsFit(self._inner, data, plan).run(given, eval, checkpoint_dir)
            if plan.recipe.patience is not None:
                plan.best_folder = self._inner.best_folder(checkpoint_dir, stack)
            result = self._inner.fit(data, eval, plan)
            if plan.best_folder and result["best_step"] != result["steps"]:
                self._inner.restore(plan.best_folder)
                result["keys"] = self._inner.keys()
            return Result(result)

    def evaluate(
        self,
        data: object,
        *,
        group: str | None = None,
        by: str | None = None,
        max_segments: int = MAX_SEGMENTS,
        baseline: object = None,
        columns: bool = False,
        history: History = None,
        k: TopK | None = None,
        verbose: bool = False,
    ) -> dict[str, Any]:
        """Returns `rows` and the metrics that suit the label, such as `auc` and `logloss`.

        With several labels those are means, and `labels` has each one's. `group` is a column, such
        as the user, within whose values `gauc` is measured.

        `by` is any column, and adds `segments`: the same for each of its `max_segments` commonest
        values. `baseline` is a `Model`, a `Predictor` or a folder, and adds its metrics and each
        one's `difference`, with a paired 95% interval. `columns` adds each column's shares of
        missing values and unknown ids, here and in training.

        A model that recommends takes later events, and gives `recall`, `ndcg` and `coverage` of the
        top `k`, by default 10, and those of `popularity`. The users' `history` is by default that
        of training.
        """
        asked = Questions(group, by, max_segments, baseline, columns, verbose)
        return evaluate_events(self, data, history, k, asked) or evaluate(self, data, asked)

    def _asking(self) -> "Asking":
        from .retrieval.asking import Asking, Retriever, Towers

        live = self._inner
        return Asking(Retriever(Towers(live.core, live.schema)), live.room_to_sort())

    def predict(
        self, data: object, *, output: str | None = None, verbose: bool = False
    ) -> NDArray[np.float32]:
        """The score of each row, in the data's own order. No label column is needed.

        With several labels or classes, there is a column for each of `schema.outputs`. `output`
        names one of the graph's further outputs, whose rows are given in place of the scores.
        """
        return self._inner.scoring(data, labelled=False, verbose=verbose).all_scores(output)

    def save(self, folder: PathLike) -> None:
        """Saves whole or not at all. `folder` must be new, empty or an earlier model."""
        self._inner.save(folder)

    def export(
        self,
        out: PathLike,
        rows: Rows | None = None,
        *,
        since: PathLike | None = None,
        format: Format = "embertide",
        memory: Size | None = None,
    ) -> dict[str, Any]:
        """`embertide.export` of the model as it is now."""
        with contextlib.ExitStack() as stack:
            saved = by_leader(
                self._inner.group, lambda: stack.enter_context(scratch_beside(absolute(out)))
            )
            self.save(saved)
            return by_leader(
                self._inner.group,
                lambda: export(saved, out, rows, since=since, format=format, memory=memory),
            )

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {model_text(self._inner)}>"

    def _repr_html_(self) -> str:
        return model_html(type(self).__name__, self._inner)

    def _ship(self, _: str) -> tuple[Any, ...]:
        return around, (type(self), self._inner)

    def __getstate__(self) -> dict[str, Any]:
        live, link = self._inner, self._inner.link
        if live.group and live.group.size > 1:
            raise TypeError(
                "a Model that is sharded over a job cannot be pickled or copied; let all processes "
                "call save(), or return it from embertide.parallel"
            )
        return packed(live.save, link.core.threads, link.path) | {
            "memory": None if link.memory is None else size_in_bytes(link.memory),
            "path": None if link.path is None else absolute(link.path),
            "device": [str(link.device.name), link.device.memory, str(link.device.precision)],
            "attributes": {name: each for name, each in vars(self).items() if name != "_inner"},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        with unpacked(state) as folder:
            path, device = _path_here(state["path"]), _device_here(*state["device"])
            self._inner = LiveModel.loaded(folder, state["memory"], path, device, state["threads"])
        vars(self).update(state["attributes"])


def _path_here(path: str | None) -> str | None:
    if path is None or os.access(path, os.W_OK):
        return path
    note("the model's folder %s is not here, so rows that do not fit go to a temporary one", path)
    return None


def _device_here(name: str, memory: Size | None, precision: str) -> Device:
    with contextlib.suppress(ValueError, RuntimeError):
        device = Device(name, memory, precision)
        if device.kind == "cpu" or device.index(None) < _core.device_count():
            return device
    note("the model was pickled on the device %r, which is not here, so it is on the CPU", name)
    return CPU


def read_saved_model(folder: str) -> dict[str, Any]:
    """A model's manifest, without loading its rows."""
    content = manifest(folder)
    if content["kind"] != "model":
        kind = "an export, which cannot be trained" if content["kind"] == "export" else ""
        raise ValueError(f"{folder} holds {kind or 'a ' + content['kind'] + ', not a model'}")
    return content


def load(
    folder: PathLike,
    memory: Size | None = None,
    path: PathLike | None = None,
    *,
    threads: int | None = None,
    device: str = "cpu",
    device_memory: Size | None = None,
    precision: str = USUAL_PRECISION,
) -> Model:
    """Opens a saved model or a checkpoint, with any budget and device, to score or to train on.

    Unless a `precision` is given, a run that resumes goes on in its own.
    """
    saved, place = model_folder(folder), Device(device, device_memory, precision)
    return around(Model, LiveModel.loaded(saved, memory, path, place, threads))
