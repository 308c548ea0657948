"""A network as ONNX, from the inputs that `Predictor.network_inputs` gives to the scores."""

import math
from importlib.metadata import version
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper

from .._base.face import inner
from .._base.output import replacing
from .._data.schema.schema import Schema
from .graph import Graph
from .onnx_layers import Layers

OPSET = 18
IR_VERSION = 8  # the one that came with that opset
MAX_BYTES = 2**31 - 2**24  # protobuf's limit, less room for the nodes


def write_network(
    definition: dict[str, Any], parameters: dict[str, NDArray[np.float32]], out: str
) -> dict[str, Any]:
    if sum(each.nbytes for each in parameters.values()) > MAX_BYTES:
        raise ValueError("the network is beyond the limit of 2 GB for an ONNX file")
    graph = Graph(Schema(definition["schema"]))._add_parts(definition)
    layers = Layers(graph, parameters)
    inputs = []
    for each in definition["inputs"]:
        tensor = graph[each["name"]]
        layers.values[tensor.name] = tensor.name
        rows = f"{tensor.ragged}.ids" if tensor.ragged else "batch"
        inputs.append(
            helper.make_tensor_value_info(tensor.name, TensorProto.FLOAT, [rows, tensor.width])
        )
    for layer in definition["layers"]:
        layers.add(layer)
    inputs += [
        helper.make_tensor_value_info(f"{name}.lengths", TensorProto.INT64, ["batch"])
        for name in dict.fromkeys(graph[each["name"]].ragged for each in definition["inputs"])
        if name
    ]
    if any(each.name == "scores" for each in inputs):
        raise ValueError("an input of the graph is named 'scores', which is ONNX's output")
    scores = _scores(layers, layers.values[definition["layers"][-1]["name"]], graph.schema)
    layers.nodes.append(helper.make_node("Concat", scores, ["scores"], axis=1))
    output = helper.make_tensor_value_info(
        "scores", TensorProto.FLOAT, ["batch", graph.output_width]
    )
    model = helper.make_model(
        helper.make_graph(layers.nodes, definition["type"], inputs, [output], layers.constants),
        producer_name="embertide",
        producer_version=version("embertide"),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
    )
    with replacing(out) as draft:
        onnx.save_model(model, draft, format="protobuf")
    names = [each.name for each in inputs]
    return {"kind": "onnx", "path": out, "inputs": names, "outputs": list(graph.schema.outputs)}


def _scores(layers: Layers, outputs: str, schema: Schema) -> list[str]:
    """Each label's, as the engine makes them."""
    outputs, scores, begin = layers.shaped(outputs, [len(schema.outputs)]), [], 0
    for label, width in zip(inner(schema).labels, inner(schema).output_widths(), strict=True):
        x = layers.cut(outputs, begin, begin + width)
        if begin == 0 and (rate := inner(schema).negative_rate) < 1:
            x = layers.op("Add", x, math.log(rate))
        kind = {"binary": "Sigmoid", "multiclass": "Softmax"}.get(label["task"], "Identity")
        scores.append(layers.op(kind, x))
        begin += width
    return scores
