"""The other compilers of NumPy code, each set up as well as its users would.

A peer offers one or more variants of a workload, and is credited with the fastest that is right.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from types import FunctionType
from typing import Any

import numpy as np

import numba_rewrites
from timer import Call

Function = Callable[..., Any]
# Variants are built on demand, so that one which fails does not take the others with it.
Variants = dict[str, Callable[[], Call]]


@dataclass(frozen=True)
class Workload:
    name: str
    function: Function
    arguments: tuple[Any, ...]
    large: bool


def transplant(function: Function, wrap: Callable[[Function], Any], **replacements: Any) -> Any:
    """A copy of `function` in a copy of its module, with some globals replaced, and with `wrap`
    applied to it and to the module's other functions, which it may call."""
    namespace = {**function.__globals__, **replacements}
    for name, value in function.__globals__.items():
        if isinstance(value, FunctionType) and value.__globals__ is function.__globals__:
            namespace[name] = wrap(
                FunctionType(value.__code__, namespace, name, value.__defaults__)
            )
    return namespace[function.__name__]


def numba_variants(workload: Workload) -> Variants:
    import numba

    def build(parallel: bool) -> Call:
        # NumPy's error model drops the checks for division by zero, which block vectorisation.
        njit = numba.njit(parallel=parallel, error_model="numpy")
        call = Call(transplant(workload.function, njit), workload.arguments)
        try:
            call()
        except (numba.TypingError, AssertionError):  # the second is a refused broadcast
            rewrite = getattr(numba_rewrites, workload.function.__name__, None)
            if rewrite is None:
                raise
            print(f"{workload.name}: numba ({parallel=}) runs the rewrite", file=sys.stderr)
            return Call(transplant(rewrite, njit), workload.arguments)
        return call

    variants: Variants = {"serial": lambda: build(parallel=False)}
    if workload.large:
        variants["parallel"] = lambda: build(parallel=True)
    return variants


def jax_variants(workload: Workload) -> Variants:
    import jax
    import jax.numpy as jnp
    from jax.scipy.special import erf

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)

    def build() -> Call:
        function = jax.jit(transplant(workload.function, lambda helper: helper, np=jnp, erf=erf))
        arguments = tuple(jnp.asarray(argument) for argument in workload.arguments)
        # The method costs less than jax.block_until_ready, which walks a tree.
        if isinstance(function(*arguments), tuple):
            return Call(function, arguments, "for part in {call}: part.block_until_ready()")
        return Call(function, arguments, "{call}.block_until_ready()")

    return {"jit": build}


def torch_variants(workload: Workload) -> Variants:
    import torch

    # Past a few compilations of one function torch stops compiling it, so forget the last workload.
    torch.compiler.reset()

    def erf(x: Any) -> Any:
        return torch.erf(torch.from_numpy(x)).numpy()

    plain = workload.function
    if "erf" in plain.__code__.co_names:  # SciPy's would break the graph
        plain = transplant(plain, lambda helper: helper, erf=erf)
        del plain.__globals__["__name__"]  # or torch looks for the globals in the real module

    def on_arrays() -> Call:
        return Call(torch.compile(plain, dynamic=False), workload.arguments)

    def on_tensors() -> Call:
        # This moves the conversions from and to NumPy inside the compiled graph, which drops them.
        function = torch.compile(torch.compiler.wrap_numpy(plain), dynamic=False)
        arguments = tuple(
            torch.tensor(argument) if isinstance(argument, np.ndarray) else argument
            for argument in workload.arguments
        )
        return Call(function, arguments)

    return {"arrays": on_arrays, "tensors": on_tensors}


@dataclass(frozen=True)
class Peer:
    title: str
    package: str
    variants: Callable[[Workload], Variants]


def installed() -> list[Peer]:
    peers = [
        Peer("numba", "numba", numba_variants),
        Peer("JAX", "jax", jax_variants),
        Peer("torch.compile", "torch", torch_variants),
    ]
    return [peer for peer in peers if find_spec(peer.package)]
