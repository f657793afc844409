"""Numbers with no more digits than their errors support."""

import math

# Significant digits of a figure that has no error.
EXACT_DIGITS = 4
NO_FIGURE = "-"


def last_place(error: float) -> int:
    """The power of ten of the first significant digit of `error`."""
    return math.floor(math.log10(error))


def rounded(value: float | None, error: float | None = None) -> str:
    """`value`, down to the first significant digit of `error`."""
    if value is None or math.isnan(value):
        return NO_FIGURE
    if math.isinf(value):
        return str(value)
    if not error or not math.isfinite(error):
        return f"{value:.{EXACT_DIGITS}g}" if abs(value) < 10**EXACT_DIGITS or abs(value) > 1e15 else f"{value:.0f}"
    place = last_place(error)
    value = round(value, -place) or 0.0  # Never "-0.00".
    if not value:
        return f"{value:.{-place}f}" if -7 < place < 0 else "0"
    leading = last_place(abs(value))
    if (place <= -7 and leading < -3) or place > 5 or leading > 15:
        return f"{value:.{min(16, max(0, leading - place))}e}"
    return f"{value:.{max(0, -place)}f}"


def with_error(value: float, error: float) -> str:
    """As in `-3.180 ± 0.004`."""
    return f"{rounded(value, error)} ± {rounded(error, error)}" if error else rounded(value)
