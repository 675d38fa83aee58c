"""Derivatives in both modes, and `vmap`. They go from nodes to nodes, before any fusion."""

from . import rules as rules
from .custom import custom_vjp, stop_gradient
from .gradients import grad, hessian, jacobian, value_and_grad
from .mapping import vmap
from .pullbacks import vjp
from .tangents import jvp

__all__ = [
    "custom_vjp",
    "grad",
    "hessian",
    "jacobian",
    "jvp",
    "stop_gradient",
    "value_and_grad",
    "vjp",
    "vmap",
]
