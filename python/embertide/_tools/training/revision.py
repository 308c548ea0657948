"""`--init-from` and `revise`: a saved model, changed as far as options and data ask for."""

import json
import math
from typing import Any, Unpack

from ... import _core
from ..._base.arguments import PathLike
from ..._base.face import around, inner
from ..._base.keywords import ReviseOptions
from ..._base.messages import listed, note, printable
from ..._base.options import Values, checked, declared, flag
from ..._base.progress import say
from ..._base.sizes import Size
from ..._data.carried import Carried
from ..._data.reading.data import Data
from ..._data.reading.dataset import Dataset
from ..._data.schema.revision import UNNAMED, SchemaRevision
from ..._data.schema.schema import Schema
from ..._data.schema.selection import plain_names, terms
from ..._model.checkpoints import model_folder
from ..._model.definition import load_rows
from ..._model.live import LiveModel
from ..._model.model import Model, load, read_saved_model
from ..._model.revision.network import Network
from ..._model.revision.wiring import Wiring
from ..._tables.device import Device
from ..._tables.link import Link
from ..._tables.table import Retention
from .changes import changes
from .named_model import MODEL_OPTIONS, MODELS, Naming, completed, flags_of, new_model
from .options import JOB_OPTIONS, without_train_only
from .revised_tables import TableRevision, revised_optimizer

# The options that are not the network's shape.
_TRAINING = declared(Naming, Retention).keys() - {"model"} | {"freeze"}


class Revision:
    """`flags` are the options that would make the new model, and `lines` say what has changed.

    Unless it is `in_place`, columns that the data lacks are dropped without being named.
    """

    def __init__(self, folder: str, values: Values, data: Data | None, in_place: bool) -> None:
        self._folder, self._saved = folder, read_saved_model(folder)
        self._old, self._seed = self._saved["definition"], self._saved["store"]["seed"]
        if inner(Schema(self._old["schema"])).of_events:
            raise ValueError("a model that recommends trains on as it is, and cannot be revised")
        self._known = flags_of(self._saved)
        self._given = {x: values[x] for x in (*MODEL_OPTIONS, "freeze") if x in values}
        self.flags = self._known | {x: values[x] for x in MODEL_OPTIONS if x in values}
        if data is not None:
            data = data.for_model(Carried.saved_in(folder), Schema(self._old["schema"]), True)
        columns = self._columns(values, data, in_place)
        network = Network.saved(folder, self._saved["network"]["clock"])
        network, kept_weights = self._reshaped(self._rewired(network, columns))
        rates = self._old["schema"]["negative_rate"] / columns.settings["negative_rate"]
        # Scoring adds the logarithm of the rate to the logit.
        if rates != 1 and kept_weights:
            network = network.shifted(network.shift() + math.log(rates))
        self._network = network
        definition = network.definition | {"optimizer": self._optimizer()}
        self._tables = tables = TableRevision(self._old, definition, self._given, self._known)
        self._pretrained = tables.pretrained()
        self._new: dict[str, Any] = definition | {"tables": tables.tables, "frozen": tables.frozen}
        self.schema = Schema(self._new["schema"])
        self.lines = changes(self._saved, self._new, kept_weights)

    def _columns(self, values: Values, data: Data | None, in_place: bool) -> SchemaRevision:
        columns = SchemaRevision(inner(Schema(self._old["schema"])))
        named = plain_names(values.get("ignore"))
        if data is None:
            if unknown := set(terms(values.get("ignore"))) - set(self._old["schema"]["columns"]):
                raise ValueError(f"the model has no column {listed(sorted(unknown))} to ignore")
            columns.ignore(named)
        else:
            columns.ignore([*named, *data.choices.ignored], data.choices.features)
            if absent := columns.absent(data.source, data.choices):
                _allow_absence(absent, in_place)
                columns.drop(absent)
            columns.add(data.source, data.choices, data.threads or _core.usable_cores())
            _tell_unnamed(self._old["schema"], columns.settings)
        if not (columns.settings["dense"] or columns.settings["sparse"]):
            raise ValueError(f"none of the features of the model in {self._folder} would be left")
        thinned = data.choices.negative_rate if data and data.choices.negative_rate < 1 else None
        if (rate := values.get("negative_rate", thinned)) is not None:
            columns.thin(rate)
        if data is not None:
            inner(Schema(columns.settings)).check_choices(data.choices.record())
        return columns

    def _rewired(self, network: Network, columns: SchemaRevision) -> Network:
        if columns.dropped or any(columns.added.values()):
            dim = self.flags.get("dim", 1 if self._old["type"] == "lr" else 16)
            filled = [
                x for x, own in (self._given.get("tables") or {}).items() if "pretrained" in own
            ]
            wiring = Wiring(network.with_parts(schema=columns.with_both()), self._seed, dim, filled)
            wiring.add_ids([each["name"] for each in columns.added["sparse"]])
            wiring.add_numbers([each["name"] for each in columns.added["dense"]])
            wiring.drop(columns.dropped)
            network = wiring.network
        return network.with_parts(schema=columns.settings)

    def _reshaped(self, network: Network) -> tuple[Network, bool]:
        """The network that the options describe, and whether it has all of the weights."""
        known = {x: value for x, value in self._known.items() if x not in _TRAINING}
        given = {x: value for x, value in self._given.items() if x not in _TRAINING}
        if all(known.get(name) == value for name, value in given.items()):
            return network, True
        if (kind := given.get("model", known.get("model"))) is None:
            raise ValueError(
                f"{flag(next(iter(given)))} does not apply to the graph of the model in "
                f"{self._folder}; give --model too, for another network over its tables"
            )
        usual = completed({"model": kind})
        inherited = known.keys() if kind == known.get("model") else known.keys() & {"dim"}
        shape = completed({x: known[x] for x in inherited & usual.keys()} | given | {"model": kind})
        self.flags = {x: v for x, v in self.flags.items() if x in _TRAINING}
        self.flags |= {x: v for x, v in shape.items() if x not in _TRAINING}
        was_usual = known.get("model") in MODELS and (
            self._old["optimizer"]["type"] == completed({"model": known["model"]})["optimizer"]
        )
        if was_usual and usual["optimizer"] != self._old["optimizer"]["type"]:
            self._given.setdefault("optimizer", usual["optimizer"])
        made = inner(new_model(shape, Schema(network.definition["schema"]), threads=1)).definition()
        made["tables"] = [{x: t[x] for x in ("name", "dim", "initializer")} for t in made["tables"]]
        return network.replaced_by(made | {"optimizer": self._old["optimizer"]})

    def _optimizer(self) -> dict[str, Any]:
        """It also forgets the recorded rates that went with other optimizers."""
        given = self._given
        for kind, rate in [("optimizer", "lr"), ("table_optimizer", "table_lr")]:
            if given.get(kind, self._known.get(kind)) != self._known.get(kind):
                self.flags |= {kind: given[kind], rate: given.get(rate)}
        old = {x: value for x, value in self._old["optimizer"].items() if x != "row_decay"}
        new = revised_optimizer(old, given.get("optimizer"), lr=given.get("lr"), l2=given.get("l2"))
        return dict(self._old["optimizer"]) if new == old else new

    def open(
        self,
        memory: Size | None,
        path: PathLike | None,
        threads: int | None,
        device: str,
        device_memory: Size | None,
        precision: str,
    ) -> Model:
        place: dict[str, Any] = {"device_memory": device_memory, "precision": precision}
        if self._new == self._old:
            return load(self._folder, memory, path, threads=threads, device=device, **place)
        link = Link(memory, path, Device(device, device_memory, precision))
        tables = self._tables.for_store([x["settings"] for x in self._saved["store"]["tables"]])
        texts = json.dumps(self._new), json.dumps(tables)
        core = _core.Model.load_rows(self._folder, link.options(threads), *texts)
        link.core = core.tables()
        weights = self._network.packed(self._seed)
        core.take_network(weights, json.dumps(self._old["optimizer"]), self._network.clock)
        core.set_progress(json.dumps(self._progress()))
        model = LiveModel(core, link)
        for name, source in self._pretrained.items():
            load_rows(model.store[name], source)
        return around(Model, model)

    def _progress(self) -> dict[str, Any]:
        """The next revision reads the options from the last job."""
        progress: dict[str, Any] = json.loads(json.dumps(self._saved["progress"]))
        if "job" in progress:
            others = {x: v for x, v in progress["job"]["settings"].items() if x[:2] != "--"}
            progress["job"]["settings"] = others | {flag(x): v for x, v in self.flags.items()}
        return progress


