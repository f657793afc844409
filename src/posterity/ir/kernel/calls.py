"""What a kernel calls without looking inside: routines, outside code, and code with a hand-written adjoint."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from posterity.ir.kernel.arrays import Stored, words
from posterity.ir.kernel.builder import Builder
from posterity.ir.kernel.code import BOOL, BUILDER, REAL, Block, Native, Scalar, Value, staged
from posterity.ir.kernel.staging import to_real


@dataclass(eq=False)
class Routine:
    """A function of reals that is compiled once, for scalars and for vectors, however often a kernel calls it.

    It must end, with no fault, on any arguments at all: it may be run in vain, in a spare lane or a branch not taken.

    - `body` builds the result. It may use loops, cells, small arrays, tables and other routines, but not `require`.
    - `symbol` names an outside function (see `runtime.symbols`). Scalar code prefers it; vector code prefers `body`.
    - `partials(*arguments, result)` builds the derivative by each argument, or None where there is none to be had.
    - `fold` computes it in Python from constants; `simplify` may give a cheaper equal value.
    - `inexact` is a faster form for arguments that depend on the unknowns, where the last digit or two may be off.
    - `log_of_plus` is 0 or 1 if the routine is the log of its argument plus that; a sum of such can be one log.
    - `opens` says that, once loops are restructured, the body takes the place of the call.
    """

    name: str
    body: Callable[..., Scalar] | None = None
    symbol: str | None = None
    partials: Callable[..., Sequence[Scalar | None]] | None = None
    fold: Callable[..., float] | None = None
    simplify: Callable[..., Value | None] | None = None
    inexact: Callable[..., Value] | None = None
    log_of_plus: int | None = None
    opens: bool = False

    def __call__(self, *arguments: Scalar) -> Value:
        return BUILDER.get().apply("call", *arguments, detail=self)

    @cached_property
    def code(self) -> Block:
        """The body, ending in a `result` operation."""
        assert self.body
        with Builder() as builder:
            parameters = [builder.emit("parameter", (), REAL, n) for n in range(self.body.__code__.co_argcount)]
            builder.emit("result", (to_real(self.body(*parameters)),))
        return builder.root

    def __repr__(self) -> str:
        return self.name


def routine(**fields: Any) -> Callable[[Callable[..., Scalar]], Routine]:
    """Make a `Routine` of the decorated body."""
    return lambda body: Routine(body.__name__, body, **fields)


@dataclass(frozen=True)
class Written:
    """Marks an array that outside code changes."""

    array: Stored


def _call_native(symbol: str, arguments: Sequence[Any], scalars: str, passing: str, returns: str) -> Value:
    args: list[Value] = []
    for argument in arguments:
        if isinstance(argument, str):
            passing += argument.upper()
        elif isinstance(argument, Written | Stored):
            array = argument.array if isinstance(argument, Written) else argument
            passing += "w" if isinstance(argument, Written) else "b"
            args += [array.buffer, array.offset]
        else:
            passing += scalars
            args.append(staged(argument))
    return BUILDER.get().emit("native", tuple(args), returns, Native(symbol, passing))


def fortran(name: str, *arguments: Any) -> None:
    """Call BLAS or LAPACK. Give a letter as a string, and `info` as a written int array that starts at zero."""
    _call_native(f"scipy.linalg:{name}", arguments, "r", "", "")


def random(name: str, *arguments: Any, returns: str = REAL) -> Value:
    """Call NumPy's C function `random_<name>` on the chain's generator, with valid and rightly typed arguments."""
    return _call_native(f"numpy.random:random_{name}", arguments, "v", "g", returns)


def export(array: Stored) -> None:
    """Hand a copy of a contiguous array's words to Python (see `runtime.transcript`)."""
    _call_native("posterity:export", (array, words(array.shape, array.type)), "v", "", "")


@contextmanager
def differentiated_by(reverse: Callable[[], None]) -> Iterator[None]:
    """The body is not differentiated: `reverse` adds to the `adjoint` of its inputs from that of its outputs.

    Inputs and outputs are stored arrays, made before the `with`. Nothing else writes to the outputs, and nothing
    changes an input afterwards, so `copy` any that is not `read_only`. `reverse` may read both, and may overwrite the
    adjoints of the outputs.
    """
    builder = BUILDER.get()
    if not builder.differentiates:
        yield
        return
    builder.open("custom")
    yield
    forward = builder.close()
    builder.open("custom")
    reverse()
    builder.attach("custom", (), forward, builder.close())


def adjoint(array: Stored) -> Stored:
    """Within a hand-written reverse sweep: the adjoints of an array, laid out as it is."""
    shadow = BUILDER.get().shadow(array.buffer)
    return Stored(shadow, array.shape, array.type, array.offset, array.strides)


def has_adjoint(array: Stored) -> Value:
    """Whether an input depends on the unknowns. Touch its `adjoint` only under `when` of this."""
    return BUILDER.get().emit("active", (array.buffer,), BOOL)
