"""The Open Inference Protocol over gRPC."""

import functools
import time
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from . import tensors
from .grpc_messages import PACKAGE, message_types
from .limits import Refusal, check_columns
from .service import Service

_ROUTES = {
    "ServerLive": "live",
    "ServerReady": "ready",
    "ModelReady": "model_ready",
    "ServerMetadata": "server_metadata",
    "ModelMetadata": "model_metadata",
    "ModelInfer": "infer",
}
_CODES = {
    400: grpc.StatusCode.INVALID_ARGUMENT,
    401: grpc.StatusCode.UNAUTHENTICATED,
    404: grpc.StatusCode.NOT_FOUND,
    413: grpc.StatusCode.RESOURCE_EXHAUSTED,
    500: grpc.StatusCode.INTERNAL,
    503: grpc.StatusCode.UNAVAILABLE,
}
_SPARE_CALLS = 64  # beyond the queue, for probes and for those that are being refused
_CANCELLED = 499


def new_server(service: Service) -> Any:
    """gRPC holds a message to its limit once inflated too."""
    options = {"grpc.max_receive_message_length": service.limits.body, "grpc.so_reuseport": 0}
    routes = _Routes(service)
    methods = {
        method: grpc.unary_unary_rpc_method_handler(functools.partial(routes.call, route))
        for method, route in _ROUTES.items()
    }
    return grpc.aio.server(
        handlers=[grpc.method_handlers_generic_handler(f"{PACKAGE}.GRPCInferenceService", methods)],
        options=list(options.items()),
        maximum_concurrent_rpcs=service.workers.capacity + _SPARE_CALLS,
    )


class _Routes:
    def __init__(self, service: Service) -> None:
        self._service, self._types = service, message_types()

    async def call(self, route: str, message: bytes, context: Any) -> bytes:
        started, status = time.perf_counter(), _CANCELLED
        try:
            reply = await self._answer(route, message, dict(context.invocation_metadata()))
            status = 200
            return reply
        except Exception as error:
            status = (refusal := Refusal.of(error)).status
            context.set_code(_CODES[status])
            context.set_details(refusal.cause)
            return b""
        finally:
            self._service.metrics.note_request("grpc", route, status, time.perf_counter() - started)

    async def _answer(self, route: str, message: bytes, metadata: dict[str, Any]) -> bytes:
        service = self._service
        if route in ("live", "ready"):
            return self._written("Health", good=route == "live" or service.ready)
        service.authorise(metadata.get("authorization", "").encode(errors="replace"))
        if route == "server_metadata":
            return self._written("ServerMetadata", **tensors.server_metadata())
        if route == "infer":
            service.hold(len(message))
            try:
                reply: bytes = await service.workers.run(self._infer, message)
                return reply
            finally:
                service.hold(-len(message))
        model = self._read("Model", message)
        if route == "model_metadata":
            served = service.served(model.name, model.version)
            return self._written("ModelMetadata", **tensors.model_metadata(service, served))
        try:
            service.served(model.name, model.version)
        except Refusal:
            return self._written("Health", good=False)
        return self._written("Health", good=service.ready)

    def _infer(self, message: bytes) -> bytes:
        request = self._read("InferRequest", message)
        served = self._service.served(request.name, request.version)
        check_columns(len(request.inputs) + len(request.outputs))
        if request.raw and len(request.raw) != len(request.inputs):
            raise ValueError("raw_input_contents needs an entry for each input, or none")
        if any(x.key == "classification" for each in request.outputs for x in each.parameters):
            raise ValueError("the classification extension is not supported")
        data = request.raw or map(_contents, request.inputs)
        inputs = [
            tensors.Tensor(each.name, each.datatype, list(each.shape), values)
            for each, values in zip(request.inputs, data, strict=True)
        ]
        scores = tensors.infer(self._service, served, inputs, (x.name for x in request.outputs))
        return self._written(
            "InferResponse",
            name=self._service.name,
            version=served.revision,
            id=request.id,
            outputs=[tensors.described(scores)],
            raw=[scores.tobytes()],
        )

    def _read(self, kind: str, message: bytes) -> Any:
        try:
            return self._types[kind].FromString(message)
        except DecodeError:
            raise ValueError("the message is not this method's request") from None

    def _written(self, kind: str, /, **fields: Any) -> bytes:
        written: bytes = self._types[kind](**fields).SerializeToString()
        return written


def _contents(tensor: Any) -> list[Any]:
    """The narrower integers share a field."""
    kind = tensor.datatype
    field = kind.rstrip("0123456789") if "INT" in kind and "64" not in kind else kind
    if field not in tensor.contents.DESCRIPTOR.fields_by_name:
        raise ValueError(f"input {tensor.name!r} cannot have typed contents of {kind!r}")
    return list(getattr(tensor.contents, field))
