"""Turns a kernel that adds up a log density into one that also finds its gradient.

The adjoint of the log density is 1 before the sweep starts. So a loop or a branch that only adds to it is *fused*:
its body runs forward and at once backward, with no tape.
"""

from posterity.compiler.gradient.rules import LINEAR, RULES, active_values
from posterity.compiler.gradient.tape import COSTLY, Tape
from posterity.compiler.loops.effects import independent
from posterity.compiler.loops.rewriter import Rewriter
from posterity.errors import ModelError
from posterity.ir.kernel.algebra import FALSE, TRUE
from posterity.ir.kernel.arrays import Stored
from posterity.ir.kernel.code import BUFFERS, GRADIENT, POSITION, REAL, Block, Scalar, Value, is_density, staged
from posterity.ir.kernel.staging import Cell, loop, new_buffer, select, when
from posterity.maths.elementary import exp


def _zeroed(buffer: Value, size: Value) -> Value:
    Stored(buffer, (size,), REAL).assign(0.0)
    return buffer


def _new_shadow(size: Value) -> Value:
    return _zeroed(new_buffer(size, REAL), size)


def _is_known(value: Value) -> bool:
    """Whether it is a constant or one of two, such as a sign."""
    return all(each.code == "constant" for each in (value.args[1:] if value.code == "select" else (value,)))


