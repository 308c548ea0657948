"""A dataset as a prompt or a notebook shows it, from what is known without reading on."""

from ..._base.face import inner
from ..._base.markup import Grid, in_notebook
from ..._base.messages import counted, listed, printable
from ..schema.display import features_grid
from ..schema.schema import Schema
from .data import Data


def data_text(data: Data) -> str:
    first, files = data.choices.first, len(data.source.files)
    origin = printable(first.name) + (f" and {counted(files - 1, 'more file')}" * (files > 1))
    if data.division:
        origin = f"the {'held-out' if data.division['held'] else 'training'} rows of {origin}"
    parts = [origin]
    if first.rows_exact and files <= 1 and not data.division:
        parts.append(counted(first.rows, "row"))
    parts.append(counted(len(first.columns), "column"))
    if labels := [each.column for each in data.choices.labels_to_learn]:
        parts.append(f"label {listed(labels)}")
    return ", ".join([*parts, f"batches of {data.batch_size:,}"])


def data_html(data: Data, schema: Schema | None) -> str:
    """Before it has inferred its `schema`, only the roles that were given are known."""
    given = [[name, data.choices.roles.get(name, "")] for name in data.choices.first.columns]
    grid = features_grid(inner(schema)) if schema else Grid("Columns", ["column", "role"], given)
    return in_notebook(f"Dataset: {data_text(data)}", [grid], folded=True)
