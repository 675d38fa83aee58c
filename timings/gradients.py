"""Time gradients, Jacobians and a Hessian under jitinterp and JAX, and print Markdown tables.

A workload's objective is `sum(w * output)`, for fixed random `w`, summed over its outputs. The
gradient is with respect to every float array argument.
"""

import argparse
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

import groups
import jitinterp
import peers
import workloads
from answers import WrongAnswer, check
from peers import Function, transplant
from run import Row, print_header, print_leads
from tables import note
from timer import Call, interleave

SIZE = 100


def layer(x, w):
    return np.tanh(w @ x)


def two_layers(x, w):
    return np.tanh(w @ np.tanh(w @ x))


def reaction_diffusion(u):
    return np.roll(u, 1) - 2 * u + np.roll(u, -1) + u * (1 - u)


WITH_MATRIX = workloads.uniform(SIZE, (SIZE, SIZE), low=-0.3, high=0.3)

# For each name, the order of the derivative, the function, and what makes its arguments.
MATRICES = {
    "layer": (1, layer, WITH_MATRIX),
    "two_layers": (1, two_layers, WITH_MATRIX),
    "reaction_diffusion": (1, reaction_diffusion, workloads.uniform(SIZE)),
    "rosenbrock_hessian": (2, workloads.rosenbrock, workloads.uniform(SIZE)),
}


def weighted(function: Function, numpy: Any, count: int) -> Function:
    """The objective. Its arguments are the `count` that `function` takes, and then the weights."""

    def objective(*arguments: Any) -> Any:
        outputs = function(*arguments[:count])
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        terms = [numpy.sum(w * y) for w, y in zip(arguments[count:], outputs, strict=True)]
        return sum(terms[1:], terms[0])

    return objective


def in_jax(jax: Any, function: Function) -> Function:
    return transplant(function, lambda helper: helper, np=jax.numpy)


def compare(
    jax: Any,
    ours: Function,
    theirs: Mapping[str, Function],
    arguments: tuple[Any, ...],
    *,
    rounds: int,
    sample: float,
) -> Row:
    """JAX is credited with the fastest of its variants."""
    calls = {"jitinterp": Call(jitinterp.jit(ours, strict=True), arguments)}
    arrays = tuple(map(jax.numpy.asarray, arguments))
    for name, function in theirs.items():
        jitted = jax.jit(function)
        expected = jax.tree.map(np.asarray, jitted(*arrays))
        # The call that traces and the calls after it take different paths.
        for _ in range(2):
            check(calls["jitinterp"](), expected, same_types=False)
        # The outputs of one call are ready together, and the method costs less than a tree walk.
        part = "[0]" if isinstance(expected, tuple) else ""
        calls[name] = Call(jitted, arrays, f"{{call}}{part}.block_until_ready()")
    seconds = interleave(calls, rounds=rounds, sample=sample)
    return {"jitinterp": seconds.pop("jitinterp"), "JAX": min(seconds.values())}


def measure_gradient(jax: Any, member: groups.Member, rounds: int, sample: float) -> Row:
    function, make_arguments = member
    arguments, rng = make_arguments(), np.random.default_rng(1)
    outputs = function(*arguments)
    outputs = map(np.asarray, outputs if isinstance(outputs, tuple) else [outputs])
    weights = [rng.uniform(0.5, 1.5, y.shape).astype(y.dtype) for y in outputs]
    places = tuple(
        k for k, x in enumerate(arguments) if isinstance(x, np.ndarray) and x.dtype.kind == "f"
    )
    ours = jitinterp.value_and_grad(weighted(function, np, len(arguments)), places)
    theirs = jax.value_and_grad(weighted(in_jax(jax, function), jax.numpy, len(arguments)), places)
    return compare(jax, ours, {"jit": theirs}, (*arguments, *weights), rounds=rounds, sample=sample)


def measure_matrix(jax: Any, name: str, rounds: int) -> Row:
    order, function, make_arguments = MATRICES[name]
    ours = (jitinterp.jacobian if order == 1 else jitinterp.hessian)(function)
    inner = in_jax(jax, function) if order == 1 else jax.grad(in_jax(jax, function))
    theirs = {"jacrev": jax.jacrev(inner), "jacfwd": jax.jacfwd(inner)}
    return compare(jax, ours, theirs, make_arguments(), rounds=rounds, sample=0.015)


def checked(name: str, measure: Callable[..., Row], *arguments: Any) -> Row:
    note(f"timing {name}")
    try:
        return measure(*arguments)
    except WrongAnswer as error:
        raise SystemExit(f"{name}: jitinterp's answer is not JAX's: {error}") from None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="a workload, a size, or 'jacobians'"
    )
    parser.add_argument("--rounds", type=int, default=5, help="samples of each engine (default 5)")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    names = options.names or ["workloads", "jacobians"]
    others = [name for name in names if name not in ("jacobians", *MATRICES)]
    chosen = groups.choose(parser, others) if others else []
    chosen = [group for group in chosen if group.module == "workloads"]
    matrices = [name for name in MATRICES if name in names or "jacobians" in names]
    if not chosen and not matrices:
        parser.error("only the workloads in workloads.py have their gradients timed")
    rivals = [peer for peer in peers.installed() if peer.package == "jax"]
    if not rivals:
        parser.error("the comparison needs JAX, which is not installed")

    import jax

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)
    print_header(rivals, options.rounds)
    for group in chosen:
        sample = 0.04 if group.size == "large" else 0.015
        rows = {
            name: checked(name, measure_gradient, jax, member, options.rounds, sample)
            for name, member in group.members.items()
        }
        print_leads(f"{group.title}: value_and_grad, lead over JAX", rows, ["JAX"])
    rows = {name: checked(name, measure_matrix, jax, name, options.rounds) for name in matrices}
    print_leads(f"{SIZE} x {SIZE} Jacobians: lead over JAX's faster mode", rows, ["JAX"])


if __name__ == "__main__":
    main()
