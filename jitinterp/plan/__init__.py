"""Execution plans: steps that run nets of ops over the named values of a workspace."""

from ..errors import PlanCancelled, PlanError, PlanTimeout
from .net import Net
from .plan import Plan
from .run import Run
from .step import Step
from .workspace import Workspace

__all__ = ["Net", "Plan", "PlanCancelled", "PlanError", "PlanTimeout", "Run", "Step", "Workspace"]
