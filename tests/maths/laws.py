"""Laws as plain functions of operands, ready for `tests.kernels`."""

from posterity.ir.kernel.staging import Cell
from posterity.maths.distributions import DISTRIBUTIONS
from posterity.maths.distributions.laws import Argument, add_log_terms, draw


def named(row, operands):
    return [Argument(operand, given.name) for operand, given in zip(operands, row.parameters, strict=False)]


def log_term(name, kind="log_density", lower=None, upper=None, strict=False):
    """A function of the value and the arguments, summed over their batch."""

    def function(value, *operands):
        row, result = DISTRIBUTIONS[name], Cell(0.0)
        add_log_terms(row, kind, Argument(value, "y"), named(row, operands), lower, upper, None, result.add, strict)
        return result.value

    return function


def one_draw(name, lower=None, upper=None):
    return lambda *operands: draw(DISTRIBUTIONS[name], named(DISTRIBUTIONS[name], operands), lower, upper, None)
