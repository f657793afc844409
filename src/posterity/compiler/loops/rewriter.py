"""Copies a kernel through a builder, which simplifies it again with all that is now known."""

from posterity.compiler.loops.effects import EffectsOf
from posterity.ir.kernel.algebra import ONE, ZERO
from posterity.ir.kernel.builder import Builder
from posterity.ir.kernel.code import PURE, Block, Value, constant
from posterity.ir.kernel.staging import when

# An array whose size is sure to be at most this gets room for that bound, and so a fixed place.
LARGEST_ROUNDED_ARRAY = 1024


class Rewriter:
    """A pass overrides `copy` for the operations that it changes."""

    def __init__(self, builder: Builder | None = None):
        self.builder = builder or Builder()
        self.new: dict[Value, Value] = {}
        self.effects = EffectsOf()

    def run(self, root: Block) -> Block:
        with self.builder:
            self.copy_block(root)
        return self.builder.root

    def value(self, old: Value) -> Value:
        return old if old.code == "constant" else self.new[old]

    def copy_block(self, block: Block) -> None:
        for op in block.ops:
            self.copy(op)

    def will_write(self, loop: Value) -> set[Value] | None:
        return {self.new[buffer] for buffer in self.effects[loop].writes if buffer in self.new}

    def copy(self, op: Value) -> None:
        builder, code = self.builder, op.code
        args = tuple([self.value(arg) for arg in op.args])
        if code in PURE:
            self.new[op] = builder.apply(code, *args, detail=op.detail)
        elif code == "load":
            self.new[op] = builder.load(*args)
        elif code in ("store", "add_to"):
            builder.write(code, *args)
        elif code == "check":
            builder.check(args[0], op.detail)
        elif code in ("input", "table"):
            self.new[op] = builder.shared_buffer(code, args[0], op.type, op.detail)
        elif code == "shadow":
            self.new[op] = builder.shadow(args[0])
        elif code == "array" and args[0].high <= LARGEST_ROUNDED_ARRAY:
            self.new[op] = builder.emit(code, (constant(max(int(args[0].high), 0)),), op.type)
        elif op.blocks:
            self.copy_control(op, args)
        elif code != "reserve" or args[0].code == "late_array":
            self.new[op] = builder.emit(code, args, op.type, op.detail)

    def copy_control(self, op: Value, args: tuple[Value, ...]) -> None:
        builder, body = self.builder, op.blocks[0]
        if op.code == "if":
            if args[0].constant is not False:
                with when(args[0]):
                    self.copy_block(body)
        elif op.code == "for" and args[0] is ONE:
            self.new[body.counter] = ZERO
            self.copy_block(body)
        elif op.code != "for" or args[0].high > 0:
            blocks, will_write = [], None if op.code == "custom" else self.will_write(op)
            for block in op.blocks:
                opened = builder.open(op.code, args[0] if args else None, will_write)
                if args:
                    self.new[block.counter] = opened.counter
                self.copy_block(block)
                blocks.append(builder.close())
            builder.attach(op.code, args, *blocks)
