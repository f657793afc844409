"""The less common discrete distributions."""

import math

from posterity.ir.kernel.calls import random
from posterity.ir.kernel.code import INT, Value
from posterity.ir.kernel.staging import choose, frozen, maximum, minimum, select, to_int
from posterity.maths import domains
from posterity.maths.distributions import variates
from posterity.maths.distributions.categorical import cuts_below
from posterity.maths.distributions.counts import CHANCE, TRIALS, UP_TO_TRIALS
from posterity.maths.distributions.family import (
    COUNTS,
    Combined,
    Distribution,
    Given,
    Length,
    Parameter,
    Relation,
    Support,
    Tails,
    by_name,
    parameters,
)
from posterity.maths.distributions.tails import from_smaller, summed
from posterity.maths.domains import COUNT, WHOLE, Elementwise, positive
from posterity.maths.elementary import exp, expm1, log
from posterity.maths.special.gamma import lbeta, lchoose, log_rising_factorial
from posterity.maths.special.incomplete import both_tails
from posterity.maths.special.logistic import log_or_complement, log_sum_exp
from posterity.maths.special.sums import log_total

# A long tail is summed this far, term by term. The rest is an integral, over these steps in the logarithm of distance.
LEADING_TERMS = 200
TAIL_STEP, TAIL_STEPS = 1 / 16, 168


def _beta_binomial_log_density(y: Value, trials: Value, a: Value, b: Value) -> Value:
    ways = log_rising_factorial(a, y) + log_rising_factorial(b, trials - y) - log_rising_factorial(a + b, trials)
    return lchoose(trials, y) + ways


BETA_BINOMIAL = Distribution(
    "beta_binomial",
    UP_TO_TRIALS,
    (TRIALS, *parameters(alpha=positive, beta=positive)),
    _beta_binomial_log_density,
    lambda y, trials, a, b: summed(lambda k: _beta_binomial_log_density(k, trials, a, b), y, 0, trials),
    lambda trials, a, b: variates.binomial(trials, variates.beta(a, b)),
)


def _beta_neg_binomial_log_density(y: Value, successes: Value, a: Value, b: Value) -> Value:
    return lbeta(b + y, a + successes) - lbeta(a, b) - lbeta(successes, y + 1) - log(successes + y)


def _beta_neg_binomial_tails(y: Value, successes: Value, a: Value, b: Value) -> Tails:
    """The masses fall only as a power, so a small upper tail is finished by Euler and Maclaurin's formula."""

    def log_mass(k: Value) -> Value:
        return _beta_neg_binomial_log_density(k, successes, a, b)

    def small_upper_tail() -> Value:
        first, start = y + 1, y + LEADING_TERMS + 0.5
        leading = log_total(LEADING_TERMS, lambda k: log_mass(first + k), costly=True)

        def log_node(k: Value) -> Value:
            t = TAIL_STEP * k - 4
            log_distance = exp(t) - exp(-t) + frozen(log(start))
            point, log_weight = start + exp(log_distance), log_distance + log(TAIL_STEP * (exp(t) + exp(-t)))
            return select(point < math.inf, log_mass(point) + log_weight, -math.inf)

        whole = log_sum_exp(leading, log_total(TAIL_STEPS, log_node, costly=True))
        return whole + (exp(log_mass(start + 0.5) - whole) - exp(log_mass(start - 0.5) - whole)) / 24

    far_past_mode = y > 1000 + 4 * successes * b / (a + 1)
    log_cdf = log_total(to_int(select(far_past_mode, 0, y)) + 1, log_mass, costly=True)
    near_one = far_past_mode | (log_cdf > -1e-2)
    return both_tails(choose(near_one, small_upper_tail, lambda: log_cdf), ~near_one)


BETA_NEG_BINOMIAL = Distribution(
    "beta_neg_binomial",
    COUNTS,
    parameters(successes=positive, alpha=positive, beta=positive),
    _beta_neg_binomial_log_density,
    _beta_neg_binomial_tails,
    lambda r, a, b: variates.poisson(exp(variates.log_gamma(r) + variates.log_gamma(b) - variates.log_gamma(a))),
)

YULE_SIMON = Distribution(
    "yule_simon",
    Support(lower=1, discrete=True),
    parameters(shape=positive),
    lambda y, shape: log(shape) + lbeta(y, shape + 1),
    lambda y, shape: both_tails(log(y) + lbeta(y, shape + 1), False),
    lambda shape: 1 + variates.poisson(variates.exponential() * expm1(variates.exponential() / shape)),
)

DISCRETE_RANGE = Distribution(
    "discrete_range",
    Support(Given(0), Given(1), discrete=True),
    parameters(low=WHOLE, high=WHOLE),
    lambda y, low, high: -log(high - low + 1),
    lambda y, low, high: from_smaller(log((y - low + 1) / (high - low + 1)), log((high - y) / (high - low + 1))),
    lambda low, high: to_int(low) + random("interval", to_int(high - low), returns=INT),
    relations=(Relation(1, "not be below its lower bound", lambda low, high: low <= high),),
)


