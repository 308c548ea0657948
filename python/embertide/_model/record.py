"""What a run notes for those who later ask about its model: its curves, and what its data held."""

import itertools
import json
from typing import Any

from .. import _core
from .._dist.group import Group, gathered
from .._graph.parts import fields_of

VERSION = 1
MOST_POINTS = 64
DEVICE_STRETCH = 128  # steps, since the host must wait for each point's loss


def record_of(model: _core.Model | _core.Predictor) -> dict[str, Any]:
    """Empty for a model that has none in a form that this release knows."""
    if isinstance(model, _core.Predictor):
        record = json.loads(model.record())
    else:
        record = json.loads(model.progress()).get("record")
    return record if record and record.get("version") == VERSION else {}


class Record:
    """It is saved with the model and its exports, and has a bounded size."""

    def __init__(self, model: _core.Model, epoch_steps: int, resumed: bool, again: bool) -> None:
        """With `again`, the run passes over the last one's data, in which no id would be new."""
        self._definition, earlier = json.loads(model.definition()), record_of(model)
        self._features = [each["name"] for each in self._definition["schema"]["sparse"]]
        _, on_device = json.loads(model.tables().statistics())
        least = DEVICE_STRETCH if on_device else 1
        self.saved: dict[str, Any] = {
            "version": VERSION,
            "stretch": max(1 << (epoch_steps // MOST_POINTS).bit_length(), least),
            "losses": [],  # for each stretch: its last step, its rows and their summed loss
            "evaluations": [],
            "census": {"rows": 0, "features": {}, "tables": {}},
            "counting": True,
        }
        if resumed:
            self.saved = earlier or self.saved | {"counting": False}
        elif again and earlier and earlier["census"]["features"].keys() == set(self._features):
            self.saved |= {"census": earlier["census"], "counting": False}

    def steps_to_next(self, step: int) -> int:
        return int(self.saved["stretch"] - step % self.saved["stretch"])

    def add_loss(self, step: int, rows: int, loss: float) -> None:
        """For the steps up to this one, which lie within a stretch."""
        points = self.saved["losses"]
        if rows:
            points[-1:] = self._joined([*points[-1:], [step, rows, loss]])
        if len(points) > MOST_POINTS:
            self.saved["stretch"] *= 2
            points[:] = self._joined(points)

    def _joined(self, points: list[list[Any]]) -> list[list[Any]]:
        runs = itertools.groupby(points, lambda point: (point[0] - 1) // self.saved["stretch"])
        columns = (zip(*run, strict=True) for _, run in runs)
        return [[steps[-1], sum(rows), sum(losses)] for steps, rows, losses in columns]

    def add_evaluation(self, step: int, scores: dict[str, Any]) -> None:
        points = self.saved["evaluations"]
        if len(points) >= MOST_POINTS:
            gaps = [points[i + 2]["step"] - points[i]["step"] for i in range(len(points) - 2)]
            del points[1 + gaps.index(min(gaps))]
        points.append({"step": step} | {n: v for n, v in scores.items() if n != "labels"})

    def count(self, trainer: _core.Trainer, first_epoch: bool, group: Group | None) -> None:
        """Takes in the trainer's census, if it is of the first epoch. All processes call it."""
        own = trainer.take_census()
        if not (first_epoch and self.saved["counting"]):
            return
        census = self.saved["census"]
        for part in gathered(group, own):
            census["rows"] += part["rows"][0]
            ids = dict(zip(self._features, part["ids"], strict=False))
            for name, empty in zip(ids, part["empty"], strict=False):
                census["features"][name] = census["features"].get(name, 0) + empty
            for feature, table in fields_of(self._definition) if ids else ():
                census["tables"].setdefault(table, [0, 0])[0] += ids[feature]
            for table, unknown in zip(self._definition["tables"], part["unknown"], strict=False):
                census["tables"].setdefault(table["name"], [0, 0])[1] += unknown
