"""Every entry of the table of functions is compiled, and checked in value and in gradient."""

import numpy as np
import pytest

from posterity.maths.functions import (
    FUNCTIONS,
    of_distributions,
    sum_product,
    transforms,
)
from posterity.maths.functions.results import Sized, describe
from posterity.maths.functions.solvers import ode_explicit, ode_implicit, quadrature, roots
from tests.kernels import run
from tests.maths.functions.function_cases import CASES
from tests.maths.functions.slopes import as_tuple, check_gradient

ELEMENTS = {"i": "int", "f": "real", "c": "complex"}
TESTED_APART = (of_distributions, ode_explicit, ode_implicit, quadrature, roots, sum_product, transforms)


def sized(array):
    return Sized(ELEMENTS[array.dtype.kind], array.shape)


def label(case):
    return "-".join(
        [case.name, *(sized(x).element[0] + "x".join(map(str, x.shape)) for x in map(np.asarray, case.arguments))]
    )


def test_every_entry_has_a_case():
    apart = {name for module in TESTED_APART for name in module.ENTRIES}
    assert set(FUNCTIONS) - apart == {case.name for case in CASES} - apart
    assert len(set(FUNCTIONS)) == len(FUNCTIONS)


@pytest.mark.parametrize("case", CASES, ids=label)
def test_value_type_and_gradient(case):
    entry, arguments = FUNCTIONS[case.name], [np.asarray(argument)[()] for argument in case.arguments]
    wanted = [np.asarray(part) for part in as_tuple(case.truth(*arguments))]
    found = as_tuple(run(entry, *arguments))
    described = as_tuple(
        describe(case.name, *(x if isinstance(x, int) else sized(np.asarray(x)) for x in case.arguments))
    )
    for ours, description, truth in zip(found, described, wanted, strict=True):
        floor = case.tolerance * np.abs(truth).max() if truth.ndim > 1 or truth.dtype.kind == "c" else 0
        np.testing.assert_allclose(ours, truth, rtol=case.tolerance, atol=floor, strict=True)
        assert description.type == sized(truth).type
        assert all(size in (None, true) for size, true in zip(description.shape, truth.shape, strict=True))
    check_gradient(entry, case.truth, arguments, case.fixed, case.symmetric)
