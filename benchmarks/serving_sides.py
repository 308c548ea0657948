"""The sides of the serving benchmark, which all have the weights of one export.

Embertide gets raw values. The peers get numbers that are standardised already, and ids that are
already places in one packed table.
"""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import embertide as et
from embertide import _core


class Side:
    """`forms` has the ways to call it. The fastest counts."""

    forms: dict[str, Callable[[Any], Any]]

    def __init__(self, folder: Path) -> None:
        self.held: tuple[Any, ...] = (None,)
        self.predictor = et.Predictor(folder / "export")

    def requests(self, table: pa.Table, rows: int) -> list[Any]:
        raise NotImplementedError

    def fresh(self, request: Any) -> Any:
        """Makes its objects just before the call, as a server that has parsed it would."""
        raise NotImplementedError

    def run(self, path: Path, rows: int, count: int) -> dict[str, np.ndarray]:
        """For each form, the seconds of each request."""
        if self.held[0] != (path, rows):
            table = pq.read_table(path)[: rows * count]
            self.held = (
                (path, rows),
                self.requests(table, rows),
                self.predictor.predict(table[:rows]),
            )
        _, requests, wanted = self.held
        times = {}
        for name, form in self.forms.items():
            for _ in range(3):
                np.testing.assert_allclose(
                    np.ravel(form(self.fresh(requests[0]))), wanted, atol=1e-5
                )
            times[name] = np.empty(len(requests))
            for number, each in enumerate(requests):
                request = self.fresh(each)
                started = time.perf_counter()
                form(request)
                times[name][number] = time.perf_counter() - started
            time.sleep(0.05)  # until its threads have stopped spinning
        return times


class Embertide(Side):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.forms = {"Predictor": et.Predictor(folder / "export").predict}

    def requests(self, table: pa.Table, rows: int) -> list[Any]:
        columns = {name: table[name].to_numpy() for name in self.predictor.columns}
        return [(columns, start, rows) for start in range(0, len(table), rows)]

    def fresh(self, request: Any) -> Any:
        columns, start, rows = request
        if rows == 1:
            return {name: values.item(start) for name, values in columns.items()}
        return {name: values[start : start + rows].copy() for name, values in columns.items()}