def _allow_absence(columns: list[str], in_place: bool) -> None:
    lacks = printable(f"the data lacks {listed(columns)}, which the model reads")
    if in_place:
        raise ValueError(f"{lacks}; to drop that for good, name it with --ignore")
    note("%s, so that is dropped; name it with --ignore to silence this", lacks)


def _tell_unnamed(old: dict[str, Any], new: dict[str, Any]) -> None:
    names = [
        x["name"] for x in new["ignored"] if x["reason"] == UNNAMED and x not in old["ignored"]
    ]
    if names:
        note("%s", printable(f"not learned: {listed(names)}, {UNNAMED}"))


_OPTIONS = MODEL_OPTIONS | {x: JOB_OPTIONS[x] for x in ("freeze", "ignore", "negative_rate")}


@checked(without_train_only(_OPTIONS))
def revise(
    folder: PathLike,
    data: Dataset | None = None,
    *,
    memory: Size | None = None,
    path: PathLike | None = None,
    threads: int | None = None,
    device: str = "cpu",
    device_memory: Size | None = None,
    precision: str = "fp32",
    verbose: bool = True,
    **options: Unpack[ReviseOptions],
) -> Model:
    """Opens a saved model with changes, as `train(init_from=folder)` does before its first step.

    The model gains the features that `data` names in `dense`, `sparse` or `features`, and loses
    the columns that it ignores or lacks. The options are `train`'s for a model, such as `lr`,
    `min_count`, `model` and `hidden`, and `freeze`, `ignore` and `negative_rate`. The other
    arguments are those of `load`. The folder is only read.
    """
    if not isinstance(data, Dataset | None):
        raise TypeError(f"data must be a Dataset, which names the new columns, not {type(data)}")
    given = None if data is None else inner(data)
    revision = Revision(model_folder(folder), options, given, in_place=False)
    model = revision.open(memory, path, threads, device, device_memory, precision)
    if verbose:
        say("\n".join(revision.lines))
    return model
