"""Describes a saved folder or a data set."""

import json
import os
from typing import Any

from . import _core
from ._arguments import PathLike
from ._data.dataset import Dataset
from ._data.schema import Schema

MANIFEST = "embertide.json"


def inspect(path: PathLike, *, label: str | None = None) -> dict[str, Any]:
    """What a saved model, a saved store or data files hold. The member `kind` says which.

    For data, `label` helps to tell the other columns' roles, as it does in training.
    """
    if os.path.exists(os.path.join(path, MANIFEST)):
        return _saved(os.fspath(path))
    data = Dataset(path, label)
    splits = data._source.checked_splits([], data.schema._expected())
    return {
        "kind": "data",
        "files": len(splits),
        "rows": sum(split.rows for split in splits),
        "rows_estimated": any(split.delimited for split in splits),
        "sampled_rows": data.schema._settings["sampled_rows"],
        "columns": data.schema._describe(),
    }


def _saved(folder: str) -> dict[str, Any]:
    content = json.loads(_core.read_manifest(folder))
    store = content["store"]
    tables = [{**table.pop("settings"), **table} for table in store["tables"]]
    result = {
        "kind": content["kind"],
        "steps": store["steps"],
        "seed": store["seed"],
        "keys": sum(table["keys"] for table in tables),
        "bytes": sum(entry.stat().st_size for entry in os.scandir(folder) if entry.is_file()),
        "tables": tables,
    }
    if content["kind"] == "model":
        definition = content["definition"]
        result |= {
            "model": definition["type"],
            "layers": definition["layers"],
            "columns": Schema(definition["schema"])._describe(),
        }
    return result
