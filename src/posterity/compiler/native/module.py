"""A whole LLVM module: a kernel as an entry, with the routines and outside symbols that it calls."""

from typing import Any

from posterity.compiler.native import avx512
from posterity.compiler.native.instructions import Function, type_text
from posterity.compiler.native.lanes import OPERATIONS_PER_NANOSECOND, Planner, find_lanes
from posterity.compiler.native.memory import Memory
from posterity.compiler.native.scalar import ScalarWriter
from posterity.compiler.native.vector import VectorWriter
from posterity.ir.kernel.calls import Routine
from posterity.ir.kernel.code import BOOL, DENSITY, GRADIENT, HELD, POSITION, REAL, RESULTS, Block, Value, is_density
from posterity.runtime.workspace import ALIGNMENT, Slot, Status

ENTRY_NAME, ROWS_NAME = "entry", "each_row"
OUTSIDE = "outside "
ARGUMENTS = {POSITION: "%position", GRADIENT: "%gradient", RESULTS: "%results"}

# Runs the entry on rows of positions and of results, until one fails. Returns that row times four, plus its status.
EACH_ROW = f"""
define i64 @{ROWS_NAME}(ptr %context, ptr %positions, i64 %inputs, ptr %results, i64 %outputs, i64 %rows) {{
start:
  br label %test
test:
  %row = phi i64 [0, %start], [%next, %run]
  %more = icmp slt i64 %row, %rows
  br i1 %more, label %run, label %done
run:
  %position.at = mul i64 %row, %inputs
  %position = getelementptr double, ptr %positions, i64 %position.at
  %result.at = mul i64 %row, %outputs
  %result = getelementptr double, ptr %results, i64 %result.at
  %status = call i64 @{ENTRY_NAME}(ptr %context, ptr %position, ptr null, ptr %result) noinline
  %next = add i64 %row, 1
  %ok = icmp eq i64 %status, 0
  br i1 %ok, label %test, label %done
done:
  %last = phi i64 [0, %test], [%status, %run]
  %scaled = mul i64 %row, 4
  %both = add i64 %scaled, %last
  ret i64 %both
}}
"""


