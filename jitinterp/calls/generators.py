"""Saves and restores the state of NumPy's random generators, for runs that are dropped."""

from typing import Any


def _is_legacy(generator: Any) -> bool:
    return hasattr(generator, "get_state")  # a RandomState, which also caches a normal draw


def save(generator: Any) -> Any:
    return (
        generator.get_state(legacy=False)
        if _is_legacy(generator)
        else generator.bit_generator.state
    )


def restore(generator: Any, state: Any) -> None:
    if _is_legacy(generator):
        generator.set_state(state)
    else:
        generator.bit_generator.state = state
