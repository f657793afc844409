"""The constraints' maps as functions: `<kind>_constrain`, `<kind>_jacobian` and `<kind>_unconstrain`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from posterity.ir.kernel.arrays import Array, Stored, empty, product
from posterity.ir.kernel.code import Value, staged
from posterity.ir.kernel.faults import require
from posterity.ir.kernel.staging import Cell, maximum
from posterity.maths import constraints
from posterity.maths.functions.operands import checked_shape, inexact
from posterity.maths.functions.shapes import flatten_by_column, reshape

# For those on each element: the constraint, and its arguments from the function's.
SCALAR_KINDS: dict[str, tuple[str, Callable[..., tuple]]] = {
    "lower_bound": ("bounds", lambda lower: (lower, None)),
    "upper_bound": ("bounds", lambda upper: (None, upper)),
    "lower_upper_bound": ("bounds", lambda lower, upper: (lower, upper)),
    "offset_multiplier": ("affine", lambda offset, multiplier: (offset, multiplier)),
}
# By name and rank: the constraint, and how much larger a value is than its coordinates in each dimension.
GROWING_KINDS: dict[tuple[str, int], tuple[str, tuple[int, ...]]] = {
    ("ordered", 1): ("ordered", (0,)),
    ("positive_ordered", 1): ("positive_ordered", (0,)),
    ("unit_vector", 1): ("unit_vector", (0,)),
    ("simplex", 1): ("simplex", (1,)),
    ("sum_to_zero", 1): ("sum_to_zero_vector", (1,)),
    ("sum_to_zero", 2): ("sum_to_zero_matrix", (1, 1)),
    ("stochastic_row", 2): ("row_stochastic_matrix", (0, 1)),
    ("stochastic_column", 2): ("column_stochastic_matrix", (1, 0)),
}
# Matrices whose coordinates are a vector, and whose sizes are arguments.
PACKED_KINDS = ("cholesky_factor_corr", "cholesky_factor_cov", "corr_matrix", "cov_matrix")


def _constrained(kind: str, arguments: tuple, free: Array, shape: tuple) -> tuple[Any, Value]:
    result, log_jacobian = empty(shape), Cell(0.0)
    constraints.constrain(kind, arguments, flatten_by_column(free).stored(), result, log_jacobian.add)
    return result if shape else result.at(), log_jacobian.value


def _freed(name: str, kind: str, arguments: tuple, value: Array, shape: tuple) -> Stored:
    value, shape = value.stored(), tuple(maximum(size, 0) for size in shape)
    constraints.check(kind, arguments, value, f"the argument of {name}_unconstrain")
    free = empty((product(shape),))
    constraints.unconstrain(kind, arguments, value, free)
    return reshape(free, *shape)


def _constrain(name: str, operand: Any, *given: Any) -> tuple[Any, Value]:
    """A matrix's coordinates run down its columns; those of separate elements run along its rows."""
    free = inexact(operand)
    if name in SCALAR_KINDS:
        kind, arguments = SCALAR_KINDS[name]
        return _constrained(kind, arguments(*given), free.T, free.shape)
    if name in PACKED_KINDS:
        shape = checked_shape((given[0], given[-1]), f"{name}_constrain")
        needed = staged(constraints.CONSTRAINTS[name].size(*shape))
        cause = ("it has ", free.shape[0], " elements, and a matrix of that size needs ", needed)
        require(free.shape[0] == needed, f"the vector of {name}_constrain has the wrong size", *cause, fatal=True)
        return _constrained(name, (), free, shape)
    kind, extra = GROWING_KINDS[name, free.rank]
    return _constrained(kind, (), free, tuple(size + more for size, more in zip(free.shape, extra, strict=True)))


def _unconstrain(name: str, operand: Any, *given: Any) -> Any:
    value = inexact(operand)
    if name in SCALAR_KINDS:
        kind, arguments = SCALAR_KINDS[name]
        free = _freed(name, kind, arguments(*given), value, value.shape)
        return free if free.rank else free.at()
    if name in PACKED_KINDS:
        return _freed(name, name, (), value, (constraints.CONSTRAINTS[name].size(*value.shape),))
    kind, extra = GROWING_KINDS[name, value.rank]
    shape = tuple(size - more for size, more in zip(value.shape, extra, strict=True))
    return _freed(name, kind, (), value, shape[::-1]).T


ENTRIES: dict[str, Callable[..., Any]] = {}
for stem in (*SCALAR_KINDS, *(name for name, _ in GROWING_KINDS), *PACKED_KINDS):
    ENTRIES[f"{stem}_jacobian"] = partial(_constrain, stem)
    ENTRIES[f"{stem}_constrain"] = lambda *operands, name=stem: _constrain(name, *operands)[0]
    ENTRIES[f"{stem}_unconstrain"] = partial(_unconstrain, stem)
