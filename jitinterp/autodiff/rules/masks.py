"""Keeps the zeros of a masked cotangent away from infinities and NaNs.

The `chain` op does this for pointwise rules. A matrix product has no such form, so its rule clears
beforehand the elements that only zeros will meet. Finite elements are never cleared: a cotangent
that happens to be zero still has a derivative, which the next order needs.
"""

from jitinterp_ir import Shape

from ..terms import Term

MAX_SEARCHED = 64


def nonzero(g: Term, axes: tuple[int, ...] = ()) -> Term:
    """Whether `g` has anything but zeros along these axes, which stay with size 1."""
    return _any(g.op("not_equal", 0), axes).expand(*axes)


def spared(x: Term, is_used: Term) -> Term:
    """`x`, with zeros for what is neither finite nor used."""
    return (x.op("isfinite") | any_to(is_used, x.shape)).where(x, 0)


def any_to(flags: Term, shape: Shape) -> Term:
    """Reduce the axes along which `shape` would broadcast to the flags."""
    flags = _any(flags, tuple(range(flags.ndim - len(shape))))
    sizes = shape[len(shape) - flags.ndim :]
    axes = tuple(k for k, size in enumerate(sizes) if size == 1 and flags.shape[k] != 1)
    return _any(flags, axes).expand(*axes)


def _any(flags: Term, axes: tuple[int, ...]) -> Term:
    return flags.op("any", axes=axes) if axes else flags


def may_hold_a_mask(x: Term) -> bool:
    """Whether a forward value may be the masked cotangent of an earlier differentiation."""
    pending, seen = [x.value], {x.value}
    while pending:
        if maker := x.emitter.makers.get(pending.pop()):
            if maker.op in ("where", "write", "cond", "scan", "isnan") or len(seen) > MAX_SEARCHED:
                return True
            pending += set(maker.inputs) - seen
            seen.update(maker.inputs)
    return False
