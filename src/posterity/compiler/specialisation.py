"""The kernels of one program for data of given forms."""

import math
from collections.abc import Callable, Iterable
from functools import cache

from posterity.compiler.density import Density
from posterity.compiler.kernels import Kernel, built, compiling
from posterity.compiler.lowering.inputs import Form, scope_of
from posterity.compiler.lowering.statements import Lowering
from posterity.compiler.lowering.unknowns import Unconstraining, Unknowns
from posterity.compiler.lowering.variables import as_array
from posterity.compiler.target import Output
from posterity.errors import ModelError
from posterity.ir import nodes
from posterity.ir.kernel.arrays import Stored
from posterity.ir.kernel.code import REAL, RESULTS
from posterity.ir.kernel.staging import density_buffer
from posterity.ir.traversal import assigned_names, unknown_names, walk

# What builds a kernel of a caller's own. It starts with the data in scope, and nothing run.
Build = Callable[[Lowering, Unknowns], None]


def given_name(name: str) -> str:
    return f"given {name}"


def _reported(body: nodes.Body) -> list[nodes.Variable]:
    return [node.variable for node in body if isinstance(node, nodes.Declare) and node.variable.reported is not False]


class Specialisation:
    def __init__(self, program: nodes.Program, forms: tuple[Form, ...], jacobian: bool, declared_scale: bool):
        self.program = program
        self.forms = forms
        self.jacobian = jacobian
        self.declared_scale = declared_scale
        self.shapes: dict[str, tuple[int, ...]] = {}
        with compiling():
            built(self._survey)
        self.density = Density(self._build_density, self.dimension)
        self.explanation = self._kernel(self._build_density)
        self.writer = self._kernel(self._build_writer, hot=True)
        self.unconstrainer = cache(lambda names: self._kernel(lambda: self._build_unconstrainer(names)))
        self.custom = cache(lambda build: self._kernel(lambda: self._build_custom(build), hot=True))

    def _kernel(self, build: Callable[[], object], hot: bool = False) -> Kernel:
        return Kernel(build, hot, self.dimension)

    def _start(self, jacobian: bool) -> tuple[Lowering, Unknowns]:
        lowering = Lowering(self.program, scope_of(self.forms))
        return lowering, Unknowns(lowering, jacobian, self.declared_scale)

    def _survey(self) -> None:
        """Find the layout of the position and of the outputs. Only declarations and unknowns are lowered."""
        lowering, unknowns = self._start(False)
        for node in (*self.program.definitions, *self.program.generated):
            if isinstance(node, nodes.Declare):
                lowering.run(
                    (node if node.variable.type == nodes.INT else nodes.Declare(node.variable, span=node.span),)
                )
                self.shapes[node.variable.name] = tuple(
                    size.constant for size in as_array(lowering.scope[node.variable.name]).shape
                )
            elif isinstance(node, nodes.Unpack) or any(isinstance(inner, nodes.Unknown) for inner in walk(node)):
                lowering.run((node,))
        self.coordinates = tuple(unknowns.coordinates)
        self.dimension, self.held = unknowns.totals[False], unknowns.totals[True]
        holding = unknown_names(self.program)
        self.outputs = tuple(
            self._output(variable, holding) for variable in _reported(self.program.definitions + self.program.generated)
        )
        self.columns = sum(math.prod(output.shape) for output in self.outputs)

    def _output(self, variable: nodes.Variable, holding: list[str]) -> Output:
        shape = self.shapes[variable.name]
        if None in shape:
            raise ModelError(f"the size of {variable.name} must be fixed by the data", variable.span)
        shape += (2,) if variable.type.element == "complex" else ()
        mask = None if variable.reported is True else variable.reported
        return Output(variable.name, shape, variable.type.element == "int", variable.name in holding, mask)  # type: ignore[arg-type]

    def _build_density(self) -> None:
        lowering, unknowns = self._start(self.jacobian)
        lowering.counts_jacobians = self.jacobian
        density_buffer()  # Even a flat density is written.
        lowering.run_section(self.program.definitions)
        lowering.run(self.program.model)
        unknowns.finish()

    def _build_custom(self, build: Build) -> None:
        lowering, unknowns = self._start(False)
        build(lowering, unknowns)
        unknowns.finish()

    def _build_writer(self) -> None:
        lowering, unknowns = self._start(False)
        lowering.add_term = lambda term: None
        results, offsets, offset = unknowns.buffer(RESULTS), {}, 0
        for output in self.outputs:
            offsets[output.name], offset = offset, offset + math.prod(output.shape)

        def write(names: Iterable[str]) -> None:
            for name in names:
                value = as_array(lowering.scope[name])
                element = "complex" if value.type == "complex" else REAL
                Stored(results, value.shape, element, offsets[name]).assign(value)

        defined = [variable.name for variable in _reported(self.program.definitions)]
        lowering.prints = False
        lowering.run(self.program.definitions)
        # Each is written as soon as it is final, and so is kept even if what is generated after it is rejected.
        last = {name: n for n, node in enumerate(self.program.generated) for name in assigned_names(node)}
        write(name for name in defined if name not in last)
        lowering.prints = not lowering.builder.explains
        for n, node in enumerate(self.program.generated):
            lowering.run((node,))
            write(name for name in defined if last.get(name) == n)
        lowering.check_section(self.program.generated)
        write(name for name in offsets if name not in defined)
        unknowns.finish()

    def _build_unconstrainer(self, forms: tuple[Form, ...]) -> None:
        lowering = Lowering(self.program, scope_of(self.forms))
        given = {form.name.removeprefix(given_name("")): as_array(form.operand()) for form in forms}
        unknowns = Unconstraining(lowering, given, self.dimension, self.declared_scale)
        lowering.add_term, lowering.prints = lambda term: None, False
        # Whether the rest of the position is any good is for the sampler to find.
        lowering.builder.on_rejection = lambda condition: None
        definitions = self.program.definitions
        holding = [
            n for n, node in enumerate(definitions) if any(isinstance(inner, nodes.Unknown) for inner in walk(node))
        ]
        lowering.run(definitions[: max(holding, default=-1) + 1])
        unknowns.finish()
