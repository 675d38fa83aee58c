"""The slow path of gradients: a call is recorded while it is really performed."""

from .interpreter import run_live

__all__ = ["run_live"]
