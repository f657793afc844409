"""How Numba kernels are declared, and how they call an entry by its address."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import caching
from numba.extending import intrinsic

from posterity.runtime.kernel_cache import announce_compile, cache_folder, source_stamp
from posterity.runtime.workspace import Slot

WORD = ir.IntType(64)


class _Locator(caching.UserWideCacheLocator):
    def get_cache_path(self) -> str:
        return str(cache_folder() / self.get_suitable_cache_subpath(self._py_file))

    def get_source_stamp(self) -> str:
        return source_stamp(Path(self._py_file))


class _Storage(caching.CompileResultCacheImpl):
    _locator_classes = [_Locator]


class _Cache(caching.FunctionCache):
    _impl_class = _Storage

    def load_overload(self, signature: Any, context: Any) -> Any:
        compiled = super().load_overload(signature, context)
        if compiled is None and inspect.getmodule(self._py_func).__name__.startswith("posterity."):  # type: ignore[union-attr]
            announce_compile()
        return compiled


def kernel(function: Callable) -> Any:
    """Compile on first use and keep the code in the user's cache. It releases the GIL, and `1 / 0.0` is infinite."""
    dispatcher: Any = njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # No folder can be written, so each process compiles for itself.
        dispatcher._cache = _Cache(function)
    return dispatcher


def _as_word(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Array):
        value = context.make_array(kind)(context, builder, value).data
    elif isinstance(kind, types.Integer):
        return context.cast(builder, value, kind, types.int64)
    return builder.ptrtoint(value, WORD)


@intrinsic
def call_entry(typing: Any, entry: Any, workspace: Any, position: Any, gradient: Any, results: Any) -> Any:
    """The status of `Entry.address` called in `Workspace.address`. The rest are contiguous arrays, pointers or 0."""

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
