"""Writes the blocks of a kernel as scalar LLVM instructions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING

from posterity.compiler.native.instructions import ADDS, ELEMENTS, Function, literal, type_text
from posterity.compiler.native.lanes import Lanes
from posterity.compiler.native.memory import WORD, Memory
from posterity.compiler.native.vector import VectorWriter
from posterity.ir.kernel.code import HAND_BACK, INT, PURE, Block, Value
from posterity.runtime import transcript
from posterity.runtime.workspace import Slot, Status

if TYPE_CHECKING:
    from posterity.compiler.native.module import Module


class ScalarWriter:
    def __init__(self, module: Module, plans: dict[Value, Lanes], has_context: bool, nested: bool = False):
        self.module = module
        self.plans = plans
        self.function = Function(module.declarations)
        self.memory = Memory(self.function, has_context, nested)
        self.names: dict[Value, str] = {}
        self.afterwards: dict[Value, list[Callable[[], None]]] = defaultdict(list)  # To write once an operation ends.

    def name(self, value: Value) -> str:
        if value.code == "constant":
            return literal(value.detail, value.type)
        if value.code == "late_array":
            return self.function.let(f"load ptr, ptr {self.names[value]}")
        return self.names[value]

    def typed(self, value: Value) -> tuple[str, str]:
        return ELEMENTS[value.type], self.name(value)

    def address(self, buffer: Value, index: Value | str) -> str:
        position = index if isinstance(index, str) else self.name(index)
        return self.function.let(f"getelementptr {ELEMENTS[buffer.type]}, ptr {self.name(buffer)}, i64 {position}")

    def add_at(self, address: str, type: str, term: str, width: int = 1) -> None:
        let, element = self.function.let, type_text(type, width)
        old = let(f"load {element}, ptr {address}, align 8")
        new = let(f"{ADDS[type]} {element} {old}, {term}")
        self.function.do(f"store {element} {new}, ptr {address}, align 8")

    def write_block(self, block: Block) -> None:
        with self.memory.scope(block):
            for op in block.ops:
                self.write(op)
                for write in self.afterwards.pop(op, ()):
                    write()

    def write(self, op: Value) -> None:
        if op.code == "call":
            self.names[op] = self.module.call_routine(self.function, op.detail, [self.name(arg) for arg in op.args])
        elif op.code in PURE:
            self.names[op] = self.function.pure(op, [self.name(arg) for arg in op.args], 1)
        else:
            self.names[op] = getattr(self, "_" + op.code)(op)

    def _parameter(self, op: Value) -> str:
        return f"%p{op.detail}"

    def _result(self, op: Value) -> None:
        self.function.do(f"ret double {self.name(op.args[0])}")

    def _input(self, op: Value) -> str:
        return self.module.input_pointer(self, op)

    def _table(self, op: Value) -> str:
        return self.module.constant_array(ELEMENTS[op.type], tuple(literal(number, op.type) for number in op.detail))

    def _array(self, op: Value) -> str:
        size = op.args[0]
        return (
            self.memory.allocate(self.name(size))
            if size.constant is None
            else self.memory.fixed(op.type, size.constant)
        )

    def _late_array(self, op: Value) -> str:
        return self.function.slot("ptr")

    def _reserve(self, op: Value) -> None:
        self.function.do(f"store ptr {self.memory.allocate(self.name(op.args[1]))}, ptr {self.names[op.args[0]]}")

    def _load(self, op: Value) -> str:
        return self.function.let(f"load {ELEMENTS[op.type]}, ptr {self.address(*op.args)}")

    def _store(self, op: Value) -> None:
        buffer, index, value = op.args
        self.function.do(f"store {' '.join(self.typed(value))}, ptr {self.address(buffer, index)}")

    def _add_to(self, op: Value) -> None:
        buffer, index, value = op.args
        self.add_at(self.address(buffer, index), buffer.type, self.name(value))

    def _check(self, op: Value) -> None:
        self.function.leave_unless(self.name(op.args[0]), "fault" if op.detail else "rejected")

    def _if(self, op: Value) -> None:
        with self.function.branch(self.name(op.args[0])):
            self.write_block(op.blocks[0])

    def _custom(self, op: Value) -> None:
        self.write_block(op.blocks[0])

    def _for(self, op: Value) -> None:
        if op in self.plans:
            VectorWriter(self, self.plans[op]).write_loop(op.args[0])
            return
        with self.function.counted(self.name(op.args[0])) as counter:
            self.names[op.blocks[0].counter] = counter
            self.write_block(op.blocks[0])

    def _repeat(self, op: Value) -> None:
        head = self.start_repeat()
        self.write_block(op.blocks[0])
        self.end_repeat(head, self.name(op.blocks[0].ops[-1].args[0]))

    def _again(self, op: Value) -> None:
        pass

    def start_repeat(self) -> str:
        function, head = self.function, self.function.name("b")
        function.do(f"br label %{head}\n{head}:")
        if self.memory.has_context:
            self._heed_stop()
        return head

    def _heed_stop(self) -> None:
        self.module.may_not_end = True
        flag = self.function.let(f"load volatile i64, ptr {self.memory.context(Slot.STOP_FLAG)}")
        self.function.leave_unless(self.function.let(f"icmp eq i64 {flag}, 0"), "stopped")

    def end_repeat(self, head: str, again: str) -> None:
        after = self.function.name("b")
        self.function.do(f"br i1 {again}, label %{head}, label %{after}\n{after}:")

    def _push(self, op: Value) -> None:
        self.function.do(f"store {' '.join(self.typed(op.args[0]))}, ptr {self.memory.move_tape(op, '1')}")

    def _pop(self, op: Value) -> str:
        return self.function.let(f"load {ELEMENTS[op.type]}, ptr {self.memory.move_tape(op, '1')}")

    def _push_array(self, op: Value) -> None:
        buffer, count = map(self.name, op.args)
        ends = [("ptr", self.memory.move_tape(op, count)), ("ptr", buffer)]
        size = self.function.let(f"mul i64 {count}, {WORD}")
        ends = ends if op.code == "push_array" else ends[::-1]
        self.function.call("void", "llvm.memcpy.p0.p0.i64", *ends, ("i64", size), ("i1", "false"))

    _pop_array = _push_array

    def _say(self, op: Value) -> None:
        if op.args:
            self.module.call_outside(self.function, "void", f"posterity:say_{op.args[0].type}", self.typed(op.args[0]))
        else:
            self.module.call_outside(
                self.function, "void", "posterity:say_piece", ("i64", str(transcript.number_of(op.detail)))
            )

    def _native(self, op: Value) -> str:
        args, passed = iter(op.args), []
        for letter in op.detail.passing:
            if letter == "v":
                passed.append(self.typed(next(args)))
            elif letter == "r":
                passed.append(("ptr", self._reference(next(args))))
            elif letter in "bw":
                passed.append(("ptr", self.address(next(args), next(args))))
            elif letter == "g":
                passed.append(("ptr", self.memory.context(Slot.GENERATOR)))
            else:
                passed.append(("ptr", self.module.constant_array("i8", (str(ord(letter)), "0"))))
        if op.detail.callee:
            return self._invoke(self.module.callee_name(op.detail.callee), passed)
        if op.detail.symbol == HAND_BACK:
            size = ("i64", self.function.let(f"mul i64 {passed[1][1]}, {WORD}"))
            start = ("ptr", self.memory.context(Slot.SCRATCH))
            return self.function.call("void", "llvm.memmove.p0.p0.i64", start, passed[0], size, ("i1", "false"))
        return self.module.call_outside(self.function, ELEMENTS.get(op.type, "void"), op.detail.symbol, *passed)

    def _invoke(self, name: str, pointers: list[tuple[str, str]]) -> str:
        function = self.function
        self._heed_stop()
        context = self.memory.nested_context(function.let(f"load i64, ptr @{name}.scratch"))
        status = function.let(f"call i64 @{name}(ptr {context}, {', '.join(map(' '.join, pointers))})")
        onward = function.name("b")
        exits = " ".join(f"i64 {each}, label %{each.name.lower()}" for each in Status if each != Status.OK)
        function.do(f"switch i64 {status}, label %{onward} [{exits}]\n{onward}:")
        return ""

    def _reference(self, value: Value) -> str:
        element, name = self.typed(value)
        if value.type == INT:
            element, name = "i32", self.function.let(f"trunc i64 {name} to i32")
        slot = self.function.slot(element)
        self.function.do(f"store {element} {name}, ptr {slot}")
        return slot
