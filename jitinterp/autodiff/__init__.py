"""Gradients, by reverse mode from graph to graph, before any fusion."""

from . import rules as rules
from .custom import custom_vjp, stop_gradient
from .gradients import grad, hessian, jacobian, value_and_grad
from .pullbacks import vjp

__all__ = ["custom_vjp", "grad", "hessian", "jacobian", "stop_gradient", "value_and_grad", "vjp"]
