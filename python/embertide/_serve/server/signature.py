"""What a served model takes and gives."""

import json
from typing import Any

from ..._base.face import inner
from ..._graph.parts import fields_of
from ..._model.unknown_ids import UnknownIds
from ..predictor import Predictor

OUTPUT = "score"


class Signature:
    """It holds for an export and for all its deltas."""

    def __init__(self, predictor: Predictor) -> None:
        text, schema = inner(predictor).definition(), inner(predictor.schema)
        self.lists = schema.list_columns()
        self.recommends = schema.of_events
        self.outputs = predictor.schema.outputs
        self.unbounded = {x["name"] for x in schema.labels if x.get("task") == "regression"}
        self.unknown = UnknownIds(lambda: text)
        columns = {each["name"]: each.get("column", each["name"]) for each in schema.sparse}
        self.field_columns = [columns[name] for name, _ in fields_of(json.loads(text))]
        kinds = _kinds(schema.dense, schema.sparse)
        # A column that only leads to others, such as a join's key, takes any id.
        names = () if self.recommends else predictor.columns
        self.inputs = [_tensor(name, *kinds.get(name, ("BYTES",))) for name in names]
        self.output = _tensor(OUTPUT, "FP32", *[len(self.outputs)] * (len(self.outputs) > 1))


def _tensor(name: str, datatype: str, *row_shape: int) -> dict[str, Any]:
    return {"name": name, "datatype": datatype, "shape": [-1, *row_shape]}


def _kinds(dense: list[dict[str, Any]], sparse: list[dict[str, Any]]) -> dict[str, tuple[Any, ...]]:
    """For each column, the datatype that suits it and the shape of a row's values."""
    kinds: dict[str, tuple[Any, ...]] = {}
    for each in dense:
        width = [each["width"]] * (each["width"] > 1)
        kinds[each["column"]] = ("BYTES",) if each.get("split") else ("FP32", *width)
    for each in sparse:
        shape = [-1] * bool(each.get("is_list"))
        if each["type"] == "buckets":
            kinds.setdefault(each["column"], ("FP32",))
        elif each["type"] == "ids" and not each.get("split"):
            kinds[each["column"]] = ("INT64" if each.get("by_value") else "BYTES", *shape)
            if each.get("weights"):
                kinds[each["weights"]] = ("FP32", *shape)
    return kinds
