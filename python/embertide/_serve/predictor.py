"""Scores requests by an exported model."""

import json
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.arguments import PathLike, absolute, thread_count
from .._base.face import Face, inner
from .._base.markup import in_notebook
from .._base.settled import Settled
from .._data.carried import Carried, own_checksums
from .._data.formats.in_memory import as_columns
from .._data.reading.dataset import Dataset
from .._data.reading.request import Request, as_records
from .._data.reading.supplier import Supplier
from .._data.schema.display import features_grid
from .._data.schema.schema import Schema
from .._model.analysis.evaluation import MAX_SEGMENTS, Questions, evaluate
from .._model.analysis.subject import Subject
from .._model.display import definition_text, layers_grid
from .._model.pickles import packed, unpacked
from .._model.retrieval.face import History, Recommends, TopK, evaluate_events
from .._model.scoring import find_output
from .._model.unknown_ids import UnknownIds

if TYPE_CHECKING:
    from .._model.retrieval.asking import Asking, Retriever

COUNTED_ROWS = _core.Predictor.counted_rows
LARGE_REQUEST = 256
NOTHING: dict[str, Any] = {}
# What a predictor has from its folder, and a pickle need not repeat.
_OPENED = (
    *("_inner", "_schema", "_columns", "_lists", "_holds_lists", "_unknown", "_counted"),
    *("_supplier", "_retriever"),
)

_Result = TypeVar("_Result")


