"""Servers on loopback, requests of 100 candidates, and wrk to send them."""

import contextlib
import http.client
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

CANDIDATES = 100
CONNECTIONS = 16
EMBERTIDE = [sys.executable, "-m", "embertide"]


def rankings(table: pa.Table) -> Iterator[tuple[pa.Table, pa.Table]]:
    """Each request's shared row and its candidates. Every other column is the user's."""
    names = [name for name in table.column_names if name != "click"]
    for start in range(0, len(table) - CANDIDATES + 1, CANDIDATES):
        rows = table[start : start + CANDIDATES]
        yield rows.select(names[::2])[:1], rows.select(names[1::2])


def _posted(path: str, body: bytes, *headers: str) -> bytes:
    lines = [f"POST {path} HTTP/1.1", "Host: 127.0.0.1", f"Content-Length: {len(body)}", *headers]
    return "\r\n".join([*lines, "", ""]).encode() + body


def as_json(shared: pa.Table, rows: pa.Table) -> bytes:
    body = {"rows": rows.to_pylist(), "shared": shared.to_pylist()[0]}
    return _posted("/predict", json.dumps(body).encode(), "Content-Type: application/json")


def as_tensors(shared: pa.Table, rows: pa.Table) -> bytes:
    arrays = {name: part[name].to_numpy() for part in (shared, rows) for name in part.column_names}
    inputs = [
        {
            "name": name,
            "datatype": {"int64": "INT64", "float32": "FP32"}[each.dtype.name],
            "shape": each.shape,
            "parameters": {"binary_data_size": each.nbytes},
        }
        for name, each in arrays.items()
    ]
    text = json.dumps({"inputs": inputs}).encode()
    body = text + b"".join(each.tobytes() for each in arrays.values())
    return _posted("/v2/models/model/infer", body, f"Inference-Header-Content-Length: {len(text)}")


def write_requests(folder: Path, requests: Sequence[bytes]) -> Path:
    folder.mkdir()
    for number, request in enumerate(requests):
        (folder / str(number)).write_bytes(request)
    return folder


def ask(port: int, request: bytes) -> bytes:
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(request)
        (answer := http.client.HTTPResponse(connection)).begin()
        if answer.status != 200:
            raise ConnectionError(answer.read().decode())
        return answer.read()


@contextlib.contextmanager
def running(command: Sequence[object], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def server(command: Sequence[object], first: bytes, **options: Any) -> Iterator[tuple[int, int]]:
    """Gives its port and process id, once it has answered the `first` request."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with running([*command, "--port", port], stdout=subprocess.DEVNULL, **options) as process:
        deadline = time.monotonic() + 120
        while True:
            try:
                ask(port, first)
                break
            except ConnectionError:
                if process.poll() is not None or time.monotonic() > deadline:
                    raise
                time.sleep(0.2)
        yield port, process.pid


def wrk(
    ports: Sequence[int], requests: Path, seconds: int, connections: int = CONNECTIONS
) -> dict[str, float]:
    """The connections are shared evenly among the ports. Times are in milliseconds."""
    script = Path(__file__).with_suffix(".lua")
    flags = f"-t{len(ports)} -c{connections} -d{seconds}s --timeout 10s".split()
    printed = subprocess.check_output(
        ["wrk", *flags, "-s", script, f"http://127.0.0.1:{ports[0]}", "--", requests],
        env=os.environ | {"PORTS": " ".join(map(str, ports))},
    )
    return json.loads(printed.splitlines()[-1])