class Peer(Side):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.weights = _core.saved_parameters(str(folder / "export"))
        self.keys, parts = {}, []
        for field in range(len(self.predictor.schema.sparse)):
            [path] = (folder / "tables").glob(f"id_{field}.*parquet")
            rows = pq.read_table(path).sort_by("key")
            self.keys[f"id_{field}"] = rows["key"].to_numpy(), sum(map(len, parts))
            parts.append(
                rows["vector"].combine_chunks().flatten().to_numpy().reshape(len(rows), -1)
            )
        self.table = np.concatenate([*parts, np.zeros_like(parts[0][:1])])

    def requests(self, table: pa.Table, rows: int) -> list[Any]:
        places = []
        for name, (keys, first) in self.keys.items():
            ids = table[name].to_numpy().view(np.int64)
            found = np.minimum(np.searchsorted(keys, ids), len(keys) - 1)
            places.append(np.where(keys[found] == ids, found + first, len(self.table) - 1))
        inputs = self.predictor.network_inputs(table)
        columns = inputs.get("dense", inputs.get("wide_numbers")), np.stack(places, 1)
        return [
            [each[start : start + rows] for each in columns] for start in range(0, len(table), rows)
        ]

    def mlp_in_onnx(self, rows: int) -> bytes:
        """With its table in the graph. Its output is `x3`."""
        from onnx import TensorProto, helper, numpy_helper

        node = helper.make_node
        nodes = [
            node("Gather", ["table", "ids"], ["rows"]),
            node("Flatten", ["rows"], ["flat"]),
            node("Concat", ["flat", "dense"], ["x0"], axis=1),
        ]
        for i, name in enumerate(("hidden0", "hidden1", "logit")):
            nodes.append(
                node("Gemm", [f"x{i}", f"{name}.weight", f"{name}.bias"], [name], transB=1)
            )
            nodes.append(node("Sigmoid" if name == "logit" else "Relu", [name], [f"x{i + 1}"]))
        constants = [
            numpy_helper.from_array(each, name)
            for name, each in (self.weights | {"table": self.table}).items()
        ]
        inputs = [
            helper.make_tensor_value_info("dense", TensorProto.FLOAT, [rows, 13]),
            helper.make_tensor_value_info("ids", TensorProto.INT64, [rows, len(self.keys)]),
        ]
        output = helper.make_tensor_value_info("x3", TensorProto.FLOAT, [rows, 1])
        graph = helper.make_graph(nodes, "mlp", inputs, [output], constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
        return model.SerializeToString()


class PyTorch(Peer):
    """Eager and as frozen TorchScript, on one thread and on two."""

    def __init__(self, folder: Path) -> None:
        import torch
        from torch.nn import functional

        super().__init__(folder)
        self.tensor = torch.from_numpy
        w = {
            name: torch.from_numpy(each).squeeze(0)
            if name.endswith("bias")
            else torch.from_numpy(each)
            for name, each in self.weights.items()
        }
        table = torch.from_numpy(self.table)

        def mlp(dense: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
            x = torch.cat([functional.embedding(ids, table).flatten(1), dense], 1)
            for name in ("hidden0", "hidden1"):
                x = functional.linear(x, w[f"{name}.weight"], w[f"{name}.bias"]).relu_()
            return functional.linear(x, w["logit.weight"], w["logit.bias"]).sigmoid_()

        def bags(dense: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
            x = functional.linear(dense, w["wide.weight"], w["wide.bias"])
            return x.add_(functional.embedding_bag(ids, table, mode="sum")).sigmoid_()

        def gathered(dense: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
            x = functional.linear(dense, w["wide.weight"], w["wide.bias"])
            return x.add_(table.take(ids).sum(1, keepdim=True)).sigmoid_()

        torch.set_grad_enabled(False)
        example = torch.zeros(2, 13), torch.zeros(2, len(self.keys), dtype=torch.int64)
        self.forms = {}
        for function in (bags, gathered) if "wide.weight" in w else (mlp,):
            for name, form in {
                "eager": function,
                "TorchScript": torch.jit.trace(function, example),
            }.items():
                self.forms[f"{function.__name__}, {name}"] = lambda request, form=form: form(
                    *request
                )

    def run(self, path: Path, rows: int, count: int) -> dict[str, np.ndarray]:
        import torch

        times = {}
        for threads in (1, 2):
            torch.set_num_threads(threads)
            with torch.inference_mode():
                found = super().run(path, rows, count)
            times |= {f"{name}, {threads} threads": each for name, each in found.items()}
        return times

    def fresh(self, request: Any) -> Any:
        return [self.tensor(each.copy()) for each in request]


class PyTorchFromRaw(PyTorch):
    """For `lr`. Like Embertide, it has to find the ids' places. It uses pandas' hash index."""

    def __init__(self, folder: Path) -> None:
        import pandas as pd
        import torch

        super().__init__(folder)
        inner = self.forms["bags, eager"]
        indexes = [(pd.Index(keys), first) for keys, first in self.keys.values()]

        def hashed(request: Any) -> Any:
            places = np.empty((len(indexes), len(request[0])), np.int64)
            for out, (index, first), ids in zip(places, indexes, request[1], strict=True):
                found = index.get_indexer(ids)
                out[:] = np.where(found < 0, len(self.table) - 1, found + first)
            return inner([request[0], torch.from_numpy(places).T])

        self.forms = {"hashed": hashed}

    def requests(self, table: pa.Table, rows: int) -> list[Any]:
        ids = np.stack([table[name].to_numpy().view(np.int64) for name in self.keys])
        dense = self.predictor.network_inputs(table)["wide_numbers"]
        return [(dense[i : i + rows], ids[:, i : i + rows]) for i in range(0, len(table), rows)]

    def fresh(self, request: Any) -> Any:
        return self.tensor(request[0].copy()), request[1].copy()


class OnnxRuntime(Peer):
    """The `mlp` network with its table in the graph, on one thread and on two."""

    def __init__(self, folder: Path) -> None:
        import onnxruntime

        super().__init__(folder)
        self.forms = {}
        for threads in (1, 2):
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = threads
            session = onnxruntime.InferenceSession(self.mlp_in_onnx(1), options)
            self.forms[f"{threads} threads"] = lambda request, run=session.run: run(["x3"], request)

    def fresh(self, request: Any) -> Any:
        return {"dense": request[0].copy(), "ids": request[1].copy()}
