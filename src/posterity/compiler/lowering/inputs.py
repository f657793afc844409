"""Data as kernels see them. Compiled code depends on their types and shapes and on some ints, never on the rest."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from posterity.ir.kernel.arrays import Operand, Stored
from posterity.ir.kernel.code import BUILDER, INT, REAL, Input, constant
from posterity.ir.kernel.complex_numbers import COMPLEX
from posterity.ir.nodes import Data

DTYPES = {INT: np.int64, REAL: np.float64, COMPLEX: np.complex128}
ELEMENTS = {"i": INT, "f": REAL, "c": COMPLEX}


def _by_column(shape: tuple[int, ...]) -> bool:
    """Vector lanes run along the longer side of a matrix, so that side is the contiguous one."""
    return len(shape) == 2 and shape[0] > shape[1]


def laid_out(array: NDArray, element: str) -> NDArray:
    """As kernels expect it in memory. It is copied only if it is not so already."""
    order = "F" if _by_column(np.shape(array)) else "C"
    return np.require(array, DTYPES[element], [order, "ALIGNED", "ENSUREARRAY"])  # type: ignore[list-item]


@dataclass(frozen=True)
class Form:
    """All that compiled code knows of one array."""

    name: str
    element: str
    shape: tuple[int, ...]
    number: int | None = None

    def operand(self) -> Operand:
        if self.number is not None:
            return constant(self.number)
        width = 2 if self.element == COMPLEX else 1
        size = constant(int(np.prod(self.shape)) * width)
        buffer = BUILDER.get().shared_buffer("input", size, INT if self.element == INT else REAL, Input(self.name))
        return Stored(
            buffer, self.shape, self.element, 0, (width, width * self.shape[0]) if _by_column(self.shape) else None
        )


def forms_of(data: Data, unfolded: Collection[str] = ()) -> tuple[Form, ...]:
    """Scalar ints are folded into the code, as they decide sizes and branches, unless they are named in `unfolded`."""
    return tuple(
        Form(
            name,
            element,
            array.shape,
            int(array) if element == INT and not array.ndim and name not in unfolded else None,
        )
        for name, array in data.items()
        for element in [ELEMENTS[array.dtype.kind]]
    )


def scope_of(forms: tuple[Form, ...]) -> dict[str, Operand]:
    return {form.name: form.operand() for form in forms}
