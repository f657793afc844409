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


# A matrix with more elements than this is used as it lies, to keep it in memory once.
LARGEST_REARRANGED = 1 << 20


def _by_column(array: NDArray) -> bool:
    """Vector lanes run along the longer side of a matrix, so it is best for that side to be the contiguous one."""
    if array.ndim == 2 and array.size > LARGEST_REARRANGED and array.flags.forc:
        return not array.flags.c_contiguous
    return array.ndim == 2 and array.shape[0] > array.shape[1]


def laid_out(array: NDArray, element: str) -> NDArray:
    """As kernels expect it in memory. It is copied only if it is not so already."""
    array = np.asarray(array)
    return np.require(array, DTYPES[element], ["F" if _by_column(array) else "C", "ALIGNED"])


@dataclass(frozen=True)
class Form:
    """All that compiled code knows of one array."""

    name: str
    element: str
    shape: tuple[int, ...]
    by_column: bool
    number: int | None

    def operand(self) -> Operand:
        if self.number is not None:
            return constant(self.number)
        width = 2 if self.element == COMPLEX else 1
        size = constant(int(np.prod(self.shape)) * width)
        buffer = BUILDER.get().shared_buffer("input", size, INT if self.element == INT else REAL, Input(self.name))
        return Stored(buffer, self.shape, self.element, 0, (width, width * self.shape[0]) if self.by_column else None)


def forms_of(data: Data, unfolded: Collection[str] = ()) -> tuple[Form, ...]:
    """Scalar ints are folded into the code, as they decide sizes and branches, unless they are named in `unfolded`."""
    return tuple(
        Form(
            name,
            element,
            array.shape,
            _by_column(array),
            int(array) if element == INT and not array.ndim and name not in unfolded else None,
        )
        for name, array in data.items()
        for element in [ELEMENTS[array.dtype.kind]]
    )


def scope_of(forms: tuple[Form, ...]) -> dict[str, Operand]:
    return {form.name: form.operand() for form in forms}
