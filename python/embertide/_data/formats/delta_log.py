"""The live files of a Delta Lake table, as the `deltalake` package reads them from its log."""

import contextlib
import json
import os
import re
import shutil
import urllib.parse
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from ..._base.extras import optional
from ..._base.messages import listed
from ..._base.output import writing
from ..._base.scratch import scratch
from .delta import DeltaFile
from .files import File
from .folders import Folders, LocalFolders
from .split import naming

LOG = "_delta_log"

# Those that change nothing in how the files are read, and the two that `DeltaSplit` handles.
_FEATURES = re.compile(
    r"columnMapping|deletionVectors|timestampNtz|v2Checkpoint|vacuumProtocolCheck"
    r"|(typeWidening|variantType)(-preview)?"
)


def live_files(folders: Folders, table: str, root: str) -> dict[str, File]:
    """By path, in order."""
    name = folders.shown(table)
    deltalake = optional("deltalake", "delta", f"{name} is a Delta Lake table, which")
    with _local_log(folders, table) as local, naming(f"the Delta Lake log of {name}", Exception):
        state = deltalake.DeltaTable(Path(local).as_uri())
        features = state.protocol().reader_features or ()
        if unknown := [each for each in features if not _FEATURES.fullmatch(each)]:
            raise ValueError(f"the table needs {listed(unknown)}; pass it as Arrow")
        schema = pa.schema(state.schema().to_arrow())
        by_id = state.metadata().configuration.get("delta.columnMapping.mode") == "id"
        actions = pa.table(state.get_add_actions())
        masks = {}
        for batch in pa.RecordBatchReader.from_stream(state.deletion_vectors()):
            for uri, mask in zip(batch["filepath"], batch["selection_vector"], strict=True):
                masks[os.path.relpath(_path_of(uri.as_py()), local)] = mask.values
        values = {
            column: actions[f"partition.{column}"].cast(pa.string()).to_pylist()
            for actions in [actions.flatten()] * bool(actions.num_rows)
            for column in state.metadata().partition_columns
        }
    files: dict[str, File] = {}
    for number, uri in enumerate(actions["path"].to_pylist() if actions.num_rows else ()):
        relative = _path_of(uri)
        # A clone names the files of another table.
        path = relative if "://" in uri else os.path.join(table, relative)
        files[path] = DeltaFile(
            **vars(folders.file(path, root)),
            table=table,
            schema=schema,
            by_id=by_id,
            values={column: each[number] for column, each in values.items()},
            kept=masks.pop(os.path.relpath(os.path.join(local, relative), local), None),
        )
    if masks:
        raise ValueError(f"{name} deletes rows of {min(masks)}, which is not among its files")
    return {path: files[path] for path in sorted(files, key=lambda each: each.split("/"))}


def _path_of(uri: str) -> str:
    return urllib.parse.unquote(re.sub(r"^\w+://", "", uri))


@contextlib.contextmanager
def _local_log(folders: Folders, table: str) -> Iterator[str]:
    """deltalake would need credentials of its own, and knows fewer file systems than pyarrow."""
    if isinstance(folders, LocalFolders):
        yield os.path.realpath(table)
        return
    with scratch("embertide-delta-", None) as copy:
        for name in _needed(folders, table):
            file, target = folders.file(os.path.join(table, name), table), Path(copy, name)
            target.parent.mkdir(parents=True, exist_ok=True)
            with (
                naming(file.name),
                writing(str(target)),
                file.open() as raw,
                target.open("wb") as out,
            ):
                shutil.copyfileobj(raw, out, 8 << 20)
        yield os.path.realpath(copy)


def _needed(folders: Folders, table: str) -> Iterator[str]:
    """The log from its last checkpoint on, and the files that say which rows are deleted."""
    outer = folders.names(table) or ()
    first = 0
    if folders.exists(hint := os.path.join(table, LOG, "_last_checkpoint")):
        with naming(folders.shown(hint), Exception), folders.file(hint, table).open() as raw:
            first = int(json.loads(raw.read())["version"])
    for name in folders.names(os.path.join(table, LOG)) or ():
        if re.match(r"\d{20}\..*(json|parquet)$", name) and int(name[:20]) >= first:
            yield os.path.join(LOG, name)
    for folder in ("", os.path.join(LOG, "_sidecars"), *outer):
        for name in folders.names(os.path.join(table, folder) if folder else table) or ():
            if name.startswith("deletion_vector_") or folder.endswith("_sidecars"):
                yield os.path.join(folder, name)