class Differentiator(Rewriter):
    def run(self, root: Block) -> Block:
        self.tape = Tape(self, root)
        self.active = active_values(root, self.effects)
        self.shadows: dict[Value, Value] = {}  # The adjoints of each buffer.
        self.pending: dict[Value, Value] = {}  # What a value's adjoint has gained in the value's own block,
        self.gathered: dict[Value, Cell] = {}  # and in the blocks inside.
        self.used: set[Value] = set()  # The adjoint of any other value may be zero because it went unused.
        self.turns: dict[Block, Cell] = {}
        with self.builder:
            self._sweep_region(root)
        return self.builder.root

    def will_write(self, loop: Value) -> None:
        return None

    def _has_adjoints(self, op: Value) -> bool:
        return op.code != "custom" and not self.active.isdisjoint(self.effects[op].writes)

    def _fusible(self, op: Value) -> bool:
        effects = self.effects[op]
        return (
            op.block in self.tape.regions
            and all(is_density(buffer) for buffer in effects.writes & self.active)
            and all(self.tape.timeline.settled(buffer, op) for buffer in effects.reads & self.active)
        )

    def _is_swept(self, op: Value) -> bool:
        return self._has_adjoints(op) and all(self._has_adjoints(block.owner) for block in op.block.outwards())

    # The forward sweep

    def _sweep_region(self, block: Block) -> None:
        with self.tape.region(block):
            self._copy_all(block, "again", False)
            self._reverse_ops(block)
            self._copy_all(block, "again", True)

    def _copy_all(self, block: Block, code: str, matching: bool) -> None:
        for op in block.ops:
            if (op.code == code) == matching:
                self.copy(op)

    def copy_block(self, block: Block) -> None:
        if not self._is_swept(block.owner):
            super().copy_block(block)
        elif self._fusible(block.owner):
            self._sweep_region(block)
        else:
            if block in self.turns:
                self.turns[block].add(1)
            self._copy_all(block, "again", False)
            self.tape.save(block, [op.blocks[1] for op in block.walk() if op.code == "custom" and op in self.active])
            self._copy_all(block, "again", True)

    def copy_control(self, op: Value, args: tuple[Value, ...]) -> None:
        if op.code == "custom":
            self.copy_block(op.blocks[0])
        elif op.code == "repeat" and self._is_swept(op) and not self._fusible(op):
            turns = self.turns[op.blocks[0]] = Cell(0)
            super().copy_control(op, args)
            self.new[op] = turns.value
        else:
            super().copy_control(op, args)

    def copy(self, op: Value) -> None:
        if op.code == "call" and op.detail.inexact and op in self.active:
            self.new[op] = op.detail.inexact(*map(self.value, op.args))
            return
        super().copy(op)
        if op.code == "input" and op.detail is POSITION:
            self.shadows[op] = _zeroed(self.builder.shared_buffer("input", op.args[0], REAL, GRADIENT), op.args[0])
        elif op.code == "reserve" and op.args[0] in self.shadows and op.args[0].block in self.tape.regions:
            shadow, size = self.shadows[op.args[0]], self.value(op.args[1])
            self.builder.emit("reserve", (shadow, size))
            _zeroed(shadow, size)
        elif op in self.active and op.block in self.tape.regions:
            if op.code == "array":
                self.shadows[op] = _new_shadow(self.value(op.args[0]))
            elif op.code == "late_array":
                self.shadows[op] = self.builder.emit("late_array", self.new[op].args, REAL)

    # The reverse sweep

    def _reverse_block(self, block: Block, counter: Value | None = None) -> None:
        with self.tape.restored(block, counter):
            for op in block.ops:
                if op.code in BUFFERS and op in self.active:
                    self.shadows[op] = _new_shadow(self.tape.size_of(op))
            self._reverse_ops(block)

    def _reverse_ops(self, block: Block) -> None:
        for op in reversed(block.ops):
            if op.code == "custom":
                if op in self.active:
                    _HandWritten(self, op.blocks[1]).copy_block(op.blocks[1])
            elif op.blocks:
                if op.blocks[0] in self.tape.saved:
                    self._reverse_control(op)
            elif op.code in ("store", "add_to"):
                if op.args[0] in self.active:
                    self._reverse_write(op)
            elif op in self.active and op.code not in BUFFERS and (adjoint := self._take_adjoint(op)) is not None:
                if op.code == "load":
                    self.builder.write("add_to", self.shadows[op.args[0]], self.tape.recover(op.args[1]), adjoint)
                else:
                    self._reverse_pure(op, adjoint)

    def _reverse_control(self, op: Value) -> None:
        body, argument = op.blocks[0], self.tape.recover(op if op.code == "repeat" else op.args[0])
        if op.code == "if":
            with when(argument):
                self._reverse_block(body)
            return
        # Vector lanes need rising indices, so a loop whose order does not matter keeps it.
        rising = op.code == "for" and not self.tape.uses_stack(op) and independent([op], self.effects)
        for step in loop(argument):
            self._reverse_block(body, None if op.code == "repeat" else step if rising else argument - 1 - step)

    def _reverse_write(self, op: Value) -> None:
        buffer, index, value = op.args
        if is_density(buffer):
            self._contribute(value, 1.0, op)
            return
        shadow, index = self.shadows[buffer], self.tape.recover(index)
        self._contribute(value, self.builder.load(shadow, index), op)
        if op.code == "store":
            self.builder.write("store", shadow, index, staged(0.0))

    def _contribute(self, value: Value, amount: Scalar, user: Value) -> None:
        if value not in self.active:
            return
        crossed = [block for block in user.block.outwards() if block.depth > value.block.depth]
        surely = user.code in ("store", "add_to") or (user in self.used and user.code != "select")
        if surely and all(block.kind == "for" and block.count.low > 0 for block in crossed):
            self.used.add(value)
        if not crossed:
            self.pending[value] = self.pending[value] + amount if value in self.pending else staged(amount)
            return
        if value not in self.gathered:
            with self.builder.before(self.tape.depths[value.block]):
                self.gathered[value] = Cell(0.0)
        self.gathered[value].add(amount)

    def _take_adjoint(self, value: Value) -> Value | None:
        adjoint = self.pending.pop(value, None)
        if (cell := self.gathered.pop(value, None)) is not None:
            return cell.value if adjoint is None else adjoint + cell.value
        return adjoint

    def _reverse_pure(self, op: Value, adjoint: Value) -> None:
        if op.code == "divide" and op.args[0].constant == 1 and op.args[1].code == "sqrt":
            # In one step it needs neither the root nor another division.
            slope = self.tape.recover(op) ** 3 * -0.5
            self._contribute(op.args[1].args[0], select(adjoint == 0, 0.0, adjoint * slope), op)
            return
        values = [None if op.code in LINEAR else self.tape.recover(each) for each in (*op.args, op)]
        if op.code != "call":
            amounts = RULES[op.code](adjoint, *values)
        else:
            partials = op.detail.partials(*values) if op.detail.partials else [None] * len(op.args)
            amounts = [None if partial is None else adjoint * partial for partial in partials]
        # Zero times an infinite derivative must stay zero, or an unused value would spoil the gradient.
        scaled = op.code == "fma" or op.detail is exp or (op.code == "multiply" and not any(map(_is_known, op.args)))
        guarded = op not in self.used if scaled else op.code in COSTLY
        for position, (arg, amount) in enumerate(zip(op.args, amounts, strict=True)):
            if amount is not None:
                self._contribute(arg, select(adjoint == 0, 0.0, amount) if guarded else amount, op)
            elif arg in self.active:
                raise ModelError(f"the derivative of {op.detail} by its argument {position + 1} is not supported")


class _HandWritten(Rewriter):
    """Copies a hand-written reverse sweep into place."""

    def __init__(self, outer: Differentiator, sweep: Block):
        super().__init__(outer.builder)
        self.outer = outer
        self.sweep = sweep

    def will_write(self, loop: Value) -> None:
        return None

    def value(self, old: Value) -> Value:
        return super().value(old) if self.sweep.holds(old) else self.outer.tape.recover(old)

    def copy(self, op: Value) -> None:
        outer = self.outer
        if op.code == "active":
            self.new[op] = TRUE if op.args[0] in outer.active else FALSE
        elif op.code == "shadow":
            buffer = op.args[0]
            self.new[op] = outer.shadows[buffer] if buffer in outer.active else _new_shadow(outer.tape.size_of(buffer))
        else:
            super().copy(op)
