"""Features as a prompt, a notebook or `inspect` shows them."""

from typing import Any

from ..._base.markup import Grid
from ..._base.messages import counted, listed
from .description import Description


def schema_text(schema: Description) -> str:
    features = f"{len(schema.dense):,} dense and {counted(len(schema.sparse), 'sparse feature')}"
    return f"{listed(schema.names('labels'))} from {features}" if schema.labels else features


def features_grid(schema: Description) -> Grid:
    rows = [feature_row(each) for each in schema.records()]
    return Grid("Features", ["feature", "role", "why", "in the sample"], rows)


def feature_row(column: dict[str, Any]) -> list[object]:
    facts = [f"{column['empty']:.1%} missing"] if column.get("empty") else []
    if "distinct" in column:
        facts.append(f"{column['distinct']:,} distinct")
    if column.get("width", 1) > 1:
        facts.append(f"{column['width']} wide")
    elif "mean" in column:
        scale = "log " if column["log"] else ""
        facts.append(f"{scale}mean {column['mean']:.4g}, std {column['std']:.4g}")
    return [column["name"], column["role"], column["reason"], facts]
