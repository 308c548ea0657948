"""Another model, scored on the same rows in the same pass."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import _core
from ..._base.face import inner
from ..._base.messages import listed, note
from ..._data.carried import Carried
from ..._data.formats.split import folded
from ..._data.reading.data import Data
from ..._data.schema.schema import Schema
from ..scoring import take_known
from ..unknown_ids import UnknownIds
from .subject import Subject

_MEANING = ("task", "loss", "threshold")


class Baseline:
    """Its features are read after the model's, so a row that is bad for one is bad for both."""

    def __init__(self, other: Subject, schema: Schema) -> None:
        self._other, self._scorer, self._own = other, other.scorer(), inner(schema)
        theirs = {folded(each["column"]): each for each in inner(other.schema).labels}
        pairs = [(each, theirs.get(folded(each["column"]))) for each in self._own.labels]
        self.labels = [own["name"] for own, their in pairs if their]
        if not self.labels:
            raise ValueError(
                f"the baseline predicts {listed(other.schema.labels)}, "
                f"but the model {listed(schema.labels)}"
            )
        if len(self.labels) < len(pairs):
            note("the baseline is compared only on %s, which both predict", listed(self.labels))
        places = {name: place for place, name in enumerate(other.schema.outputs)}
        self._places = [
            places[name] if name else 0
            for own, their in pairs
            for name in (_outputs(own, their) if their else [""] * len(own.get("classes", [0])))
        ]

    def lend_to(self, data: Data) -> Data:
        """The columns that the baseline carries may differ from the model's of the same names."""
        data, self._apart = data.beside(Carried.of(self._other.core), self._other.schema)
        return data

    def added_to(self, settings: dict[str, Any]) -> Schema:
        self._first = sum(each["width"] for each in settings["dense"]), len(settings["sparse"])
        theirs, spelling = inner(self._other.schema), {folded(n): n for n in self._own.columns}
        spelling |= self._apart
        dense = [_respelled(each, spelling) for each in theirs.dense]
        sparse = [_respelled(each, spelling) for each in theirs.sparse]
        return Schema(
            settings
            | {"dense": [*settings["dense"], *dense], "sparse": [*settings["sparse"], *sparse]}
        )

    def outputs(self, batch: _core.Batch) -> NDArray[np.float32]:
        """Laid out as the model's. Those of a label that it lacks mean nothing."""
        return self._scorer.forward(_core.last_features(batch, *self._first))[:, self._places]

    def check_ids(self) -> None:
        unknown = UnknownIds(self._other.core.definition, "baseline")
        unknown.check(take_known(self._scorer, self._other.job))


def _outputs(own: dict[str, Any], their: dict[str, Any]) -> list[str]:
    """The names of the baseline's outputs for a label, in the order of the model's."""
    differing = [name for name in _MEANING if own.get(name) != their.get(name)]
    positives = {
        _core.class_of_text(each["positive"]) for each in (own, their) if "positive" in each
    }
    classes = [
        {_core.class_of_text(n): n for n in each.get("classes", ())} for each in (own, their)
    ]
    differing += ["positive"] * (len(positives) > 1)
    differing += ["classes"] * (classes[0].keys() != classes[1].keys())
    if differing:
        mine, other = (repr(each.get(differing[0]))[:80] for each in (own, their))
        raise ValueError(
            f"the two models' scores of {own['name']!r} cannot be compared: "
            f"the model has {differing[0]} {mine}, and the baseline {other}"
        )
    return [f"{their['name']}={classes[1][name]}" for name in classes[0]] or [their["name"]]


def _respelled(feature: dict[str, Any], spelling: dict[str, str]) -> dict[str, Any]:
    """So that a column that both read is asked for once."""
    named = {key: feature[key] for key in ("column", "weights") if feature.get(key)}
    found = feature | {key: spelling.get(folded(name), name) for key, name in named.items()}
    if "crossed" in feature:
        found["crossed"] = [_respelled(each, spelling) for each in feature["crossed"]]
    return found
