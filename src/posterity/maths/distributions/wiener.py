"""The time at which a drifting Wiener process first reaches the upper of two boundaries.

The density is Navarro and Fuss's (2009), and the distribution function that of Gondan, Blurton and Kesselmeier (2014).
Neither reaches 1, since the process may leave by the other boundary. Their formulas are for the lower one, so here
`gap` is the share of the separation that lies above the start, and `away` is minus the drift.
"""

import math
from collections.abc import Callable

import numpy as np

from posterity.ir.kernel.arrays import table
from posterity.ir.kernel.code import Scalar, Value
from posterity.ir.kernel.staging import choose, maximum, select, sqrt, to_real, total
from posterity.maths.distributions.family import Distribution, Given, Relation, Support, by_name, parameters
from posterity.maths.domains import FINITE, PROPER_FRACTION, not_negative, positive
from posterity.maths.elementary import exp, expm1, log, log1p
from posterity.maths.special.gamma import LOG_PI, LOG_SQRT_2PI
from posterity.maths.special.logistic import log_diff_exp, log_sum_exp, negative_size
from posterity.maths.special.normal import log_normal_cdf
from posterity.maths.special.sums import legendre_rule, log_total
from posterity.maths.special.trigonometry import sin

# Before this time, in units of the squared separation, reflections converge faster than the Fourier series.
EARLY = 0.5
REFLECTIONS, DENSITY_WAVES, SURVIVAL_WAVES = 7, 5, 40

# The sizes of the rules that average over the variation between trials.
START_NODES, DELAY_NODES, DRIFT_NODES = 12, 32, 41

Rule = tuple[list[float], list[float]]


def _log_standard_density(time: Value, gap: Value) -> Value:
    def early() -> Value:
        def image(index: Value) -> Value:
            k = index - REFLECTIONS // 2
            return (gap + 2 * k) * exp(-2 * k * (k + gap) / time)

        return log(total(REFLECTIONS, image)) - 0.5 * gap * gap / time - 1.5 * log(time) - LOG_SQRT_2PI

    def late() -> Value:
        decay = 0.5 * math.pi**2 * time
        waves = total(DENSITY_WAVES, lambda k: (k + 1) * exp(-k * (k + 2) * decay) * sin(math.pi * gap * (k + 1)))
        return log(waves) - decay + LOG_PI

    return choose(time < EARLY, early, late)


def _log_density(time: Value, separation: Value, gap: Value, away: Value, drift_sd: Scalar) -> Value:
    distance, variance = separation * gap, drift_sd * drift_sd
    pull = (variance * distance**2 - 2 * distance * away - away * away * time) / (2 * (1 + variance * time))
    return pull - 0.5 * log1p(variance * time) - 2 * log(separation) + _log_standard_density(time / separation**2, gap)


def _log_chance(separation: Value, gap: Value, away: Value) -> Value:
    """Of ever reaching the boundary."""
    pull = 2 * separation * away
    size = negative_size(pull)
    exact = log(expm1(size * (1 - gap)) / expm1(size)) - select(pull > 0, pull * gap, 0.0)
    return select(size > -1e-6, log1p(-gap) - 0.5 * pull * gap, exact)


def _log_tail(upper: bool, time: Value, separation: Value, gap: Value, away: Value) -> Value:
    """Of reaching the boundary after this time if `upper`, and otherwise by it."""
    distance, scaled, chance = separation * gap, time / separation**2, _log_chance(separation, gap, away)

    def image(index: Scalar) -> Value:
        reach = separation * (index + select(index % 2 == 0, gap, 1 - gap))
        sides = (sign * away * reach + log_normal_cdf(-(reach + sign * away * time) / sqrt(time)) for sign in (1, -1))
        return log_sum_exp(*sides) - away * distance

    def wave(index: Value) -> Value:
        k = index + 1
        decay = exp(-0.5 * math.pi**2 * scaled * (k * k - 1))
        return k * sin(math.pi * gap * k) * decay / ((away * separation) ** 2 + math.pi**2 * k * k)

    def by_then() -> Value:
        first = image(0)
        return first + log(total(REFLECTIONS, lambda index: (1 - index % 2 * 2) * exp(image(index) - first)))

    def after() -> Value:
        fall = away * distance + 0.5 * (away * away * time + math.pi**2 * scaled)
        return log(2 * math.pi * total(SURVIVAL_WAVES, wave)) - fall

    if not upper:
        return choose(scaled < EARLY, by_then, lambda: log_diff_exp(chance, after()))
    reached = choose(scaled < EARLY, by_then, lambda: chance)
    return choose(reached < chance - 1e-4, lambda: log_diff_exp(chance, reached), after)


