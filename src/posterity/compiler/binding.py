"""Fits data to a program's declarations, and runs its setup on them."""

import difflib
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from posterity.compiler.kernels import Kernel, compiling, hand_over, received
from posterity.compiler.lowering.inputs import ELEMENTS, Form, forms_of, laid_out, scope_of
from posterity.compiler.lowering.statements import Lowering
from posterity.compiler.lowering.variables import as_operand
from posterity.errors import DataError, ModelError
from posterity.files.loans import require_unchanged
from posterity.ir import nodes
from posterity.ir.kernel.builder import Builder
from posterity.ir.traversal import mentioned_names, walk
from posterity.wording import counted

# How many sets of data shapes keep their compiled code, for each program.
REMEMBERED_SHAPES = 32
ARITHMETIC = frozenset({"add", "subtract", "multiply", "int_divide", "modulo", "negate", "length"})


def evaluate(
    expressions: Sequence[nodes.Expression], data: nodes.Data, functions: tuple[nodes.Function, ...] = ()
) -> list[NDArray]:
    """The values of expressions of the data."""
    arrays = {name: np.asarray(data[name]) for name in mentioned_names(tuple(expressions)) if name in data}
    arrays = {name: laid_out(array, ELEMENTS.get(array.dtype.kind, "int")) for name, array in arrays.items()}
    program, forms = nodes.Program(model=tuple(map(nodes.Term, expressions)), functions=functions), forms_of(arrays)
    with compiling(), Builder() as builder:
        lowering = Lowering(program, scope_of(forms))
        numbers = [getattr(lowering.evaluate(expression), "constant", None) for expression in expressions]
    if None not in numbers and not any(op.code == "check" for op in builder.root.walk()):
        return [np.asarray(number) for number in numbers]

    def build() -> None:
        lowering = Lowering(program, scope_of(forms))
        for expression in expressions:
            hand_over(lowering.evaluate(expression))

    return received(Kernel(build).run(arrays))


def _size(expression: nodes.Expression, data: nodes.Data, functions: tuple[nodes.Function, ...]) -> int:
    if isinstance(expression, nodes.Literal):
        return int(expression.value)
    return int(
        data[expression.name] if isinstance(expression, nodes.Name) else evaluate([expression], data, functions)[0]
    )


def _shape_text(shape: Sequence[int]) -> str:
    if len(shape) < 2:
        return counted(shape[0], "value") if shape else "a single value"
    return " by ".join(map(str, shape)) + " values"


def _reshaped(variable: nodes.Variable, array: NDArray, shape: tuple[int, ...]) -> NDArray:
    if variable.type.element == "complex" and array.shape == (*shape, 2) and not np.iscomplexobj(array):
        return array[..., 0] + 1j * array[..., 1]
    if array.shape == shape or array.size == np.prod(shape) <= 1:
        return array.reshape(shape)
    given = [size.span.text for size in variable.shape if size.span and not isinstance(size, nodes.Literal)]
    declared = _shape_text(shape) + (f" ({', '.join(given)})" if given else "")
    fix = "its rows and columns seem to be exchanged" if array.shape[::-1] == shape else None
    cause = f"the model declares {declared}, and the data give {_shape_text(array.shape)}"
    raise DataError(f"{variable.name} has the wrong size", variable.span, cause, fix)


def _require_whole(variable: nodes.Variable, array: NDArray) -> None:
    with np.errstate(invalid="ignore"):
        broken = ~((array == np.trunc(array)) & (np.abs(array) < 2.0**63))
    if broken.any():
        where = tuple(np.argwhere(broken)[0]) if array.ndim else ()
        element = variable.name + (f"[{','.join(str(index + 1) for index in where)}]" if where else "")
        value = "missing" if np.isnan(array[where]) else f"{array[where]:.15g}"
        raise DataError(f"{variable.name} must hold whole numbers", variable.span, f"{element} is {value}")


def _absent(variable: nodes.Variable, unused: list[str]) -> DataError:
    near = difflib.get_close_matches(variable.name, unused, 1)
    cause = f"the data have {', '.join(unused[:12])}, which the model does not use" if unused else None
    fix = f"if {near[0]} is meant, rename it to {variable.name}" if near else "add it to the data"
    return DataError(f"the data give no value for {variable.name}", variable.span, cause, fix)


