"""Every function and distribution of the signature tables compiles, runs, and agrees with stanli.

Each name is tried with its first and last example, or with all of them where the front end tells its overloads apart.
Set POSTERITY_ALL_SIGNATURES=1 to try every example of every name.
"""

import os

import numpy as np
import pytest

from posterity.languages.stan.library import SPELT_OUT
from posterity.languages.stan.signatures import DISTRIBUTION_ROWS, FUNCTION_ROWS
from tests.languages.stan.calls import HELPERS, distribution_calls, function_calls
from tests.languages.stan.oracle import POINT, disagreements, ours, theirs

EVERY_EXAMPLE = bool(os.environ.get("POSTERITY_ALL_SIGNATURES"))
NOT_FINITE = {"negative_infinity": -np.inf, "positive_infinity": np.inf, "not_a_number": np.nan}
# Those with effects, and those with no finite value, have tests of their own below.
PLAIN = [name for name in FUNCTION_ROWS if not name.endswith(("_jacobian", "_rng")) and name not in NOT_FINITE]


def batches(names, size):
    names = list(names)
    return [pytest.param(names[start : start + size], id=names[start]) for start in range(0, len(names), size)]


def chosen(name, calls):
    return calls if EVERY_EXAMPLE or name in SPELT_OUT else list(dict.fromkeys([calls[0], calls[-1]]))


@pytest.mark.parametrize("names", batches(PLAIN, 8))
def test_functions(names):
    calls = [call for name in names for call in chosen(name, function_calls(name))]
    assert disagreements(calls, HELPERS, strict=False) == []


@pytest.mark.parametrize("families", batches(DISTRIBUTION_ROWS, 6))
def test_distributions(families):
    named = {name: calls for family in families for name, calls in distribution_calls(family).items()}
    calls = [call for name in named if name.endswith(("_lpdf", "_lpmf")) for call in chosen(name, named[name])]
    tails = [name for name in named if name.endswith("cdf") and (EVERY_EXAMPLE or name.startswith("normal_"))]
    calls += [named[name][0] for name in tails]
    assert disagreements(calls, HELPERS, strict=False) == []


def generated(statements):
    """The outputs of a generated quantities block, by name."""
    text = f"functions {{ {HELPERS} }} data {{ vector[{len(POINT)}] q; }} generated quantities {{ {statements} }}"
    model = ours(text, {"q": POINT})
    return model.write(np.empty((1, 0)), np.random.default_rng(1))[0]


def test_constants_that_are_not_finite():
    values = generated(" ".join(f"real x{n} = {name}();" for n, name in enumerate(NOT_FINITE)))
    np.testing.assert_array_equal(values, list(NOT_FINITE.values()))


@pytest.mark.parametrize("families", batches(DISTRIBUTION_ROWS, 18))
def test_draws_have_the_declared_shape(families):
    named = {name: calls for family in families for name, calls in distribution_calls(family).items()}
    if "normal" in families:
        named["hmm_latent_rng"] = function_calls("hmm_latent_rng")
    calls = [call for name in named if name.endswith("_rng") for call in chosen(name, named[name])[-1:]]
    declarations = []
    for number, call in enumerate(calls):
        member = call.type.array(-call.type.dims)
        sizes = str([3] * member.rank) if member.rank else ""
        declarations.append(f"{'array[3]' * call.type.dims} {member}{sizes} x{number} = {call.expression};")
    values = generated(" ".join(declarations))
    assert len(values) == sum(3**call.type.rank for call in calls) and np.isfinite(values).all()


@pytest.mark.parametrize("names", batches((name for name in FUNCTION_ROWS if name.endswith("_jacobian")), 5))
def test_transforms_add_their_jacobians(names):
    calls = [call for name in names for call in chosen(name, function_calls(name))]
    uses = " ".join(f"total += num_elements({{{call.expression}}});" for call in calls)
    text = f"parameters {{ vector[{len(POINT)}] q; }} transformed parameters {{ real total = 0; {uses} }}"
    value, gradient = ours(text).log_density_gradient(POINT)
    expected, expected_gradient = theirs(text).log_prob_grad(POINT)
    np.testing.assert_allclose([value, *gradient], [expected, *expected_gradient], rtol=1e-9, atol=1e-10)
