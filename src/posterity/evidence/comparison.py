"""From several evidences to model probabilities, and a Bayes factor in words."""

import math

import numpy as np
from numpy.typing import NDArray

from posterity.evidence.estimates import log_sum

# Kass and Raftery's grades (1995), each with the least Bayes factor that earns it.
GRADES = ((150.0, "very strong"), (20.0, "strong"), (3.0, "positive"))
LARGEST_SHOWN = 1e6


def model_probabilities(log_evidences: NDArray, errors: NDArray, priors: NDArray) -> tuple[NDArray, NDArray]:
    """With their standard errors, to first order."""
    with np.errstate(divide="ignore"):
        logs = log_evidences + np.log(priors)
    probabilities = np.exp(logs - log_sum(logs))
    slopes = np.diag(probabilities) - np.outer(probabilities, probabilities)
    return probabilities, np.sqrt(np.square(slopes) @ np.square(errors))


def factor_text(log_factor: float, error: float = 0.0) -> str:
    """With the digits that its error supports, however large it is."""
    digits = 6 if error < 1e-5 else min(6, max(2, 1 + math.ceil(-math.log10(error))))
    if abs(log_factor) < math.log(LARGEST_SHOWN):
        return np.format_float_positional(math.exp(log_factor), digits, fractional=False, trim="-")
    power = math.floor(log_factor / math.log(10))
    return f"{math.exp(log_factor - power * math.log(10)):.{min(digits, 3) - 1}f}e{power:+d}"


def reading(best: str, second: str, log_factor: float, error: float) -> str:
    """Of the model with the highest evidence against the next."""
    if log_factor < 1e-9 and not error:
        return f"The data are equally probable under {best} and {second}, so they cannot tell the two apart."
    if log_factor <= 2 * error:
        return f"The evidences of {best} and {second} are the same within their errors, so the data favour neither."
    grade = next((name for least, name in GRADES if log_factor >= math.log(least)), None)
    verdict = f"{grade} evidence for {best}" if grade else "too little to choose between them"
    times = factor_text(log_factor, max(error, 0.01))
    return f"The data are {times} times as probable under {best} as under {second}: {verdict}."
