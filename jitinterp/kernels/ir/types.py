"""The types of the kernel IR. Each prints as it is written in the text form."""

from dataclasses import dataclass
from typing import TypeAlias

from jitinterp_ir import DType


class KernelError(ValueError):
    """Kernel IR is ill-formed."""


@dataclass(frozen=True, eq=False, repr=False)
class Scalar:
    """There is one instance for each type. `kind` is NumPy's letter for it."""

    name: str
    kind: str
    bytes: int

    @property
    def is_integer(self) -> bool:
        return self.kind in ("i", "u")

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True, repr=False)
class Vector:
    """A fixed number of floats, kept in registers."""

    element: Scalar
    lanes: int

    def __repr__(self) -> str:
        return f"Vector[{self.element}, {self.lanes}]"


@dataclass(frozen=True, repr=False)
class Pointer:
    """The address of elements, which are indexed with no bounds check.

    Pointers of two different regions promise that neither writes an element that the other touches.
    That lets loops vectorise with no test of overlap. A pointer with no region promises nothing.
    """

    element: Scalar
    region: str = ""

    def __repr__(self) -> str:
        return f'Pointer[{self.element}, "{self.region}"]'.replace(', ""', "")


Type: TypeAlias = Scalar | Vector | Pointer

VOID = Scalar("None", "", 0)  # of a call that is made only for its effect
SCALARS = {"boolean": Scalar("boolean", "b", 1)} | {
    f"{prefix}{8 * size}": Scalar(f"{prefix}{8 * size}", prefix[0], size)
    for prefix, sizes in (("int", (1, 2, 4, 8)), ("uint", (1, 2, 4, 8)), ("float", (4, 8)))
    for size in sizes
}
BOOLEAN, INT32, INT64 = SCALARS["boolean"], SCALARS["int32"], SCALARS["int64"]
FLOAT32, FLOAT64 = SCALARS["float32"], SCALARS["float64"]

_BY_LAYOUT = {(scalar.kind, scalar.bytes): scalar for scalar in SCALARS.values()}


def has_scalar(dtype: DType) -> bool:
    """Whether kernels can compute with elements of this dtype."""
    return (dtype.kind, dtype.itemsize) in _BY_LAYOUT


def scalar_of(dtype: DType) -> Scalar:
    return _BY_LAYOUT[dtype.kind, dtype.itemsize]
