"""Writes a trained model in the forms that serving takes."""

import contextlib
import os
from collections.abc import Iterator
from typing import Annotated, Any, Literal, TypeAlias

from .. import _core
from .._base.arguments import PathLike, absolute
from .._base.extras import optional
from .._base.face import inner
from .._base.messages import note
from .._base.options import Choice, Path, checked
from .._base.output import drafting
from .._base.results import Result
from .._base.signals import unwinding_on_signals
from .._base.sizes import Bytes, Size, size_in_bytes
from .._data.schema.schema import Schema
from .checkpoints import manifest, model_folder
from .parquet_tables import write_parts, write_tables
from .spelling import Speller, keeps_spelling

Rows: TypeAlias = Literal["fp32", "fp16", "int8"]
Format: TypeAlias = Literal["embertide", "onnx", "parquet"]

SORT_BYTES = 256 << 20
LEAST_SORT_BYTES = 64 << 10
WORKING_BYTES = 32 << 20  # the files' buffers, and the network


@checked()
def export(
    model: Annotated[
        PathLike, Path("a folder that train wrote, or a checkpoint", "MODEL", positional=True)
    ],
    out: Annotated[PathLike, Path("a folder, or a file for ONNX", "PATH")],
    rows: Annotated[
        Rows | None,
        Choice(
            "the type of the rows' numbers (default: fp32, or that of an export given as --since)"
        ),
    ] = None,
    *,
    since: Annotated[
        PathLike | None, Path("write the delta from this checkpoint or export", "OLDER")
    ] = None,
    format: Annotated[
        Format, Choice("onnx is the network, and parquet the tables (default: by --out)")
    ] = "embertide",
    memory: Size | None = None,
    process_memory: Annotated[
        Size | None, Bytes("cap on resident memory, such as 500MB", name="memory")
    ] = None,
) -> dict[str, Any]:
    """Writes a saved model or a checkpoint for a `Predictor`, without loading it.

    With `since`, an earlier checkpoint or export, it writes the delta from that. `rows` defaults to
    that export's, or else to "fp32". `memory` is for sorting rows, or else `process_memory` caps
    the whole process. The `format` "onnx" writes the network to a file, and "parquet" each table to
    a folder; those take an export as `model` too.
    """
    if not isinstance(model, str | os.PathLike):
        raise TypeError(f"model must be a saved model's folder, not {model!r}; see Model.export")
    if format != "embertide" and (since is not None or rows not in (None, "fp32")):
        raise ValueError(f"the format {format} takes no since, and no rows but fp32")
    sort_bytes = _sort_bytes(memory, process_memory)
    folder, target = model_folder(model), absolute(out)
    if "://" in os.fspath(out):
        raise ValueError(f"cannot write {out}: the output must be local")
    if format == "embertide":
        base = None if since is None else model_folder(since)
        coding = rows or (manifest(base).get("coding", "fp32") if base else "fp32")
        with unwinding_on_signals():
            _core.export_model(folder, target, coding, base, sort_bytes)
        return Result(describe(target), path=os.fspath(out))
    saved = manifest(folder)
    if saved["kind"] not in ("model", "export"):
        raise ValueError(f"{model} holds a {saved['kind']}, not a model or an export")
    if format == "onnx":
        return Result(_write_onnx(folder, saved["definition"], os.fspath(out)))
    if saved.get("coding", "fp32") != "fp32":
        note("%s has %s rows, so the vectors have that precision", model, saved["coding"])
    speller = Speller(folder, saved["definition"]) if keeps_spelling(saved) else None
    with _as_export(folder, saved["kind"], target, sort_bytes) as source:
        result = write_tables(source, saved["definition"]["tables"], os.fspath(out), speller)
        if inner(Schema(saved["definition"]["schema"])).of_events:
            result["files"]["item_vectors"] = _write_item_vectors(source, saved, os.fspath(out))
        return Result(result)


def _write_item_vectors(export: str, saved: dict[str, Any], out: str) -> str:
    from .retrieval.asking import Asking, Retriever, Towers

    towers = Towers(_core.Predictor(export, 0), Schema(saved["definition"]["schema"]))
    path = os.path.join(out, "item_vectors.parquet")
    write_parts(path, Asking(Retriever(towers), {}).item_vectors())
    return path


def _sort_bytes(memory: Size | None, process_memory: Size | None) -> int:
    if process_memory is None:
        sort_bytes = SORT_BYTES if memory is None else size_in_bytes(memory)
        if sort_bytes < LEAST_SORT_BYTES:
            raise ValueError(f"memory must be at least {LEAST_SORT_BYTES} bytes, not {sort_bytes}")
        return sort_bytes
    if memory is not None:
        raise ValueError("export takes memory or process_memory, not both")
    taken = _core.resident_memory() + WORKING_BYTES
    if (free := size_in_bytes(process_memory) - taken) < WORKING_BYTES:
        least = _core.size_text(taken + WORKING_BYTES)
        raise ValueError(f"--memory must be at least {least}")
    return free // 2  # since a growing buffer may hold twice its rows


def describe(folder: str) -> dict[str, Any]:
    """Of an export or a delta."""
    content = manifest(folder)
    parts = [content[name] for name in ("rows", "removed") if name in content]
    tables = [
        table | dict(zip(("keys", "removed_keys"), (each["keys"] for each in own), strict=False))
        for table, *own in zip(
            content["definition"]["tables"], *(part["tables"] for part in parts), strict=True
        )
    ]
    files = [part[name] for part in parts for name in ("hashes", "rows", "checksums")]
    result = {
        "kind": content["kind"],
        "path": folder,
        "coding": content["coding"],
        "steps": content["revision"]["steps"],
        "keys": sum(table["keys"] for table in tables),
        "bytes": sum(each["bytes"] for each in [*files, content["network"]["weights"]]),
        "row_bytes": content["rows"]["rows"]["bytes"],
        "tables": tables,
    }
    if "since" in content:
        result["since_steps"] = content["since"]["steps"]
        result["removed_keys"] = sum(table["removed_keys"] for table in tables)
    return result


def scratch_beside(out: str) -> contextlib.AbstractContextManager[str]:
    """The output's own disk is the one that is known to have room."""
    return drafting(os.path.normpath(out), prefix=".embertide-export-")


@contextlib.contextmanager
def _as_export(folder: str, kind: str, out: str, sort_bytes: int) -> Iterator[str]:
    """A saved model's rows are not in order of table, and an export's are."""
    if kind == "export":
        yield folder
        return
    with scratch_beside(out) as scratch:
        _core.export_model(folder, scratch, "fp32", None, sort_bytes)
        yield scratch


def _write_onnx(folder: str, definition: dict[str, Any], out: str) -> dict[str, Any]:
    optional("onnx", "onnx", "an export to ONNX")
    from .._graph.onnx_network import write_network

    return write_network(definition, _core.saved_parameters(folder), out)