def _normal_rule() -> Rule:
    nodes = np.linspace(-6.5, 6.5, DRIFT_NODES)
    weights = np.exp(-0.5 * nodes**2)
    return nodes.tolist(), (weights / weights.sum()).tolist()


def _averaged(spread: Scalar, rule: Rule, log_term: Callable[[Value], Value]) -> Value:
    """Over a rule's nodes, or at the first alone where there is no spread to tell them apart."""
    varies, nodes, weights = to_real(spread) > 0, table(rule[0]), table(rule[1])
    count = select(varies, len(rule[0]), 1)
    return log_total(count, lambda k: select(varies, log(weights[k]), 0.0) + log_term(nodes[k]), costly=True)


def _over_starts_and_delays(
    time: Value, start: Value, start_range: Scalar, delay_range: Scalar, log_term: Callable[[Value, Value], Value]
) -> Value:
    """The mean of a function of the time and the gap, with nothing for the delays that outlast the time."""
    shortest = maximum(0.0, time - delay_range)
    covered = select(to_real(delay_range) > time, log(time / delay_range), 0.0)
    # Squared nodes crowd towards a time of zero, where the density rises steeply.
    nodes, weights = legendre_rule(DELAY_NODES)
    crowded = [node**2 for node in nodes], [2 * node * weight for node, weight in zip(nodes, weights, strict=True)]

    def at_start(node: Value) -> Value:
        gap = 1 - start - start_range * (node - 0.5)
        return _averaged(delay_range, crowded, lambda share: log_term(shortest + (time - shortest) * share, gap))

    return covered + _averaged(start_range, legendre_rule(START_NODES), at_start)


def log_density(y: Value, separation: Value, delay: Value, start: Value, drift: Value, *variation: Value) -> Value:
    drift_sd, *ranges = variation or (0.0,)

    def term(time: Value, gap: Value) -> Value:
        return _log_density(time, separation, gap, -drift, drift_sd)

    if not ranges:
        return term(y - delay, 1 - start)
    return _over_starts_and_delays(y - delay, start, ranges[0], ranges[1], term)


def log_tail(upper: bool, y: Value, separation: Value, delay: Value, start: Value, drift: Value, *rest: Value) -> Value:
    """The log probability of reaching the upper boundary after y if `upper`, and otherwise by y."""
    if not rest:
        return _log_tail(upper, y - delay, separation, 1 - start, -drift)
    drift_sd, start_range, delay_range = rest

    def over_drifts(log_term: Callable[[Value], Value]) -> Value:
        return _averaged(drift_sd, _normal_rule(), lambda z: log_term(-drift - drift_sd * z))

    def term(time: Value, gap: Value) -> Value:
        return over_drifts(lambda away: _log_tail(upper, time, separation, gap, away))

    def chance(node: Value) -> Value:
        return over_drifts(lambda away: _log_chance(separation, 1 - start - start_range * (node - 0.5), away))

    started = _over_starts_and_delays(y - delay, start, start_range, delay_range, term)
    if not upper:
        return started
    waiting = select(delay_range > y - delay, log1p(-(y - delay) / delay_range), -math.inf)
    return log_sum_exp(started, waiting + _averaged(start_range, legendre_rule(START_NODES), chance))


AFTER_DELAY = Support(lower=Given(1), excludes_lower=True)
PLAIN = parameters(separation=positive, non_decision_time=not_negative, start=PROPER_FRACTION, drift=FINITE)
VARIATION = parameters(drift_sd=not_negative, start_range=not_negative, non_decision_range=not_negative)


def _starts_inside(*arguments: Value) -> Value:
    start, start_range = arguments[2], arguments[5]
    return (start_range < 2 * start) & (start_range < 2 * (1 - start))


ENTRIES = by_name(
    Distribution("wiener", AFTER_DELAY, PLAIN, log_density),
    Distribution("wiener_drift", AFTER_DELAY, PLAIN + VARIATION[:1], log_density),
    Distribution(
        "wiener_full",
        AFTER_DELAY,
        PLAIN + VARIATION,
        log_density,
        relations=(Relation(5, "keep the start between the boundaries", _starts_inside),),
    ),
)
