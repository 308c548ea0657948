"""The server's life: listening, watching and draining."""

import asyncio
import contextlib
import ipaddress
import logging
import re
import socket
import threading
from collections.abc import AsyncIterator, Iterator

import uvicorn
import uvloop
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from ..._base.messages import note
from ..._base.progress import say
from ..._base.signals import taking_stop_signals
from .http_routes import WHOLE_BODY, Routes
from .limits import MOST_HEAD_BYTES
from .service import WATCH_SECONDS, Service
from .workers import THREAD_NAME

NOTICE_SECONDS = 0.5  # in which it is not ready, but still answers
DRAIN_SECONDS = 20
IDLE_SECONDS = 75  # longer than a load balancer's usual 60, so that it closes first
_BACKLOG = 2048
_UPGRADE = re.compile(rb"\w+ \S+ HTTP/1\.1(?:\r\n[^\r\n]+)*?\r\n(?=upgrade:)", re.IGNORECASE)


class _Connection(HttpToolsProtocol):
    """Uvicorn would keep headers of any size. It would also drop the body of a request that offers
    to upgrade to HTTP/2, as those of Java's client do. And it would copy a body twice more."""

    _head_bytes: int | None = 0  # None within a body

    def data_received(self, data: bytes) -> None:
        if self._head_bytes == 0 and (offer := _UPGRADE.match(data)):
            data = offer[0] + b"declined-" + data[offer.end() :]
        if self._head_bytes is not None:
            self._head_bytes += len(data)
        super().data_received(data)
        if (self._head_bytes or 0) > MOST_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"the headers are past the limit of {MOST_HEAD_BYTES:,} bytes")

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        if (b"content-length", b"%d" % len(body)) in self.headers:
            self.scope[WHOLE_BODY] = body  # type: ignore[literal-required]
        else:
            super().on_body(body)

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """They stop both protocols, so they are not Uvicorn's to take."""
        yield


def run(
    service: Service, host: str, port: int, grpc_port: int | None, stop: threading.Event
) -> None:
    # The signal may come while this thread holds the event's lock.
    stopping = taking_stop_signals(lambda _: threading.Thread(target=stop.set).start())
    with _listening(host, port) as listener, stopping, _notes_once():
        address = listener.getsockname()[0]
        if not ipaddress.ip_address(address).is_loopback and not service.has_token:
            note(
                "warning: whoever can reach %s on the network can call the model; "
                "give --token-file to require a token",
                address,
            )
        watcher = threading.Thread(target=service.watch, args=[stop], name="embertide-watch")
        watcher.start()
        try:
            uvloop.run(_serve(service, listener, grpc_port, stop))
        finally:
            stop.set()
            watcher.join()


async def _serve(
    service: Service, listener: socket.socket, grpc_port: int | None, stop: threading.Event
) -> None:
    host, port = listener.getsockname()[:2]
    host = f"[{host}]" if ":" in host else host
    config = uvicorn.Config(
        Routes(service),
        http=_Connection,
        ws="none",
        lifespan="off",
        interface="asgi3",
        log_config=None,
        log_level="critical",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=_BACKLOG,
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    with service.workers:
        async with _grpc(service, host, grpc_port) as grpc_address:
            http = asyncio.create_task((server := _Server(config)).serve([listener]))
            say(f"listening on http://{host}:{port}{grpc_address}")
            while not stop.is_set() and not http.done():
                await asyncio.sleep(WATCH_SECONDS)
                service.metrics.sort_scores()
            service.draining = True
            await asyncio.sleep(NOTICE_SECONDS)
            server.should_exit = True
        await http


@contextlib.asynccontextmanager
async def _grpc(service: Service, host: str, port: int | None) -> AsyncIterator[str]:
    if port is None:
        yield ""
        return
    from .grpc_routes import new_server

    if port:  # gRPC would not say why it cannot listen
        _listening(host.strip("[]"), port).close()
    server = new_server(service)
    port = server.add_insecure_port(f"{host}:{port}")
    await server.start()
    try:
        yield f", and for gRPC on {host}:{port}"
    finally:
        await server.stop(DRAIN_SECONDS)


def _listening(host: str, port: int) -> socket.socket:
    try:
        # IPv4 comes first, where a name has both.
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        return socket.create_server(
            address, family=family, backlog=_BACKLOG, dualstack_ipv6=host == "::"
        )
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise OSError(f"cannot listen on port {port} of {host}: {cause}") from None


@contextlib.contextmanager
def _notes_once() -> Iterator[None]:
    """What the library says of one request, such as that its user is new, is said once."""
    said: set[tuple[str, int]] = set()

    def is_new(record: logging.LogRecord) -> bool:
        if record.threadName != THREAD_NAME or record.module in ("limits", "messages"):
            return True
        before = len(said)
        said.add((record.pathname, record.lineno))
        return len(said) > before

    (logger := logging.getLogger("embertide")).addFilter(is_new)
    try:
        yield
    finally:
        logger.removeFilter(is_new)