def bind(program: nodes.Program, data: nodes.Data) -> dict[str, NDArray]:
    """The declared data, with their declared types and shapes."""
    require_unchanged(data.values())
    bound: dict[str, NDArray] = {}
    for variable in program.data:
        name, element = variable.name, variable.type.element
        shape = tuple(_size(size, bound, program.functions) for size in variable.shape)
        if any(size < 0 for size in shape):
            raise DataError(f"the size of {name} is negative", variable.span, f"it is {' by '.join(map(str, shape))}")
        if name not in data and 0 not in shape:
            raise _absent(variable, [other for other in data if all(other != each.name for each in program.data)])
        array = np.asarray(data.get(name, ()))
        if array.dtype.kind not in ("biufc" if element == "complex" else "biuf"):
            raise DataError(f"{name} must hold {'whole ' * (element == 'int')}numbers", variable.span)
        array = _reshaped(variable, array, shape)
        if element == "int" and array.dtype.kind == "f":
            _require_whole(variable, array)
        bound[name] = laid_out(array, element)
    return bound


def declared_names(body: nodes.Body) -> list[str]:
    names = []
    for node in body:
        if isinstance(node, nodes.Declare):
            names.append(node.variable.name)
        elif isinstance(node, nodes.Unpack):
            names += [name.name for name in node.names]
    return names


def with_fixed_sizes(program: nodes.Program) -> nodes.Program:
    """Reported variables need constant shapes. Sizes such as `sum(counts)` become so by moving to the setup."""
    known = {variable.name for variable in program.data} | set(declared_names(program.setup))
    moved: list[nodes.Statement] = []

    def fixed(size: nodes.Expression) -> nodes.Expression:
        parts = list(walk(size))
        plain = (
            isinstance(part, nodes.Literal | nodes.Name) or getattr(part, "function", "") in ARITHMETIC
            for part in parts
        )
        if all(plain) or not mentioned_names(size) <= known:
            return size
        variable = nodes.Variable(f"size {len(moved)}", nodes.INT)
        moved.append(nodes.Declare(variable, size, span=size.span))
        return nodes.Name(variable.name, nodes.INT, span=size.span)

    def section(body: nodes.Body) -> nodes.Body:
        return tuple(
            replace(node, variable=replace(node.variable, shape=tuple(map(fixed, node.variable.shape))))
            if isinstance(node, nodes.Declare)
            else node
            for node in body
        )

    definitions, generated = section(program.definitions), section(program.generated)
    return replace(program, setup=program.setup + tuple(moved), definitions=definitions, generated=generated)


_seen_arrays: WeakValueDictionary[int, NDArray] = WeakValueDictionary()


def _seen_before(data: nodes.Data) -> bool:
    """One job may compile several programs on the arrays that it has read, and only the first setup should print."""
    arrays = {id(array): array for array in data.values() if isinstance(array, np.ndarray)}
    seen = any(key in _seen_arrays for key in arrays)
    _seen_arrays.update(arrays)
    return seen


class Setup:
    """Checks the data's constraints and computes the variables of a program's `setup`."""

    def __init__(self, program: nodes.Program):
        self.program = program
        self.names = declared_names(program.setup)
        self.prints = any(isinstance(node, nodes.Print) for node in walk((*program.setup, *program.functions)))
        # An observed count is no size, and code that does not hold it can be reused for simulated data.
        observed = {node.value for node in walk(program) if isinstance(node, nodes.Factor | nodes.Density)}
        sizes = [node.shape for node in walk(program) if isinstance(node, nodes.Variable)]
        sizes += [(node.low, node.high) for node in walk(program.definitions) if isinstance(node, nodes.For)]
        sizing = mentioned_names(tuple(size for shape in sizes for size in shape))
        self.unfolded = {value.name for value in observed if isinstance(value, nodes.Name)} - sizing
        self._kernel = lru_cache(REMEMBERED_SHAPES)(self._new_kernel)

    def _new_kernel(self, forms: tuple[Form, ...], quiet: bool) -> Kernel:
        def build() -> None:
            lowering = Lowering(self.program, scope_of(forms))
            lowering.prints &= not quiet
            for variable in self.program.data:
                lowering.check_constraint(variable)
            lowering.run_section(self.program.setup)
            for name in self.names:
                hand_over(as_operand(lowering.scope[name]))

        return Kernel(build)

    def run(self, data: nodes.Data, seed: int) -> dict[str, NDArray]:
        bound = bind(self.program, data)
        if not self.program.setup and not any(variable.constraint for variable in self.program.data):
            return bound
        kernel = self._kernel(forms_of(bound, self.unfolded), self.prints and _seen_before(data))
        try:
            pieces = kernel.run(bound, generator=np.random.default_rng(seed) if kernel.fast.draws else None)
        except ModelError as error:
            if error.span and any(error.span == variable.span for variable in self.program.data):
                raise DataError(*error.args) from None
            raise
        return bound | dict(zip(self.names, received(pieces), strict=True))
