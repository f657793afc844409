"""Stan's types, and the rules by which one is promoted to another."""

from __future__ import annotations

from typing import Any, NamedTuple

from posterity.ir import nodes as ir

ELEMENTS = ("int", "real", "complex")  # In order of promotion.
FORM_RANKS = {"scalar": 0, "vector": 1, "row_vector": 1, "matrix": 2}


class StanType(NamedTuple):
    """An array, `dims` deep, of one `form` of `element`: one of ELEMENTS, "tuple", "function" or "void"."""

    element: str
    form: str = "scalar"
    dims: int = 0
    fields: tuple[StanType, ...] = ()

    @property
    def rank(self) -> int:
        return self.dims + FORM_RANKS[self.form]

    @property
    def is_numeric(self) -> bool:
        return self.element in ELEMENTS

    @property
    def is_scalar(self) -> bool:
        return self.is_numeric and not self.rank

    @property
    def plain(self) -> ir.Type:
        """The IR's type for a numeric value."""
        element: Any = self.element
        return ir.Type(element, self.rank)

    def array(self, dims: int = 1) -> StanType:
        return StanType(self.element, self.form, self.dims + dims, self.fields)

    def of(self, element: str) -> StanType:
        return StanType(element, self.form, self.dims)

    def leaves(self) -> list[tuple[str, StanType]]:
        """The numeric arrays that hold a value, each with the suffix of its name: `.1`, `.2.1`, or none."""
        if self.element != "tuple":
            return [("", self)] if self.is_numeric else []
        return [
            (f".{number}{suffix}", leaf.array(self.dims))
            for number, field in enumerate(self.fields, 1)
            for suffix, leaf in field.leaves()
        ]

    def __str__(self) -> str:
        if self.element == "tuple":
            name = f"tuple({', '.join(map(str, self.fields))})"
        elif self.form == "scalar":
            name = self.element
        else:
            name = f"complex_{self.form}" if self.element == "complex" else self.form
        return f"array[{',' * (self.dims - 1)}] {name}" if self.dims else name


INT = StanType("int")
REAL = StanType("real")
COMPLEX = StanType("complex")
VECTOR = StanType("real", "vector")
ROW_VECTOR = StanType("real", "row_vector")
MATRIX = StanType("real", "matrix")
VOID = StanType("void")
FUNCTION = StanType("function")

PLAIN_TYPES = {
    str(plain): plain
    for plain in (INT, REAL, COMPLEX, *(StanType(e, form) for e in ELEMENTS[1:] for form in list(FORM_RANKS)[1:]))
}
VECTOR_CONSTRAINTS = ("simplex", "unit_vector", "ordered", "positive_ordered", "sum_to_zero_vector")
SQUARE_CONSTRAINTS = ("corr_matrix", "cov_matrix", "cholesky_factor_corr")
MATRIX_CONSTRAINTS = ("cholesky_factor_cov", "row_stochastic_matrix", "column_stochastic_matrix", "sum_to_zero_matrix")
DECLARED_TYPES = {
    **PLAIN_TYPES,
    **dict.fromkeys(VECTOR_CONSTRAINTS, VECTOR),
    **dict.fromkeys(SQUARE_CONSTRAINTS + MATRIX_CONSTRAINTS, MATRIX),
}


def promotion_cost(given: StanType, wanted: StanType) -> int | None:
    """How many steps from int through real to complex turn one type into another; None if none do."""
    if given == wanted:
        return 0
    if given.form != wanted.form or given.dims != wanted.dims:
        return None
    if given.element == wanted.element == "tuple":
        return total_cost(given.fields, wanted.fields)
    if not (given.is_numeric and wanted.is_numeric):
        return None
    steps = ELEMENTS.index(wanted.element) - ELEMENTS.index(given.element)
    return steps if steps > 0 else None


def total_cost(given: tuple[StanType, ...], wanted: tuple[StanType, ...]) -> int | None:
    if len(given) != len(wanted):
        return None
    total = 0
    for pair in zip(given, wanted, strict=True):
        if (cost := promotion_cost(*pair)) is None:
            return None
        total += cost
    return total


def common_type(first: StanType, second: StanType) -> StanType | None:
    """The least type to which both promote."""
    alike = first.dims == second.dims and len(first.fields) == len(second.fields)
    if first.element == second.element == "tuple" and alike:
        fields = tuple(filter(None, map(common_type, first.fields, second.fields)))
        return first._replace(fields=fields) if len(fields) == len(first.fields) else None
    if promotion_cost(first, second) is not None:
        return second
    return first if promotion_cost(second, first) is not None else None


def listing(types: Any) -> str:
    return f"({', '.join(map(str, types))})"
