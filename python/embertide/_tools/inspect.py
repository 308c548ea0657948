"""Describes a saved folder or a data set."""

import os
from typing import Annotated, Any, Unpack

from .._base.keywords import InspectOptions
from .._base.options import Path, Whole, checked, declared
from .._base.results import Result
from .._base.signatures import keywords_of, spelled_out
from .._data.reading.dataset import Dataset
from .._data.schema.description import Description
from .._model.checkpoints import checkpoints, is_saved, manifest
from .._model.export import describe
from .._tables.table import table_settings
from ..features import Label
from .row_sizes import savings
from .survey import SURVEYED_ROWS, survey
from .training.named_model import MODEL_OPTIONS
from .training.options import COLUMN_OPTIONS, Config, with_config, with_labels

_OF_LABELS = {name: each for name, each in keywords_of(Label).items() if name in declared(Label)}


@spelled_out(keywords_of(Dataset) | _OF_LABELS)
@checked()
def inspect(
    source: Annotated[object, Path("a saved folder, or data", "PATH", many=True, positional=True)],
    *,
    max_rows: Annotated[int, Whole("the most rows of data to read")] = SURVEYED_ROWS,
    config: Config = None,
    **options: Unpack[InspectOptions],
) -> dict[str, Any]:
    """What a saved model, a store, an export, a delta or data holds. The member `kind` says which.

    It verifies every checksum of what is saved, and raises ValueError for a damaged file.
    Of data it reads up to `max_rows` rows. The options are a `Dataset`'s, such as `label`, which
    helps to tell the other columns' roles as it does in training. `config` is a job.toml, and
    `positive`, `threshold` and `task` are for the labels, as in `train`.
    """
    values = with_labels(with_config(options, config, COLUMN_OPTIONS))
    if isinstance(source, str | os.PathLike) and (is_saved(source) or checkpoints(source)):
        return Result(_saved(os.fspath(source)))
    found = survey(source if isinstance(source, Dataset) else Dataset(source, **values), max_rows)
    return Result(found | _data_savings(found["columns"]))


def _data_savings(columns: list[dict[str, Any]]) -> dict[str, Any]:
    """For the ids that were read, in the tables that `train` makes by default."""
    default = MODEL_OPTIONS["dim"].default
    return savings(
        (table_settings("", each.get("dim", default), None, None, 1, None, "fp32"), keys)
        for each in columns
        if each["role"] == "sparse"
        if (keys := min(each.get("distinct", 0), each.get("hash_size") or 2**64))
    )


def _file_sizes(folder: str) -> dict[str, int]:
    return {entry.name: entry.stat().st_size for entry in os.scandir(folder) if entry.is_file()}


def _table(saved: dict[str, Any]) -> dict[str, Any]:
    """The tiers are those of the moment of saving."""
    settings: dict[str, Any] = saved.pop("settings")
    size = saved.pop("record_bytes")
    return (
        {"rows": "fp32"}
        | settings
        | saved
        | {
            "bytes_in_memory": saved["keys_in_memory"] * size,
            "bytes_on_disk": (saved["keys"] - saved["keys_in_memory"]) * size,
        }
    )


def _checkpoints(paths: list[str], current: dict[str, int]) -> dict[str, Any]:
    """Checkpoints share segments, so each is charged for those that nothing newer has."""
    seen, found = set(current), []
    for path in reversed(paths):
        sizes = _file_sizes(path)
        held = sum(size for name, size in sizes.items() if name not in seen)
        steps = manifest(path, sizes != current)["store"]["steps"]
        found.append({"path": path, "steps": steps, "held_bytes": held})
        seen |= set(sizes)
    return {"checkpoints": found[::-1], "checkpoint_bytes": sum(c["held_bytes"] for c in found)}


def _saved(folder: str) -> dict[str, Any]:
    kept = checkpoints(folder)
    current = folder if is_saved(folder) else kept[-1]
    content = manifest(current, verify=True)
    if "store" not in content:
        return describe(current) | {"checksums": "verified"} | _model(content["definition"])
    store, sizes = content["store"], _file_sizes(current)
    tables = [_table(table) for table in store["tables"]]
    result = {
        "kind": content["kind"],
        "path": current,
        "checksums": "verified",
        "steps": store["steps"],
        "seed": store["seed"],
        "keys": sum(table["keys"] for table in tables),
        "bytes": sum(sizes.values()),
        "dead_bytes": sum(
            sizes[each["file"]] * (each["records"] - each["live"]) // each["records"]
            for shard in store["shards"]
            for each in shard["segments"]
        ),
        "tables": tables,
        **savings((table, table["keys"]) for table in tables),
        **_checkpoints(kept, sizes),
    }
    return result | _model(content["definition"]) if content["kind"] == "model" else result


def _model(definition: dict[str, Any]) -> dict[str, Any]:
    return {
        "model": definition["type"],
        "layers": definition["layers"],
        "columns": Description(definition["schema"]).records(),
    }
