"""Shorter forms of `exp` and `log` for processors that have AVX-512, with the instructions that they rest on."""

import math
from collections.abc import Callable

from posterity.compiler.native.instructions import Function, literal, type_text
from posterity.ir.kernel.calls import Routine, routine
from posterity.ir.kernel.code import INT, REAL, Value
from posterity.ir.kernel.staging import fma, maximum, minimum, select
from posterity.maths import elementary
from posterity.maths.elementary import LOG_2_HIGH, LOG_2_LOW, ROUNDER, log_of_parts

WIDTH = 8
REALS, INTS = type_text(REAL, WIDTH), type_text(INT, WIDTH)
# No lane is masked, and the rounding is the current one.
PLAINLY = ((REALS, "poison"), ("i8", "-1"), ("i32", "4"))

# Two registers hold the powers of two between 1 and 2, in this many steps.
STEPS = 16
# (e^r - 1 - r) / r^2 for r up to half a step: Taylor's series, with its sixth term folded in by Chebyshev's polynomial.
HALF_STEP = math.log(2) / STEPS / 2
EXP_SERIES = (1 / 2, 1 / 6 - 5 / 16 * HALF_STEP**4 / 5040, 1 / 24, 1 / 120 + 5 / 4 * HALF_STEP**2 / 5040, 1 / 720)

_scaled = Routine("x times two to the floor of n")
_step = Routine("two to the last four bits over sixteen")
_exponent = Routine("floor of the log to base two")
_mantissa = Routine("mantissa from 3/4 to 3/2")


@routine()
def exp(x: Value) -> Value:
    x = minimum(710.0, maximum(-746.0, x))
    shifted = fma(x, 1 / math.log(2), ROUNDER / STEPS)
    steps = shifted - ROUNDER / STEPS
    r = fma(steps, -LOG_2_LOW, fma(steps, -LOG_2_HIGH, x))
    square, power, (c0, c1, c2, c3, c4) = r * r, _step(shifted), EXP_SERIES
    excess = fma(square, fma(square, fma(square, c4, fma(r, c3, c2)), fma(r, c1, c0)), r)
    return _scaled(fma(excess, power, power), steps)


@routine()
def log(x: Value) -> Value:
    """The instructions give what is right at the edges: an infinite exponent for 0 and infinity, NaN below 0."""
    mantissa, exponent = _mantissa(x), _exponent(x)
    return log_of_parts(select(mantissa < 1, exponent + 1, exponent), mantissa - 1)


def _write_step(function: Function, x: str) -> str:
    powers = [f"double {literal(2 ** (step / STEPS), REAL)}" for step in range(STEPS)]
    low, high = ((REALS, f"<{', '.join(half)}>") for half in (powers[:WIDTH], powers[WIDTH:]))
    index = (INTS, function.let(f"bitcast {REALS} {x} to {INTS}"))
    return function.call(REALS, "llvm.x86.avx512.vpermi2var.pd.512", low, index, high)


def _instruction(name: str, *options: tuple[str, str]) -> Callable[..., str]:
    return lambda function, *args: function.call(
        REALS, f"llvm.x86.avx512.mask.{name}.pd.512", *((REALS, arg) for arg in args), *options, *PLAINLY
    )


SHORTER_FORMS = {elementary.exp: exp, elementary.log: log}
INSTRUCTIONS: dict[Routine, Callable[..., str]] = {
    _scaled: _instruction("scalef"),
    _step: _write_step,
    _exponent: _instruction("getexp"),
    _mantissa: _instruction("getmant", ("i32", "15")),
}


def write_instruction(function: Function, instruction: Routine, args: list[str], width: int) -> str:
    registers = zip(*(function.pieces(arg, REAL, width, WIDTH) for arg in args), strict=True)
    return function.joined([INSTRUCTIONS[instruction](function, *each) for each in registers], REAL, WIDTH)
