"""What `train` chooses by itself, for a job that does not give its epochs."""

from ..._base.face import inner
from ..._base.options import Values, flag
from ..._data.reading.dataset import Dataset
from ..._model.fit.plan import AUTO, Plan
from ..._model.fit.search import one_epoch_reason
from .named_model import MODELS, Naming

# These say how to train, or count what comes in one pass. With one of them the default is an epoch.
_STEERING = (
    *("init_from", "max_steps", "warmup_steps", "decay", "eval_every", "patience"),
    *("plateau_factor", "optimizer", "lr", "l2", "table_lr", "table_l2", "row_decay"),
    "expire_after",
)


def _steering(values: Values) -> list[str]:
    found = [flag(name) for name in _STEERING if name in values]
    found += ["a [tables] section"] * bool(values.get("tables"))
    found += ["a graph's file"] * (values.get("model", Naming.model) not in MODELS)
    found += ["--min-count"] * (values.get("min_count", 1) > 1)
    return found + ["--no-shuffle"] * (not values.get("shuffle", True))


def default_epochs(values: Values, plan: Plan) -> str:
    """Sets the plan's. If that is one epoch, it returns the reason."""
    if "epochs" in values:
        return ""
    if given := _steering(values):
        return f"since {given[0]} is given; --epochs takes another number, or auto"
    plan.epochs = AUTO
    return ""


def default_bins(values: Values, plan: Plan, data: Dataset) -> None:
    """A graph from a file names its features, so it would not read them."""
    if "bins" not in values and values.get("model", Naming.model) in MODELS:
        inner(data).bins = plan.epochs == AUTO and not one_epoch_reason(data)
