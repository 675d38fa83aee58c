"""The type of a value: a dtype and a shape."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .dims import Dim, Shape, SymbolicDim, symbol
from .errors import GraphError

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]

DTYPES: dict[str, DType] = {
    "bool": np.dtype(bool),
    **{f"i{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"u{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    **{f"c{bits}": np.dtype(f"complex{bits}") for bits in (64, 128)},
}
DTYPE_NAMES: dict[DType, str] = {dtype: name for name, dtype in DTYPES.items()}
MAX_RANK = 32


@dataclass(frozen=True, slots=True, repr=False)
class TensorType:
    """An array's dtype and shape. A scalar has the empty shape."""

    dtype: DType
    shape: Shape

    def __post_init__(self) -> None:
        if not isinstance(self.dtype, np.dtype) or self.dtype not in DTYPE_NAMES:
            raise GraphError(f"the dtype {self.dtype} is not supported")
        if type(self.shape) is not tuple or len(self.shape) > MAX_RANK:
            raise GraphError(f"a shape is a tuple of at most {MAX_RANK} sizes, not {self.shape!r}")
        for dim in self.shape:
            if not (type(dim) is int and 0 <= dim < 2**63) and type(dim) is not SymbolicDim:
                raise GraphError(f"{dim!r} is not a valid dimension")

    @classmethod
    def of(cls, dtype: DTypeLike, shape: Iterable[Dim | str]) -> TensorType:
        """A type from loose parts: a string in `shape` names a symbol."""
        if isinstance(shape, str) or not isinstance(shape, Iterable):
            raise GraphError(f"a shape is a list of sizes, as in [{shape!r}]")
        dims = (symbol(dim) if isinstance(dim, str) else dim for dim in shape)
        return cls(np.dtype(dtype), tuple(int(d) if isinstance(d, np.integer) else d for d in dims))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __repr__(self) -> str:
        return f"{DTYPE_NAMES[self.dtype]}[{', '.join(map(str, self.shape))}]"
