"""The HTTP side, as an ASGI application."""

import asyncio
import re
import time
import zlib
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, TypeAlias

import msgspec

from . import http_tensors, metrics, tensors
from .limits import BODY_SECONDS, Refusal
from .predicting import predict, predict_here
from .recommending import recommend
from .service import Served, Service

_Headers: TypeAlias = dict[bytes, bytes]
_Receive: TypeAlias = Callable[[], Awaitable[Any]]
_Send: TypeAlias = Callable[[Any], Awaitable[None]]

# A body that came in one piece is in its request's scope, and is not received.
WHOLE_BODY = "embertide.body"

_ROUTES = {
    "/predict": "predict",
    "/recommend": "recommend",
    "/metrics": "metrics",
    "/v2": "server_metadata",
    "/v2/": "server_metadata",
    "/v2/health/live": "live",
    "/v2/health/ready": "ready",
}
_MODEL = re.compile(r"/v2/models/([^/]+)(?:/versions/([^/]+))?(/ready|/infer|)")
_MODEL_ROUTES = {"": "model_metadata", "/ready": "model_ready", "/infer": "infer"}
_POSTED = ("predict", "recommend", "infer")
_WINDOWS = {b"gzip": 31, b"x-gzip": 31, b"deflate": 15}
_JSON = (b"content-type", b"application/json")
_HINTS = {401: (b"www-authenticate", b"Bearer"), 503: (b"retry-after", b"1")}


class _Answer(NamedTuple):
    body: bytes
    revision: str | None
    status: int = 200
    headers: tuple[tuple[bytes, bytes], ...] = (_JSON,)


class Routes:
    def __init__(self, service: Service) -> None:
        self._service = service

    async def __call__(self, scope: Any, receive: _Receive, send: _Send) -> None:
        started, service = time.perf_counter(), self._service
        route, model = _ROUTES.get(scope["path"], "other"), (None, None)
        if route == "other" and (found := _MODEL.fullmatch(scope["path"])):
            route, model = _MODEL_ROUTES[found[3]], found.group(1, 2)  # type: ignore[assignment]
        try:
            answer = await self._answer(scope, receive, route, model)
        except Exception as error:
            answer = _refused(Refusal.of(error), route, service.revision_name())
        headers = [*answer.headers, (b"content-length", b"%d" % len(answer.body))]
        if answer.revision:
            headers.append((b"embertide-revision", answer.revision.encode()))
        if service.draining or answer.status == 408:
            headers.append((b"connection", b"close"))
        service.metrics.note_request("http", route, answer.status, time.perf_counter() - started)
        await send({"type": "http.response.start", "status": answer.status, "headers": headers})
        await send({"type": "http.response.body", "body": answer.body})

    async def _answer(self, scope: Any, receive: _Receive, route: str, model: Any) -> _Answer:
        service, headers = self._service, dict(scope["headers"])
        if route not in ("live", "ready"):  # an orchestrator's probes have no token
            service.authorise(headers.get(b"authorization", b""))
        if route == "other":
            known = "/predict, /recommend, /metrics and /v2"
            raise Refusal(404, f"there is no route {scope['path']!r}; there are {known}")
        if scope["method"] not in (methods := _methods(route)):
            raise Refusal(405, f"this route takes {methods[0]}, not {scope['method']}")
        if route not in _POSTED:
            return self._looked_up(route, model)
        service.limits.check_body(int(headers.get(b"content-length", 0)))
        parts: list[bytes] = []
        try:
            if WHOLE_BODY not in scope:
                await self._read(receive, parts)
            if body := scope.pop(WHOLE_BODY, None):  # which may have come meanwhile
                service.hold(len(body))
                parts.append(body)
            if route == "predict" and b"content-encoding" not in headers:
                served = service.served()
                return _Answer(await predict(service, served, b"".join(parts)), served.revision)
            answer: _Answer = await service.workers.run(self._work, route, model, headers, parts)
            return answer
        finally:
            service.hold(-sum(map(len, parts)))

    async def _read(self, receive: _Receive, parts: list[bytes]) -> None:
        size, more = 0, True
        try:
            async with asyncio.timeout(BODY_SECONDS):
                while more:
                    if (message := await receive())["type"] != "http.request":
                        raise Refusal(400, "the caller left before the body's end")
                    self._service.limits.check_body(size := size + len(message["body"]))
                    self._service.hold(len(message["body"]))
                    parts.append(message["body"])
                    more = message["more_body"]
        except TimeoutError:
            raise Refusal(408, f"the body took over {BODY_SECONDS} seconds to arrive") from None

    def _work(self, route: str, model: Any, headers: _Headers, parts: list[bytes]) -> _Answer:
        served = self._service.served(*model)
        body = self._inflated(b"".join(parts), headers.get(b"content-encoding", b"").lower())
        if route == "infer":
            return self._inferred(served, body, headers.get(http_tensors.LENGTH_HEADER))
        if route == "recommend":
            return _Answer(recommend(self._service, served, body), served.revision)
        return _Answer(predict_here(self._service, served, body), served.revision)

    def _inferred(self, served: Served, body: bytes, json_length: bytes | None) -> _Answer:
        reply, length = http_tensors.answer(self._service, served, body, json_length)
        if length is None:
            return _Answer(reply, served.revision)
        kind = (b"content-type", b"application/octet-stream")
        headers = (kind, (http_tensors.LENGTH_HEADER, b"%d" % length))
        return _Answer(reply, served.revision, headers=headers)

    def _inflated(self, body: bytes, encoding: bytes) -> bytes:
        if encoding in (b"", b"identity"):
            return body
        name = encoding.decode("latin-1")
        if encoding not in _WINDOWS:
            raise Refusal(415, f"Content-Encoding may be gzip or deflate, not {name!r}")
        stream = zlib.decompressobj(_WINDOWS[encoding])
        try:
            inflated = stream.decompress(body, self._service.limits.body + 1)
        except zlib.error as error:
            raise ValueError(f"the body is not {name} data: {error}") from None
        self._service.limits.check_body(len(inflated), "the inflated body's")
        if not stream.eof or stream.unused_data:
            raise ValueError(f"the body is not one whole {name} stream")
        return inflated

    def _looked_up(self, route: str, model: Any) -> _Answer:
        service, revision = self._service, self._service.revision_name()
        if route == "metrics":
            kind = (b"content-type", metrics.CONTENT_TYPE.encode())
            return _Answer(service.metrics.text(), revision, headers=(kind,))
        if route in ("ready", "model_ready"):
            service.served(*model)
            if service.draining:
                raise Refusal(503, "the server is stopping")
        reply: dict[str, Any]
        if route == "model_metadata":
            reply = tensors.model_metadata(service, served := service.served(*model))
            revision = served.revision
        elif route == "model_ready":
            reply = {"name": service.name, "ready": True}
        elif route == "server_metadata":
            reply = tensors.server_metadata()
        else:
            reply = {"live": True, route: True}
        return _Answer(msgspec.json.encode(reply), revision)


def _methods(route: str) -> tuple[str, ...]:
    return ("POST",) if route in _POSTED else ("GET", "HEAD")


def _refused(refusal: Refusal, route: str, revision: str | None) -> _Answer:
    hints = _HINTS | {405: (b"allow", ", ".join(_methods(route)).encode())}
    headers = (_JSON, hints[refusal.status]) if refusal.status in hints else (_JSON,)
    body = msgspec.json.encode({"error": refusal.cause})
    return _Answer(body, None if refusal.status == 401 else revision, refusal.status, headers)
