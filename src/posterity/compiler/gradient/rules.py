"""The derivative of each operation, and which operations need one."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from posterity.compiler.loops.effects import EffectsOf
from posterity.compiler.loops.rewriter import Rewriter
from posterity.errors import ModelError
from posterity.ir.kernel.code import DENSITY, POSITION, REAL, Block, Input, Scalar, Value, written_by
from posterity.ir.kernel.staging import copysign, select
from posterity.ir.reach import reachable

Edges = dict[Value, list[Value]]

# From the adjoint of the result, the arguments and the result, to what each argument's adjoint gains.
RULES: dict[str, Callable[..., Sequence[Scalar | None]]] = {
    "add": lambda g, a, b, y: (g, g),
    "subtract": lambda g, a, b, y: (g, -g),
    "negate": lambda g, a, y: (-g,),
    "multiply": lambda g, a, b, y: (g * 2 * a, 0.0) if a is b else (g * b, g * a),
    "fma": lambda g, a, b, c, y: (g * b, g * a, g),
    "divide": lambda g, a, b, y: (g * (1 / b), -(g * (1 / b)) * y),
    "sqrt": lambda g, a, y: (g * 0.5 * select(y == 0, 0.0, 1 / y),),  # As in Stan: an underflow does no harm.
    "abs": lambda g, a, y: (select(a > 0, g, select(a < 0, -g, 0.0)),),
    "copysign": lambda g, a, b, y: (g * copysign(1.0, a) * copysign(1.0, b), 0.0),
    "select": lambda g, c, a, b, y: (None, select(c, g, 0.0), select(c, 0.0, g)),
}
# Their derivatives are constants, so they need neither arguments nor result.
LINEAR = frozenset({"add", "subtract", "negate"})


def _links(root: Block, effects: EffectsOf) -> tuple[Edges, Edges]:
    """The paths of derivatives, forward and backward."""
    forward: Edges = defaultdict(list)
    backward: Edges = defaultdict(list)

    def link(sources: Sequence[Value] | set[Value], target: Value) -> None:
        for source in sources:
            if source.type == REAL or source.code in ("custom", "native"):
                forward[source].append(target)
                backward[target].append(source)

    def survey(block: Block) -> None:
        for op in block.ops:
            if op.code == "custom":
                link(effects[op].reads, op)
                for buffer in effects[op].writes:
                    link([op], buffer)
            elif op.code == "native":
                link(op.args, op)
                for buffer in written_by(op):
                    link([op], buffer)
            elif op.blocks:
                survey(op.blocks[0])
            elif op.code in ("store", "add_to"):
                link(op.args[2:], op.args[0])
            elif op.type == REAL and (op.code in RULES or op.code in ("call", "load")):
                link(op.args, op)

    survey(root)
    return forward, backward


def _inputs(root: Block, input: Input) -> list[Value]:
    return [op for op in root.ops if op.code == "input" and op.detail is input]


def active_values(root: Block, effects: EffectsOf) -> set[Value]:
    """The reals and buffers on some path from the position to the log density."""
    forward, backward = _links(root, effects)
    active = reachable(_inputs(root, POSITION), forward) & reachable(_inputs(root, DENSITY), backward)
    for op in active:
        if op.code == "native":
            raise ModelError(f"the log density needs the derivative of {op.detail.symbol}, which has none")
    return {op for op in active if op.type == REAL or op.code == "custom"}


class _Inexact(Rewriter):
    def __init__(self, root: Block):
        super().__init__()
        self.continuous = reachable(_inputs(root, POSITION), _links(root, self.effects)[0])

    def copy(self, op: Value) -> None:
        if op.code == "call" and op.detail.inexact and op in self.continuous:
            self.new[op] = op.detail.inexact(*map(self.value, op.args))
        else:
            super().copy(op)


def with_inexact_routines(root: Block) -> Block:
    """For a kernel with no gradient: the same faster forms of routines that a gradient gets."""
    wanted = any(op.code == "call" and op.detail.inexact for op in root.walk())
    return _Inexact(root).run(root) if wanted else root
