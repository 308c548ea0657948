"""Checks that a model scores alike in the trainer, as an export, and in onnxruntime."""

import numpy as np
import onnx
import onnxruntime

import embertide as et


def assert_close(scores, wanted, tolerance=1e-6):
    assert scores.shape == wanted.shape
    np.testing.assert_allclose(scores, wanted, atol=tolerance, rtol=tolerance)


def check_served(model, table, folder):
    wanted = model.predict(table)
    model.export(folder / "export")
    predictor = et.Predictor(folder / "export")
    assert_close(predictor.predict(table), wanted)
    et.export(folder / "export", folder / "network.onnx", format="onnx")
    onnx.checker.check_model(str(folder / "network.onnx"), full_check=True)
    session = onnxruntime.InferenceSession(folder / "network.onnx")
    empty = [i for i, seen in enumerate(table["seen"].to_pylist()) if not seen]
    for rows in (list(range(len(table))), [1], empty[:3]):
        part = table.take(rows)
        assert_close(predictor.predict(part.to_pydict()), wanted[rows])
        [scores] = session.run(["scores"], predictor.network_inputs(part))
        assert_close(scores.reshape(wanted[rows].shape), wanted[rows], 1e-5)
