"""Fits a linear model on shards side by side until it converges. `--dask` uses two processes."""

import argparse

import numpy as np

from jitinterp import grad, jit
from jitinterp.plan import Net, Plan, Step, Workspace

SHARDS = 4
TRUTH = np.array([1.5, -2.0, 0.5])


def loss(w, x, y):
    return np.mean((x @ w - y) ** 2)


@jit
def update(w, passes, *gradients):
    mean = sum(gradients) / len(gradients)
    return w - 0.4 * mean, passes + 1, np.abs(mean).max() < 1e-6


def report(passes, w):
    print(f"pass {passes}: {w.round(4)}")


def train(client=None):
    rng = np.random.default_rng(0)
    ws = Workspace({"w": np.zeros(3), "passes": np.int64(0)})
    gradient, shards = grad(loss), []
    for k in range(SHARDS):
        ws[f"x{k}"] = x = rng.normal(size=(2000, 3))
        ws[f"y{k}"] = x @ TRUTH + rng.normal(0, 0.1, len(x))
        shards.append(Net(f"shard{k}").add(gradient, ["w", f"x{k}", f"y{k}"], [f"g{k}"]))
    gradients = [f"g{k}" for k in range(SHARDS)]
    loop = Step(
        Step(*shards, concurrent_substeps=True),
        Net("update").add(update, ["w", "passes", *gradients], ["w", "passes", "done"]),
        Step(Net("report").add(report, ["passes", "w"]), run_every_ms=1000),
        should_stop_blob="done",
    )
    Plan(loop).run(ws, client=client)
    np.testing.assert_allclose(ws["w"], TRUTH, atol=0.01)
    print(f"converged after {ws['passes']} passes to {ws['w'].tolist()}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dask", action="store_true", help="run the shards on a LocalCluster")
    if not parser.parse_args().dask:
        train()
        return
    from distributed import Client, LocalCluster

    cluster = LocalCluster(n_workers=2, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client:
        train(client)


if __name__ == "__main__":
    main()
