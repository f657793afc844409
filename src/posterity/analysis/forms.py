"""How an expression depends on the unknowns: not at all, linearly, as a power, or as a sum of logarithms."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from posterity.analysis.provenance import SIZE_FUNCTIONS
from posterity.ir.nodes import Call, Conditional, CurrentTarget, Index, Literal, Name, Node, Tabulate
from posterity.ir.traversal import children, walk


@dataclass(frozen=True)
class Affine:
    """A constant plus multiples of these unknowns. With none, the data settle it."""

    names: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Power:
    """Each element is `c u^p (1 - u)^q` for one element `u` of an unknown. `pure` says that `c` is 1.

    `place` is the expression that picks `u`, where that is known, so that two powers of one element can be multiplied.
    Once a root is taken, `u` may stand for its absolute value, and is no longer `signed`.
    """

    name: str
    p: float = 1
    q: float = 0
    pure: bool = True
    place: Node | None = None
    signed: bool = True


@dataclass(frozen=True)
class Logarithms:
    """A constant plus multiples of the logarithms of these powers."""

    powers: frozenset[Power]


Form = Affine | Power | Logarithms | None  # None is anything else.
FIXED = Affine()

EXPONENTS = {"sqrt": 0.5, "inv_sqrt": -0.5, "inv": -1.0, "square": 2.0, "inv_square": -2.0}
# These move elements about, or repeat them.
REARRANGING = {
    "to_real", "transpose", "reshape", "flatten", "flatten_by_column", "to_vector", "to_row_vector", "to_matrix",
    "fill", "rep_array", "rep_vector", "rep_row_vector", "rep_matrix", "as_column", "as_row", "head", "tail", "segment",
    "row", "col", "block", "reverse",
}  # fmt: skip
ADDING = {
    "add", "subtract", "negate", "sum", "mean", "cumulative_sum", "stack", "concatenate", "append_row", "append_col",
    "append_array",
}  # fmt: skip
MULTIPLYING = {"multiply", "multiply_or_zero"}
PRODUCTS = {"matmul", "dot_product", "outer", "rows_dot_product", "columns_dot_product"}


def affine_in(form: Form) -> frozenset[str] | None:
    if isinstance(form, Power):
        return frozenset([form.name]) if form.signed and (form.p, form.q) in ((1, 0), (0, 1)) else None
    return form.names if isinstance(form, Affine) else None


def summed(forms: list[Form]) -> Form:
    if any(isinstance(form, Logarithms) for form in forms):
        if not all(form == FIXED or isinstance(form, Logarithms) for form in forms):
            return None
        return Logarithms(frozenset().union(*(form.powers for form in forms if isinstance(form, Logarithms))))
    names = [affine_in(form) for form in forms]
    return None if None in names else Affine(frozenset().union(*filter(None, names)))


def either(first: Form, second: Form) -> Form:
    """Of a variable that holds one in some elements or at some times, and the other elsewhere."""
    if first == second:
        return first
    if isinstance(first, Power) and isinstance(second, Power):
        alike = replace(first, pure=False, place=None) == replace(second, pure=False, place=None)
        if alike:
            return replace(first, pure=first.pure and second.pure, place=None)
    return summed([first, second])


def _moved(form: Form) -> Form:
    """Once elements have moved, the place tells them apart no longer, unless there is only one."""
    if isinstance(form, Power) and not (isinstance(form.place, Name) and form.place.type.rank == 0):
        return replace(form, place=None)
    return form


def _raised(form: Form, exponent: float) -> Form:
    if isinstance(form, Power):
        return replace(form, p=form.p * exponent, q=form.q * exponent, signed=form.signed and exponent % 1 == 0)
    return form if form == FIXED else None


def _product(left: Form, right: Form) -> Form:
    if FIXED in (left, right):
        other = right if left == FIXED else left
        return replace(other, pure=False) if isinstance(other, Power) else other
    if isinstance(left, Power) and isinstance(right, Power) and left.place and left.place == right.place:
        both = {name: getattr(left, name) and getattr(right, name) for name in ("pure", "signed")}
        return replace(left, p=left.p + right.p, q=left.q + right.q, **both)
    return None


def number_of(node: Node | None) -> float | None:
    match node:
        case Literal(value):
            return value
        case Call("negate", (Literal(value),)):
            return -value
        case Call("to_real", (inner,)):
            return number_of(inner)
    return None


def form_of(node: Node, scope: Mapping[str, Form]) -> Form:
    """`scope` has the forms of variables. Those that it lacks are data or counters."""
    match node:
        case Name():
            return scope.get(node.name, FIXED)
        case Call(function=function) if function in SIZE_FUNCTIONS:
            return FIXED
        case Index() if all(form_of(index, scope) == FIXED for index in node.indices):
            base = form_of(node.base, scope)
            return replace(base, place=node) if isinstance(base, Power) and base.place == node.base else _moved(base)
        case Tabulate() if form_of(node.count, scope) == FIXED:
            return _moved(form_of(node.body, scope))
        case Conditional() if form_of(node.condition, scope) == FIXED:
            return either(form_of(node.if_true, scope), form_of(node.if_false, scope))
        case Call():
            forms = [form_of(argument, scope) for argument in node.arguments]
            return FIXED if all(form == FIXED for form in forms) else _of_call(node, forms)
    if any(isinstance(inner, CurrentTarget) for inner in walk(node)):
        return None
    return FIXED if all(form_of(child, scope) == FIXED for child in children(node)) else None


def _of_call(node: Call, forms: list[Form]) -> Form:
    function, first = node.function, forms[0]
    if function == "subtract" and number_of(node.arguments[0]) == 1 and isinstance(second := forms[1], Power):
        return replace(second, p=second.q, q=second.p) if second.pure and affine_in(second) else summed(forms)
    if function in ADDING:
        return summed(forms)
    if function in REARRANGING and all(form == FIXED for form in forms[1:]):
        return _moved(first)
    if function in MULTIPLYING:
        return _product(*forms)
    if function == "divide":
        return _raised(forms[1], -1) if number_of(node.arguments[0]) == 1 else _product(first, _raised(forms[1], -1))
    if function in PRODUCTS and FIXED in forms:
        return summed(forms)
    if function in EXPONENTS:
        return _raised(first, EXPONENTS[function])
    if function == "pow" and (exponent := number_of(node.arguments[1])) is not None:
        return _raised(first, exponent)
    if function == "select" and first == FIXED:
        return either(forms[1], forms[2])
    if function == "log1m" and isinstance(first, Power) and first.pure and affine_in(first):
        return Logarithms(frozenset([Power(first.name, first.q, first.p)]))
    if function == "log" and isinstance(first, Power):
        return Logarithms(frozenset([Power(first.name, first.p, first.q)]))
    return None
