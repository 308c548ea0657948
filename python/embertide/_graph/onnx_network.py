"""A network as ONNX, from the inputs that `Predictor.network_inputs` gives to its outputs."""

import math
from importlib.metadata import version
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from .._base.face import inner
from .._base.output import replacing
from .._data.schema.schema import Schema
from .graph import defined_graph
from .layers import LAYER_TYPES
from .onnx_nodes import FLOAT, Node, Onnx
from .parts import Parts

OPSET = 18
IR_VERSION = 8  # the one that came with that opset
MAX_BYTES = 2**31 - 2**24  # protobuf's limit, less room for the nodes


def write_network(
    definition: dict[str, Any], parameters: dict[str, NDArray[np.float32]], out: str
) -> dict[str, Any]:
    if sum(each.nbytes for each in parameters.values()) > MAX_BYTES:
        raise ValueError("the network is beyond the limit of 2 GB for an ONNX file")
    schema = Schema(definition["schema"])
    parts = inner(defined_graph(schema, definition))
    given = [parts.tensors[x["name"]] for x in parts.inputs if x["type"] != "targets"]
    scored = not inner(schema).of_events  # or the last layer is a loss
    net = Onnx(given, parameters)
    for layer in parts.layers if scored else parts.layers[:-1]:
        net.add(layer, LAYER_TYPES[layer["type"]].onnx, parts.tensors[layer["name"]])
    inputs = [
        _floats(x.name, f"{x.ragged}.ids" if x.ragged else "batch", x.width) for x in given
    ] + [
        helper.make_tensor_value_info(f"{name}.lengths", onnx.TensorProto.INT64, ["batch"])
        for name in dict.fromkeys(x.ragged for x in given if x.ragged)
    ]
    outputs = []
    if scored:
        scores = _scores(net, parts, inner(schema).negative_rate)
        net.nodes.append(Node("Concat", scores, "scores", {"axis": 1}))
        outputs.append(_floats("scores", "batch", parts.output_width))
    for name, x in parts.named.items():
        net.nodes.append(Node("Identity", [net.values[x.name]], f"{name}.output", {}))
        outputs.append(_floats(f"{name}.output", "batch", *x.dims))
    names = [each.name for each in inputs]
    for name in (each.name for each in outputs if each.name in names):
        raise ValueError(f"an input of the graph is named {name!r}, which is ONNX's output")
    nodes = [helper.make_node(kind, reads, [y], y, **rest) for kind, reads, y, rest in net.nodes]
    constants = [numpy_helper.from_array(array, name) for name, array in net.constants.items()]
    model = helper.make_model(
        helper.make_graph(nodes, definition["type"], inputs, outputs, constants),
        producer_name="embertide",
        producer_version=version("embertide"),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
    )
    with replacing(out) as draft:
        onnx.save_model(model, draft, format="protobuf")
    shown = list(schema.outputs if scored else parts.named)
    return {"kind": "onnx", "path": out, "inputs": names, "outputs": shown}


def _floats(name: str, *shape: str | int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, FLOAT, shape)


def _scores(net: Onnx, parts: Parts, negative_rate: float) -> list[str]:
    """Each label's, as the engine makes them."""
    outputs = net.shaped(net.values[parts.layers[-1]["name"]], [parts.output_width])
    scores, begin = [], 0
    for task in parts.tasks:
        x = net.cut(outputs, begin, begin + task.width)
        if begin == 0 and negative_rate < 1:
            x = net.op("Add", x, math.log(negative_rate))
        scores.append(task.onnx(net.op, x))
        begin += task.width
    return scores