class Predictor(Face[_core.Predictor], Recommends, Settled):
    """Opens what `export` wrote, at once and at any size: rows are read as requests need them.

    Any number of threads may use it. `threads` share the work of one large request.
    """

    def __init__(self, folder: PathLike, *, threads: int | None = None) -> None:
        self._inner = _core.Predictor(absolute(folder), thread_count(threads))
        self._schema = Schema(json.loads(self._inner.definition())["schema"])
        self._columns = tuple(map(sys.intern, self._inner.columns()))
        self._lists = inner(self._schema).list_columns()
        self._holds_lists = bytes(name in self._lists for name in self._columns)
        self._unknown = UnknownIds(self._inner.definition)
        self._counted = 0  # rows
        self._retriever: tuple[str, Retriever] | None = None  # and its revision
        self._supplier = self._new_supplier()

    @classmethod
    def _ways(cls) -> dict[str, str]:
        return super()._ways() | {
            "model": "open another export, or call apply(delta)",
            "device": "an export is scored on the CPU",
            "batch_size": "give batch_size= to the Dataset",
        }

    @property
    def schema(self) -> Schema:
        """How the model turns columns into features."""
        return self._schema

    @property
    def columns(self) -> tuple[str, ...]:
        """The raw columns that a request must have. It need not have those that are joined."""
        return self._supplier.required if self._supplier else self._columns

    @property
    def steps(self) -> int:
        """The training steps behind the export, or behind the last delta."""
        return self._inner.steps()

    def predict(
        self,
        rows: object = NOTHING,
        shared: Mapping[str, Any] = NOTHING,
        *,
        output: str | None = None,
    ) -> NDArray[np.float32]:
        """The score of each row, or a column for each of `schema.outputs` if there are several.

        `rows` is a dict of columns, a list of dicts, a data frame, Arrow, a path or a `Dataset`.
        `shared` has one row's values, such as a user's, which go with every row. So does a single
        value in a dict. With nothing but such values, there is one row. `output` is as for
        `Model.predict`.
        """
        scores = None
        place, dims = (0, None) if output is None else find_output(self._inner, output)
        if type(rows) is dict and type(shared) is dict:
            scores = self._inner.predict_plain(
                self._columns, self._holds_lists, rows, shared, place
            )
        elif isinstance(rows, str | os.PathLike | Dataset):
            if shared:
                raise ValueError("shared goes with a request in memory, not with files")
            return Subject(self._inner, self._schema).predicting(rows, False).all_scores(output)
        elif isinstance(rows := as_records(rows, self._schema), list | tuple):
            return self.predict(self._from_records(rows, shared), shared, output=output)
        if scores is None:
            scores = self._answer(self._inner.predict_arrow, rows, shared, place)
        if len(scores) >= COUNTED_ROWS or self._counted < COUNTED_ROWS:
            self._check_ids(len(scores))
        return scores if dims is None else scores.reshape(-1, *dims)

    def network_inputs(
        self, rows: object = NOTHING, shared: Mapping[str, Any] = NOTHING
    ) -> dict[str, NDArray[Any]]:
        """For a request in memory, the inputs that the network's ONNX file takes."""
        rows = as_records(rows, self._schema)
        rows = self._from_records(rows, shared) if isinstance(rows, list | tuple) else rows
        values, offsets = self._answer(self._inner.network_inputs, rows, shared)
        lengths = {
            f"{name}.lengths": np.diff(np.array(each, np.int64)) for name, each in offsets.items()
        }
        if inner(self._schema).of_events:
            del values["targets"]  # which only training has
        return {**values, **lengths}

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
        """As `Model.evaluate`."""
        asked = Questions(group, by, max_segments, baseline, columns, verbose)
        return evaluate_events(self, data, history, k, asked) or evaluate(self, data, asked)

    def _asking(self) -> "Asking":
        """The items' vectors are kept until the next delta."""
        from .._model.retrieval.asking import Asking, Retriever, Towers

        if (kept := self._retriever) is None or kept[0] != self._inner.revision():
            still = self._inner.twin()
            self._retriever = kept = still.revision(), Retriever(Towers(still, self._schema))
        return Asking(kept[1], {"threads": self._inner.threads})

    def apply(self, delta: PathLike) -> None:
        """Updates the model by the delta in this folder.

        Each request sees the model before the delta or after it. A refused delta changes nothing.
        """
        self._inner.apply(absolute(delta))
        self._supplier = self._new_supplier()

    def _new_supplier(self) -> Supplier | None:
        carried = Carried.of(self._inner)
        return Supplier(carried, inner(self._schema), self._columns) if carried.checksums else None

    def _check_ids(self, rows: int) -> None:
        """A small request may well be all about one new user, so only its whole is judged."""
        self._counted += rows
        if self._counted >= COUNTED_ROWS:
            self._unknown.check(self._inner.take_known(), each_column=rows >= LARGE_REQUEST)

    def _from_records(self, records: Any, shared: Mapping[str, Any]) -> dict[str, Any]:
        return as_columns(records) if records else {n: [] for n in self.columns if n not in shared}

    def _answer(
        self, ask: Callable[..., _Result], rows: object, shared: object, *more: int
    ) -> _Result:
        if shared is not None and not isinstance(shared, Mapping):
            raise TypeError(f"shared must be a dict of one row's values, not {repr(shared)[:60]}")
        while supplier := self._supplier:
            request = supplier.request(rows, shared or NOTHING)
            answer = ask(request.columns, request.rows, *more)
            # A delta may have come between the side tables and the weights.
            if supplier.checksums == own_checksums(self._inner.attachments()):
                return answer
            self._supplier = self._new_supplier()
        request = Request(self._columns, self._lists, rows, shared or NOTHING)
        return ask(request.columns, request.rows, *more)

    def __repr__(self) -> str:
        definition = json.loads(self._inner.definition())
        return f"<Predictor: {definition_text(definition, self._schema, self.steps)}>"

    def _repr_html_(self) -> str:
        layers = layers_grid(json.loads(self._inner.definition()))
        return in_notebook(repr(self)[1:-1], [features_grid(inner(self._schema)), layers], True)

    def __getstate__(self) -> dict[str, Any]:
        added = {name: each for name, each in vars(self).items() if name not in _OPENED}
        return packed(self._inner.save, self._inner.threads, None) | {"attributes": added}

    def __setstate__(self, state: dict[str, Any]) -> None:
        with unpacked(state) as folder:
            Predictor.__init__(self, folder, threads=state["threads"])
        vars(self).update(state["attributes"])


def twin(predictor: Predictor) -> Predictor:
    """It costs next to nothing, and a delta that one of the two takes leaves the other as it is."""
    made = Predictor.__new__(type(predictor))
    vars(made).update(vars(predictor), _inner=inner(predictor).twin())
    return made


def readable_columns(predictor: Predictor) -> Sequence[str]:
    """Its `columns`, and those that a request may give in place of what the model carries."""
    supplier = vars(predictor)["_supplier"]
    return list(supplier.readable if supplier else predictor.columns)
