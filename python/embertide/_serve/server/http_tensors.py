"""The Open Inference Protocol's bodies over HTTP: JSON, and binary tensors after it."""

from typing import Annotated, Any

import msgspec

from .documents import read_request
from .service import Served, Service
from .tensors import Tensor, described, infer

LENGTH_HEADER = b"inference-header-content-length"


class _Parameters(msgspec.Struct, frozen=True):
    binary_data_size: Annotated[int, msgspec.Meta(ge=0)] | None = None
    binary_data: bool | None = None
    binary_data_output: bool = False
    classification: int = 0


class _Input(msgspec.Struct):
    name: str
    shape: list[int]
    datatype: str
    data: list[Any] | None = None
    parameters: _Parameters | None = None


class _Output(msgspec.Struct):
    name: str
    parameters: _Parameters | None = None


class _Request(msgspec.Struct):
    inputs: list[_Input]
    id: str | None = None
    outputs: list[_Output] | None = None
    parameters: _Parameters | None = None


_NONE = _Parameters()


def answer(
    service: Service, served: Served, body: bytes, json_length: bytes | None
) -> tuple[bytes, int | None]:
    """Returns the body, and the length of its JSON if a tensor follows that."""
    if json_length is not None and not (json_length.isdigit() and int(json_length) <= len(body)):
        raise ValueError("Inference-Header-Content-Length must be a length within the body")
    end = len(body) if json_length is None else int(json_length)
    request = read_request(body[:end], _Request)
    binary = (request.parameters or _NONE).binary_data_output
    for output in request.outputs or ():
        if (own := output.parameters or _NONE).classification:
            raise ValueError("the classification extension is not supported")
        binary = binary if own.binary_data is None else own.binary_data
    inputs = _tensors(request.inputs, memoryview(body)[end:])
    scores = infer(service, served, inputs, (each.name for each in request.outputs or ()))
    tensor = described(scores)
    if binary:
        tensor["parameters"] = {"binary_data_size": scores.nbytes}
    else:
        tensor["data"] = scores.ravel().tolist()
    reply = {"model_name": service.name, "model_version": served.revision, "outputs": [tensor]}
    text = msgspec.json.encode(reply if request.id is None else reply | {"id": request.id})
    return (text + scores.tobytes(), len(text)) if binary else (text, None)


def _tensors(inputs: list[_Input], binary: memoryview) -> list[Tensor]:
    tensors, end = [], 0
    for each in inputs:
        size = (each.parameters or _NONE).binary_data_size
        if (size is None) == (each.data is None):
            raise ValueError(f"input {each.name!r} needs one of data and binary_data_size")
        data = binary[end : (end := end + (size or 0))] if each.data is None else each.data
        tensors.append(Tensor(each.name, each.datatype, each.shape, data))
    if end != len(binary):
        raise ValueError(f"{len(binary):,} bytes follow the JSON, but its inputs have {end:,}")
    return tensors