def _urn(draws: int, marked: int, unmarked: int) -> tuple[Support, tuple[Relation]]:
    """From the positions of the three counts."""
    fewest = Combined("fmax", 0, Combined("subtract", Given(draws), Given(unmarked)))
    enough = Relation(draws, "not be more than there are to draw", lambda *n: n[draws] <= n[marked] + n[unmarked])
    return Support(fewest, Combined("fmin", Given(draws), Given(marked)), discrete=True), (enough,)


def _log_ways(y: Value, draws: Value, marked: Value, unmarked: Value) -> Value:
    return lchoose(marked, y) + lchoose(unmarked, draws - y)


def _urn_ends(draws: Value, marked: Value, unmarked: Value) -> tuple[Value, Value]:
    return to_int(maximum(0, draws - unmarked)), to_int(minimum(draws, marked))


HYPERGEOMETRIC = Distribution(
    "hypergeometric",
    _urn(0, 1, 2)[0],
    parameters(draws=COUNT, successes=COUNT, failures=COUNT),
    lambda y, draws, marked, unmarked: _log_ways(y, draws, marked, unmarked) - lchoose(marked + unmarked, draws),
    lambda y, *counts: summed(lambda k: _log_ways(k, *counts), y, *_urn_ends(*counts)),
    lambda draws, marked, unmarked: random("hypergeometric", *map(to_int, (marked, unmarked, draws)), returns=INT),
    relations=_urn(0, 1, 2)[1],
)


class _BiasedUrn:
    """Fisher's noncentral hypergeometric distribution."""

    def __init__(self, marked: Value, unmarked: Value, draws: Value, odds_ratio: Value):
        self.counts, self.log_odds_ratio = (draws, marked, unmarked), log(odds_ratio)
        self.first, self.last = _urn_ends(*self.counts)

    def log_weight(self, y: Value) -> Value:
        return _log_ways(y, *self.counts) + y * self.log_odds_ratio

    def log_whole(self) -> Value:
        return log_total(self.last - self.first + 1, lambda k: self.log_weight(self.first + k), costly=True)

    def log_density(self, y: Value) -> Value:
        return self.log_weight(y) - self.log_whole()

    def log_tails(self, y: Value) -> Tails:
        return summed(self.log_weight, y, self.first, self.last)

    def draw(self) -> Value:
        whole, count = self.log_whole(), self.last - self.first + 1
        return self.first + variates.index(count, lambda k: exp(self.log_weight(self.first + k) - whole))


NONCENTRAL_HYPERGEOMETRIC = Distribution(
    "noncentral_hypergeometric",
    _urn(2, 0, 1)[0],
    parameters(successes=COUNT, failures=COUNT, draws=COUNT, odds_ratio=positive),
    lambda y, *arguments: _BiasedUrn(*arguments).log_density(y),
    lambda y, *arguments: _BiasedUrn(*arguments).log_tails(y),
    lambda *arguments: _BiasedUrn(*arguments).draw(),
    relations=_urn(2, 0, 1)[1],
)


def _log_indicator(condition: Value) -> Value:
    return select(condition, 0.0, -math.inf)


def _pick_log_density(y: Value, p: Value, first: Value, second: Value) -> Value:
    return select(first == second, 0.0, log_or_complement(p, y != first)) + _log_indicator((y == first) | (y == second))


PICK = Distribution(
    "pick",
    Support(Combined("fmin", Given(1), Given(2)), Combined("fmax", Given(1), Given(2)), discrete=True),
    (CHANCE, *parameters(first=WHOLE, second=WHOLE)),
    _pick_log_density,
    lambda y, p, first, second: (log_or_complement(p, first > second), log_or_complement(p, first < second)),
    lambda p, first, second: select(variates.uniform() < p, first, second),
)

# The number of cutpoints strictly below a point, with certainty. Observing it censors the point.
INTERVAL = Distribution(
    "interval",
    Support(0, Length(1), discrete=True),
    (Parameter("point", Elementwise("be a number", lambda x: x == x)), Parameter("cutpoints", domains.ordered, "k")),
    lambda y, point, cuts: _log_indicator(y == cuts_below(point, cuts)),
    lambda y, point, cuts: (_log_indicator(y >= cuts_below(point, cuts)), _log_indicator(y < cuts_below(point, cuts))),
    cuts_below,
)

ENTRIES = by_name(
    BETA_BINOMIAL, BETA_NEG_BINOMIAL, YULE_SIMON, DISCRETE_RANGE, HYPERGEOMETRIC, NONCENTRAL_HYPERGEOMETRIC, PICK,
    INTERVAL,
)  # fmt: skip
