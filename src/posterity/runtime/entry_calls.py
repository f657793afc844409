"""How a routine calls an entry by its address, and learns that it should stop."""

from typing import Any

from llvmlite import ir
from numba import types

from posterity.runtime.routines import intrinsic
from posterity.runtime.workspace import Slot

WORD = ir.IntType(64)


def _as_word(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Integer):
        return context.cast(builder, value, kind, types.int64)
    return builder.ptrtoint(value, WORD)


@intrinsic
def call_entry(typing: Any, entry: Any, workspace: Any, position: Any, gradient: Any, results: Any) -> Any:
    """The status of `Entry.address` called in `Workspace.address`. The rest are pointers, addresses or 0."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, *words = (_as_word(context, builder, *pair) for pair in zip(signature.args, values, strict=True))
        pointer = ir.IntType(8).as_pointer()
        function = builder.inttoptr(address, ir.FunctionType(WORD, [pointer] * 4).as_pointer())
        return builder.call(function, [builder.inttoptr(word, pointer) for word in words])

    return types.int64(entry, workspace, position, gradient, results), generate


@intrinsic
def stop_requested(typing: Any, workspace: Any) -> Any:
    """Whether another thread has called `stop` on the workspace at this address."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flag = builder.gep(builder.inttoptr(values[0], WORD.as_pointer()), [WORD(int(Slot.STOP))])
        return builder.icmp_signed("!=", builder.load_atomic(flag, "monotonic", 8), WORD(0))

    return types.boolean(types.int64), generate
