"""Opens a saved model or an export, and data for it, within a cap on the process's memory."""

import functools
from typing import Annotated, TypeAlias

from .. import _core
from .._base.arguments import PathLike
from .._base.face import inner
from .._base.messages import note
from .._base.options import Path, Values, arguments, declared
from .._data.formats.options import TextOptions
from .._data.reading.dataset import Dataset, for_one_call
from .._data.schema.schema import Schema
from .._model.analysis.subject import EXPORT_BATCH_SIZE
from .._model.checkpoints import manifest, model_folder
from .._model.live import trained_batch_size
from .._model.model import Model, load, read_saved_model
from .._serve.predictor import Predictor
from .._tables.device import Device
from .resources import MB, METRICS_BYTES, Resources, process_budget

Saved: TypeAlias = Annotated[
    PathLike, Path("a folder that train or export wrote", "MODEL", positional=True)
]
OPTIONS = {"join": declared(Dataset)["join"]} | declared(TextOptions, Resources, Device)
SPOOL_BYTES = 30 * MB  # for the parts that are sorted into segments


def open_export(folder: str, resources: Resources) -> Predictor:
    if resources.device.kind != "cpu":
        raise ValueError("an export is scored on the CPU; give --device the model itself")
    return Predictor(folder, threads=resources.threads)


class Opening:
    """`values` are of `OPTIONS`. A `sample` is the most rows that will be held at once."""

    def __init__(
        self,
        model: PathLike,
        source: object,
        values: Values,
        *,
        skip_bad_rows: bool = False,
        sample: int | None = None,
    ) -> None:
        self._folder, self._resources = model_folder(model), Resources.of(values)
        saved = manifest(self._folder)
        if saved["kind"] == "export":
            batch_size = EXPORT_BATCH_SIZE
        else:
            batch_size = trained_batch_size(read_saved_model(self._folder)["progress"])
        self._exported = saved["kind"] == "export"
        self._schema = Schema(saved["definition"]["schema"])
        read: Values = arguments(TextOptions, values) | {"join": values.get("join")}
        self.data = for_one_call(
            Dataset(
                source, None, batch_size, shuffle_window=sample, skip_bad_rows=skip_bad_rows, **read
            )
        )
        self._held = 0  # bytes

    def model(
        self, *, metrics: bool, row_by_row: bool = False, sampled: bool = False
    ) -> Model | Predictor:
        resources = self._resources
        if not self._exported:
            make = functools.partial(load, self._folder)
            held = self._held + row_by_row * SPOOL_BYTES
            return resources.open(
                make, self._schema, self.data, shuffled=sampled, metrics=metrics, held=held
            )
        predictor = open_export(self._folder, resources)
        if resources.memory or resources.spill_dir:
            note(
                "an export's rows stay in the system's file cache, outside --memory and --spill-dir"
            )
        inner(self.data).frugal = resources.memory is not None
        return predictor

    def beside(self, other: PathLike) -> Model | Predictor:
        """A second one, on the CPU. It comes first, and gets half of what a cap leaves for rows."""
        folder, resources = model_folder(other), self._resources
        self._held = METRICS_BYTES * len(self._schema.labels)
        if manifest(folder)["kind"] == "export":
            return Predictor(folder, threads=resources.threads)
        read_saved_model(folder)
        if resources.memory is None:
            return load(folder, threads=resources.threads)
        taken = process_budget(resources.memory, self._schema, self.data, False, True).outside
        spare = resources.memory - taken - self._held - SPOOL_BYTES
        before = _core.resident_memory()
        try:
            share = max(spare if self._exported else spare // 2, 1)
            loaded = load(folder, share, resources.spill_dir, threads=resources.threads)
        except _core.BudgetError as error:
            raise _core.BudgetError(
                f"--memory leaves too little for the baseline, which gets {_core.size_text(share)} "
                f"of it: {error}"
            ) from None
        self._held += max(share - (_core.resident_memory() - before), 0)
        return loaded
