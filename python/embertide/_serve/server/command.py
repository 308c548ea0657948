"""The options of the server, and its start."""

import os
import re
import threading
from typing import Annotated, Any

from ... import _core
from ..._base.arguments import MOST_THREADS, PathLike
from ..._base.extras import optional
from ..._base.options import Path, Text, Whole, checked
from .limits import Limits

_LIBRARIES = ("uvicorn", "httptools", "uvloop", "msgspec", "prometheus_client", "grpc")
_LONGEST_TOKEN = 4096


@checked()
def serve(
    folder: Annotated[
        PathLike, Path("an export, or a folder of published ones", "FOLDER", positional=True)
    ],
    *,
    host: Annotated[str, Text("the address to listen on", "HOST")] = "127.0.0.1",
    port: Annotated[
        int, Whole("the port for HTTP; 0 takes a free one", least=0, most=65535)
    ] = 8000,
    grpc_port: Annotated[
        int | None, Whole("serve gRPC too, on this port", least=0, most=65535)
    ] = None,
    name: Annotated[str, Text("the model's name in the Open Inference Protocol", "NAME")] = "model",
    token_file: Annotated[
        PathLike | None, Path("a file with the bearer token that callers must send", "FILE")
    ] = None,
    threads: Annotated[
        int | None, Whole("requests scored at once (default: one a core)", most=MOST_THREADS)
    ] = None,
    max_rows: Annotated[int, Whole("the most rows in a request")] = 100_000,
    max_body: Annotated[
        int, Whole("the most bytes in a request, once inflated", "BYTES", most=2**30)
    ] = 16 << 20,
    max_queue: Annotated[int, Whole("requests that may wait", least=0, most=10**6)] = 1024,
    stop: threading.Event | None = None,
) -> dict[str, Any]:
    """Answers requests by the newest revision in `folder`, until `stop` is set.

    On the main thread, SIGTERM and Ctrl-C set it too. It finishes the requests that it has taken,
    and returns the counts of `requests` and `errors`, and the last `revision`.
    """
    if "/" in name:
        raise ValueError(f"the model's name is part of a path, so it cannot hold '/': {name!r}")
    if "://" in os.fspath(folder) or os.path.isfile(folder):
        raise ValueError(
            f"cannot serve {folder}: give a local folder, of an export or of --publish"
        )
    token = None if token_file is None else _read_token(token_file)
    for library in _LIBRARIES:
        optional(library, "serve", "the server")
    from .running import run
    from .service import Service

    limits = Limits(max_rows, max_body, max_queue)
    service = Service(folder, name, token, limits, threads or _core.usable_cores())
    run(service, host, port, grpc_port, stop or threading.Event())
    return service.metrics.totals() | {"revision": service.revision_name()}


def _read_token(path: PathLike) -> bytes:
    with open(os.fspath(path), "rb") as file:
        start = file.read(4 * _LONGEST_TOKEN)
    # PowerShell's `echo` writes UTF-16.
    encoding = "utf-16" if start[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    token = start.decode(encoding, "replace").strip()
    if not re.fullmatch(rf"[!-~]{{1,{_LONGEST_TOKEN}}}", token):
        raise ValueError(
            f"{path} must hold one token, of up to {_LONGEST_TOKEN:,} visible ASCII characters"
        )
    return token.encode()
