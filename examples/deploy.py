"""Trace a model, save it, run the file in a new process, and export it to onnxruntime."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime

import jitinterp

rng = np.random.default_rng(0)
hidden, readout = rng.normal(size=(8, 16)), rng.normal(size=(16, 3))


def classify(x):
    scores = np.tanh(x @ hidden) @ readout
    e = np.exp(scores - scores.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


graph = jitinterp.trace(classify, np.ones((4, 8)), dynamic_axes={"x": {0: "batch"}})
x = rng.normal(size=(100, 8))

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    jitinterp.save(graph, folder / "classify.jit")
    np.save(folder / "x.npy", x)

    # The new process has neither this source nor the weights.
    command = [sys.executable, "-m", "jitinterp", "run", "classify.jit", "x.npy", "-o", "y.npy"]
    subprocess.run(command, cwd=folder, check=True)
    np.testing.assert_allclose(np.load(folder / "y.npy"), classify(x), rtol=1e-12)
    print("The saved graph matches NumPy in a new process.")

    jitinterp.export_onnx(jitinterp.load(folder / "classify.jit"), folder / "classify.onnx")
    (y,) = onnxruntime.InferenceSession(folder / "classify.onnx").run(None, {"x": x})
    np.testing.assert_allclose(y, classify(x), rtol=1e-12)
    print("The exported model matches NumPy in onnxruntime.")