class Module:
    """`tables` are the inputs that the entry finds through its context, in order."""

    def __init__(
        self, kernel: Block, width: int, masks_are_free: bool, hot: bool, held_offset: int = 0, rows: bool = False
    ):
        self.masks_are_free = masks_are_free
        self.declarations: dict[str, str] = {}
        self.may_not_end = False  # Whether it has a `while` or a recursion, and so heeds the stop flag.
        self.symbols: set[str] = set()
        self.tables: list[Value] = []
        self._held_offset = held_offset
        self._definitions: list[str] = [EACH_ROW] if rows else []
        self._routines: dict[tuple[Routine, int], str] = {}
        self._constants: dict[tuple, str] = {}
        self._callees: dict[Any, str] = {}
        self.width = width
        self._most_interleaved = 1 if not hot else 4 if masks_are_free else 2
        memory, cost = self._define_entry(kernel, ENTRY_NAME)
        self.scratch_bytes, self.uses_arena = memory.scratch_bytes, memory.uses_arena
        self.nanoseconds = cost / OPERATIONS_PER_NANOSECOND
        self.text = "\n".join([*self._definitions, *self.declarations.values()])

    def _define_entry(self, kernel: Block, name: str) -> tuple[Memory, float]:
        planner, nested = Planner(self.width, self._most_interleaved), name != ENTRY_NAME
        cost = planner.cost(kernel)
        writer = ScalarWriter(self, planner.plans, has_context=True, nested=nested)
        function = writer.function
        writer.write_block(kernel)
        for density in filter(is_density, kernel.ops):
            function.do(f"store double {function.let(f'load double, ptr {writer.name(density)}')}, ptr %results")
        function.do("ret i64 0")
        for status in (Status.REJECTED, Status.FAULT, Status.STOPPED):
            function.do(f"{status.name.lower()}:\nret i64 {status}")
        arguments = "ptr %context, ptr noalias %position, ptr noalias %gradient, ptr noalias %results"
        self._define(f"{'internal ' * nested}i64 @{name}({arguments})", function)
        return writer.memory, cost

    def callee_name(self, callee: Any) -> str:
        if callee not in self._callees:
            name = self._callees[callee] = f"callee.{len(self._callees)}"
            memory, _ = self._define_entry(callee.kernel, name)
            # There is always room for the least result that can be handed back.
            self._definitions.append(f"@{name}.scratch = private constant i64 {memory.scratch_bytes + ALIGNMENT}")
        return self._callees[callee]

    def _define(self, head: str, function: Function) -> None:
        self._definitions.append("\n".join([f"define {head} nounwind {{", *function.entry, *function.lines, "}"]))

    def input_pointer(self, writer: ScalarWriter, op: Value) -> str:
        function = writer.function
        if op.detail in ARGUMENTS:
            return ARGUMENTS[op.detail]
        if op.detail is HELD:
            return function.let(f"getelementptr double, ptr %position, i64 {self._held_offset}")
        if op.detail is DENSITY:
            total = function.slot("double")
            function.do(f"store double 0.0, ptr {total}")
            return total
        self.tables.append(op)
        slot = function.let(f"getelementptr ptr, ptr {writer.memory.context(Slot.TABLES)}, i64 {len(self.tables) - 1}")
        return function.let(f"load ptr, ptr {slot}")

    def constant_array(self, element: str, literals: tuple[str, ...]) -> str:
        if (element, literals) not in self._constants:
            name = self._constants[element, literals] = f"@table.{len(self._constants)}"
            items = ", ".join(f"{element} {item}" for item in literals)
            self._definitions.append(f"{name} = private constant [{len(literals)} x {element}] [{items}]")
        return self._constants[element, literals]

    def call_outside(
        self, function: Function, returns: str, symbol: str, *arguments: tuple[str, str], pure: bool = False
    ) -> str:
        self.symbols.add(symbol)
        attributes = "nounwind willreturn memory(none)" if pure else "nounwind"
        return function.call(returns, OUTSIDE + symbol, *arguments, attributes=attributes)

    def call_routine(
        self,
        function: Function,
        routine: Routine,
        args: list[str],
        width: int = 1,
        mask: str = "",
        inline: bool = False,
    ) -> str:
        if width == 1 and routine.symbol:
            # SciPy's functions take a flag after their own arguments; the C library's ignore it.
            flag = [("i32", "0")] if ":" in routine.symbol else []
            return self.call_outside(
                function, "double", routine.symbol, *(("double", arg) for arg in args), *flag, pure=True
            )
        if routine in avx512.INSTRUCTIONS:
            return avx512.write_instruction(function, routine, args, width)
        if min(width, self.width) == avx512.WIDTH:
            routine = avx512.SHORTER_FORMS.get(routine, routine)
        reals = type_text(REAL, width)
        passed = [f"{reals} {arg}" for arg in args] + ([f"{type_text(BOOL, width)} {mask}"] if mask else [])
        inline = inline and bool(routine.body) and not any(op.blocks for op in routine.code.ops)
        name = self._routines.get((routine, width)) or self._define_routine(routine, width, len(args))
        return function.let(
            f"call fastcc {reals} {name}({', '.join(passed)}) {'alwaysinline' if inline else 'noinline'}"
        )

    def _define_routine(self, routine: Routine, width: int, arity: int) -> str:
        name = self._routines[routine, width] = f'@"{routine.name}.{len(self._routines)}"'
        reals, writer = type_text(REAL, width), ScalarWriter(self, {}, has_context=False)
        parameters = [f"{reals} %p{n}" for n in range(arity)] + (
            [f"{type_text(BOOL, width)} %mask"] if width > 1 else []
        )
        if width == 1:
            writer.write_block(routine.code)
        elif routine.body:
            VectorWriter(writer, find_lanes(routine.code, width), "%mask").write_block(routine.code)
        else:
            self._call_lane_by_lane(writer.function, routine, width, arity)
        self._define(f"internal fastcc {reals} {name}({', '.join(parameters)})", writer.function)
        return name

    def _call_lane_by_lane(self, function: Function, routine: Routine, width: int, arity: int) -> None:
        reals, result = type_text(REAL, width), "poison"
        for lane in range(width):
            args = [function.let(f"extractelement {reals} %p{n}, i64 {lane}") for n in range(arity)]
            value = self.call_routine(function, routine, args)
            result = function.let(f"insertelement {reals} {result}, double {value}, i64 {lane}")
        function.do(f"ret {reals} {result}")
