"""Small float32 networks, exported to ONNX and run in onnxruntime, beside plain NumPy.

python timings/networks.py [--batches 1 64 1024] [--threads 1]
"""

import argparse
from collections.abc import Callable

import numpy as np
from scipy.special import erf, expit

from jitinterp import export_onnx, trace
from tables import figure, print_table
from timer import Call, interleave

_rng = np.random.default_rng(0)


def _layer(inputs: int, outputs: int) -> Callable[[np.ndarray], np.ndarray]:
    weights = _rng.standard_normal((inputs, outputs), np.float32) / inputs**0.5
    bias = _rng.standard_normal(outputs, np.float32) / 10
    return lambda x: x @ weights + bias


first, second, last, back = _layer(64, 128), _layer(128, 128), _layer(128, 10), _layer(128, 64)


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def _classifier(activation):
    return lambda x: softmax(last(activation(second(activation(first(x))))))


def residual_block(x):
    centred = x - x.mean(axis=-1, keepdims=True)
    h = first(centred / np.sqrt((centred**2).mean(axis=-1, keepdims=True) + 1e-5))
    return x + back(0.5 * h * (1 + erf(h * 0.70710678)))


# Each with the shape of one example.
NETWORKS = {
    "tanh": (_classifier(np.tanh), (64,)),
    "relu": (_classifier(lambda h: np.maximum(h, 0)), (64,)),
    "leaky relu": (_classifier(lambda h: np.where(h > 0, h, 0.01 * h)), (64,)),
    "sigmoid": (_classifier(lambda h: 1 / (1 + np.exp(-h))), (64,)),
    "expit": (_classifier(expit), (64,)),
    "layer norm and gelu": (residual_block, (8, 64)),
}


def main() -> None:
    import onnxruntime
    from threadpoolctl import threadpool_limits

    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 64, 1024])
    parser.add_argument("--threads", type=int, default=1, help="of BLAS and of onnxruntime")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--sample", type=float, default=0.03, help="seconds")
    options = parser.parse_args()
    threadpool_limits(options.threads)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = options.threads
    rows = [["Network", "Nodes", *(f"Batch of {batch}" for batch in options.batches)]]
    for name, (f, shape) in NETWORKS.items():
        graph = trace(f, np.ones((2, *shape), np.float32), dynamic_axes={"x": {0: "batch"}})
        model = export_onnx(graph)
        session = onnxruntime.InferenceSession(model.SerializeToString(), settings)
        rows.append([name, str(len(model.graph.node))])
        for batch in options.batches:
            x = _rng.standard_normal((batch, *shape), np.float32)
            calls = {"numpy": Call(f, (x,)), "onnx": Call(session.run, (None, {"x": x}))}
            np.testing.assert_allclose(calls["onnx"]()[0], f(x), 1e-4, 1e-5, strict=True)
            seconds = interleave(calls, rounds=options.rounds, sample=options.sample)
            rows[-1].append(figure(seconds["onnx"] / seconds["numpy"]))
    print_table(f"Time in onnxruntime {onnxruntime.__version__}, as a multiple of NumPy's", rows)


if __name__ == "__main__":
    main()
