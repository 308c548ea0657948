"""Starts to read a job's data while its model is built."""

import contextlib

from ... import _core
from ..._base.face import inner
from ..._base.options import Values
from ..._data.reading.background import running
from ..._data.reading.dataset import Dataset
from ..._model.fit.plan import AUTO, Plan
from ..._model.fit.search import one_epoch_reason


def read_ahead(values: Values, plan: Plan, dataset: Dataset, job: contextlib.ExitStack) -> None:
    """For a new model. It does nothing where the model or trials have a say in what is read."""
    data, schema = inner(dataset), dataset.schema
    waits_for_model = values.get("memory") or plan.keep_spelling or inner(schema).history
    # If the model is refused, a thread that waits for a pipe would hold the error back.
    if waits_for_model or data.streams > 1 or data.choices.first.once:
        return
    if plan.epochs == AUTO and not one_epoch_reason(dataset):
        return
    plan.reading = data.open(schema, _core.Targets.weighted_labels, values.get("threads") or 0)
    job.enter_context(running(plan.reading.head_start(data.read_order(schema, 0, 0))))
