"""The methods as users choose them, and how `auto` checks one against another."""

import math
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from posterity.errors import ModelError, UsageError
from posterity.evidence.estimates import Estimate, unreliable
from posterity.evidence.integrand import Integrand
from posterity.evidence.levels import NothingFound, OverBudget
from posterity.evidence.nested import Goals, NestedRun, NestedSampler
from posterity.evidence.overlap import Overlap, overlap_of
from posterity.evidence.prior import target_value
from posterity.evidence.quadrature import MOST_DIMENSIONS, quadrature
from posterity.evidence.sampled import Sampled, edge_doubts
from posterity.evidence.space import positions_in

# Each error, and the seconds by the cost model that may be spent to reach it.
NESTED_GOALS = ((0.03, 0.3), (0.1, 12.0), (0.25, 60.0))
BRIDGE_GOALS = ((0.02, 0.5), (0.1, 10.0), (0.25, 60.0))
SECONDS_FOR_A_GIVEN_ERROR = 600.0
# A check has to find mass, rather than measure it.
CHECK_ERROR, CHECK_SECONDS, BRIDGE_CHECK_SECONDS = 0.3, 4.0, 1.5
SEARCH_SECONDS = 0.05  # Spent in any case where narrow modes are to be expected.
SECOND_LOOK_SECONDS = 0.5
QUADRATURE_SECONDS = 2.0
AUTO_QUADRATURE_DIMENSIONS = 3
WITNESSES = 1000
AGREEMENT = 4.0  # Standard errors.
GOOD_ERROR, LARGEST_GOOD_ERROR = 0.1, 0.5

# Less than the first is what any finite run leaves out. Up to the second, the bridge is corrected for it.
NOTICEABLE_SHARE, TOLERABLE_SHARE = 0.003, 0.05


@dataclass
class Outcome:
    """`estimates` has the last one by each method, of which `chosen` is reported."""

    chosen: Estimate
    estimates: list[Estimate]
    nested: NestedRun | None = None
    notes: list[str] = field(default_factory=list)


def agree(first: Estimate, second: Estimate) -> bool:
    return abs(first.value - second.value) <= AGREEMENT * math.hypot(first.error, second.error) + 1e-4


def _second_look(nested: Estimate) -> tuple[float, float]:
    """A goal that lengthens a run however small its error is, since a short one is sometimes far out by chance."""
    return nested.error / 2, SECOND_LOOK_SECONDS


def _doubted(estimate: Estimate, message: str) -> Estimate:
    return replace(estimate, doubts=(*estimate.doubts, unreliable(message)))


def _disputed(estimate: Estimate, other: Estimate) -> Estimate:
    message = (
        f"Two methods disagree: {estimate.method} gives {estimate.value:.2f} ± {estimate.error:.2g}, and "
        f"{other.method} {other.value:.2f} ± {other.error:.2g}. The lower has probably missed some of the mass. "
        "Look for separate modes, or ask for longer runs with --error."
    )
    return replace(_doubted(estimate, message), error=max(estimate.error, abs(estimate.value - other.value) / 2))


@dataclass(frozen=True)
class _Bridged:
    """`missed` and `unseen` are as in `Overlap`."""

    estimate: Estimate
    missed: float
    unseen: float
    sound: bool

    def lacks(self, nested: Estimate) -> bool:
        """Whether a nested run, settled or not, gives reason to think that the draws left something out."""
        return self.missed > TOLERABLE_SHARE or (
            nested.value > self.estimate.value and not agree(self.estimate, nested)
        )

    def agrees_with(self, nested: Estimate) -> bool:
        """Allowing for what the nested run is known to have left out."""
        gap = self.estimate.value - nested.value
        known = -math.log1p(-min(self.unseen, 1 - 1e-9)) if self.unseen > TOLERABLE_SHARE else 0.0
        return agree(self.estimate, replace(nested, value=nested.value + min(max(gap, 0), known)))


class Methods:
    """Each public method gives the evidence of an integrand. With `error`, runs go on until they reach it."""

    def __init__(self, integrand: Integrand, error: float | None = None):
        self.integrand, self.error = integrand, error
        self.sampler: NestedSampler | None = None
        self.run: NestedRun | None = None
        self.made: dict[str, Estimate] = {}
        self.notes: list[str] = []

    def _goals(self, defaults: Goals) -> Goals:
        return defaults if self.error is None else ((self.error, SECONDS_FOR_A_GIVEN_ERROR),)

    @property
    def _settled(self) -> bool:
        return self.run is not None and self.run.settled

    def _outcome(self, chosen: Estimate) -> Outcome:
        if not math.isfinite(chosen.value):
            raise ModelError(
                f"the evidence could not be found by the {chosen.method} method", fix="try another --method"
            )
        if not chosen.doubts and chosen.error > max(LARGEST_GOOD_ERROR, self.error or 0):
            chosen = _doubted(chosen, "The error is too large to be trusted itself. Ask for a longer run with --error.")
        if self.error and chosen.error > self.error:
            self.notes.append(f"An error of {self.error:g} was asked for, and would have taken too long to reach.")
        return Outcome(chosen, list(self.made.values()), self.run, self.notes)

    def exact(self) -> Outcome | None:
        """Where nothing is left once the discrete unknowns are summed out."""
        joint = self.integrand.joint
        if joint.dimension + joint.held:
            return None
        return self._outcome(Estimate("exact", target_value(joint)) - self.integrand.normaliser)

    def nested(self) -> Outcome:
        try:
            return self._outcome(self._nested(self._goals(NESTED_GOALS)))
        except OverBudget:
            fix = "use --method bridge, or allow a longer run with --error"
            raise UsageError("this model is too large for nested sampling", fix=fix) from None
        except NothingFound as nothing:
            raise nothing.reason from None

    def quadrature(self) -> Outcome:
        joint = self.integrand.joint
        if joint.held or joint.dimension > MOST_DIMENSIONS:
            cause = (
                "some of its unknowns are discrete and cannot be summed out"
                if joint.held
                else f"it has {joint.dimension:,}"
            )
            raise UsageError(
                f"quadrature takes up to {MOST_DIMENSIONS} real unknowns", cause=cause, fix="leave --method out"
            )
        return self._outcome(self._checked_quadrature(self._check(CHECK_SECONDS)))

    def bridge(self) -> Outcome:
        """A short nested run, if it is cheap, looks for mass that the draws missed."""
        sampled, check = self._sampled(), self._check(BRIDGE_CHECK_SECONDS)
        sampled.improve(self._goals(BRIDGE_GOALS))
        bridged = self._bridge(sampled)
        estimate = bridged.estimate
        if bridged.missed > TOLERABLE_SHARE:
            message = (
                f"The draws missed about {bridged.missed:.0%} of the posterior's mass, so the figure may be too low."
            )
            estimate = _doubted(estimate, f"{message} Leave --method out, or use --method nested.")
        elif check and self._settled and not bridged.agrees_with(check):
            estimate = _disputed(estimate, check)
        return self._outcome(_with_troubles(estimate, sampled))

    def auto(self) -> Outcome:
        joint, check = self.integrand.joint, self._check(CHECK_SECONDS)
        enough = self.error or GOOD_ERROR
        if joint.dimension <= AUTO_QUADRATURE_DIMENSIONS and not joint.held:
            estimate = self._checked_quadrature(check)
            if self.made["quadrature"].error <= enough:
                return self._outcome(estimate)
        sampled = self._sampled()
        bridged = self._bridge(sampled)
        if check is None or (not self._settled and not bridged.lacks(check)):
            return self._outcome(self._bridged_twice(sampled))
        if bridged.missed <= TOLERABLE_SHARE and not sampled.stuck:
            if sampled.improve(self._goals(BRIDGE_GOALS)):
                bridged = self._bridge(sampled)
            if bridged.sound and bridged.agrees_with(check) and bridged.estimate.error <= enough:
                return self._outcome(bridged.estimate)
        return self._outcome(self._dig(sampled, bridged, check))

    def _dig(self, sampled: Sampled, bridged: _Bridged, nested: Estimate) -> Estimate:
        """The bridge is in doubt, so the nested run goes on, taking in the draws if they found what it did not."""
        with suppress(OverBudget):
            hints = self._positions(sampled) if bridged.unseen > TOLERABLE_SHARE else None
            nested = self._nested([*self._goals(NESTED_GOALS[1:]), _second_look(nested)], hints)
        bridged = self._bridge(sampled)
        estimate, complete = bridged.estimate, bridged.missed <= TOLERABLE_SHARE
        if bridged.sound and not bridged.agrees_with(nested) and (self._settled or bridged.lacks(nested)):
            higher = estimate.value > nested.value or nested.doubts
            return _disputed(estimate, nested) if higher else _disputed(nested, estimate)
        if bridged.unseen > TOLERABLE_SHARE:
            message = (
                f"Nested sampling did not find the place where {bridged.unseen:.0%} of the default sampler's draws are."
            )
            nested = _doubted(nested, f"{message} The figure may be too low: ask for a longer run with --error.")
        if bridged.sound and (estimate.error < nested.error or nested.doubts):
            return estimate
        if complete and nested.doubts and estimate.error < nested.error:
            return _with_troubles(estimate, sampled)
        if not complete:
            self.notes.append(
                f"The default sampler's draws missed about {bridged.missed:.0%} of the posterior's mass, which nested "
                "sampling found. A fit of this model may miss it too."
            )
        return nested

    def _nested(self, goals: Goals, hints: NDArray | None = None) -> Estimate:
        integrand, settings = self.integrand, self.integrand.settings
        self.sampler = self.sampler or NestedSampler(
            integrand.space, settings.seed, settings.threads, integrand.progress
        )
        self.run = run = self.sampler.run(goals, hints)
        doubts = edge_doubts(
            integrand.joint, run.positions[run.resampled(WITNESSES)], "posterior", integrand.space.walls
        )
        self.made["nested"] = replace(run.estimate, doubts=run.estimate.doubts + doubts) + integrand.nested_offset
        return self.made["nested"]

    def _check(self, seconds: float) -> Estimate | None:
        try:
            search = [(0.0, min(SEARCH_SECONDS, seconds))] if self.integrand.space.irregular else []
            return self._nested([(CHECK_ERROR, seconds), *search])
        except (OverBudget, NothingFound):
            return None

    def _checked_quadrature(self, check: Estimate | None) -> Estimate:
        """The draws are the nested run's or, where there is none, the default sampler's, which a bridge then checks."""
        if check is None:
            sampled = self._sampled()
            check, estimate = self._bridge(sampled).estimate, self._quadrature(self._positions(sampled))
            estimate = _with_troubles(estimate, sampled) if sampled.stuck else estimate
        elif not agree(estimate := self._quadrature(), check):
            check, estimate = self._nested([*NESTED_GOALS[:2], _second_look(check)]), self._quadrature()
        if agree(estimate, check):
            return estimate
        return _disputed(estimate, check) if estimate.value > check.value else _disputed(check, estimate)

    def _quadrature(self, draws: NDArray | None = None) -> Estimate:
        integrand, others = self.integrand, None
        if draws is None:
            assert self.run and self.sampler
            draws, others = self.run.positions[self.run.resampled(WITNESSES)], self.sampler.passed_through
        seconds = QUADRATURE_SECONDS if self.error is None else SECONDS_FOR_A_GIVEN_ERROR / 20
        estimate = quadrature(
            integrand.joint, draws, seconds, self.error and self.error / 2, others, integrand.space.prior
        )
        doubts = estimate.doubts + edge_doubts(integrand.joint, draws, "posterior")
        self.made["quadrature"] = replace(estimate, doubts=doubts) - integrand.normaliser
        return self.made["quadrature"]

    def _sampled(self) -> Sampled:
        self.integrand.normaliser  # noqa: B018 - An improper prior is refused before anything is sampled.
        return self.integrand.sample(self.integrand.settings)

    def _positions(self, sampled: Sampled) -> NDArray:
        positions = positions_in(self.integrand.joint, sampled.target, sampled.draws, WITNESSES)
        return positions[np.isfinite(positions).all(axis=1)]

    def _bridge(self, sampled: Sampled) -> _Bridged:
        if sampled.improper:
            raise ModelError(
                "the evidence cannot be found, as the posterior seems to be improper", cause=sampled.improper.message
            )
        rows = sampled.positions.reshape(-1, sampled.positions.shape[2])
        estimate = sampled.estimate - self.integrand.normaliser
        estimate = replace(estimate, doubts=estimate.doubts + edge_doubts(sampled.target, rows, "posterior"))
        overlap = Overlap()
        if self.run and self.sampler:
            particles = self.sampler.lanes.particles_at(self._positions(sampled))
            overlap = overlap_of(self.run, particles, self.integrand.joint.dimension)
            # A run that never reached the bulk has all of its weight elsewhere, but little mass.
            most = self.made["nested"].value + 2 * min(self.made["nested"].error, 1) - estimate.value
            overlap = replace(overlap, missed=overlap.missed * math.exp(min(most, 0)))
        if NOTICEABLE_SHARE < overlap.missed <= TOLERABLE_SHARE:
            estimate += Estimate("nested", -math.log1p(-overlap.missed), overlap.missed_error)
        self.made["bridge"] = estimate
        # Several modes do no harm once the chains have mixed, and the nested run has found no other.
        troubled = any(trouble.kind != "multimodal" for trouble in sampled.troubles) or sampled.stuck
        sound = overlap.missed <= TOLERABLE_SHARE and not estimate.doubts and not troubled
        return _Bridged(estimate, overlap.missed, overlap.unseen, sound)

    def _bridged_twice(self, sampled: Sampled) -> Estimate:
        """Where nested sampling costs too much, the check is a second run from other starts."""
        self.run = None
        sampled.improve(self._goals(BRIDGE_GOALS))
        first, settings = self._bridge(sampled).estimate, self.integrand.settings
        again = self.integrand.sample(replace(settings, seed=settings.seed ^ 2**30, inits=()))
        again.improve(BRIDGE_GOALS[1:2])
        second = replace(self._bridge(again).estimate, method="a second bridge")
        settled = not second.doubts and second.error < LARGEST_GOOD_ERROR
        self.made = {"bridge": first} | ({"second": second} if settled else {})
        self.notes.append(
            "Nested sampling would have taken long, so the check was a second set of chains from other starts"
            f"{'' if settled else ', which did not settle'}. "
            "If there may be a narrow or distant mode, use --method nested too."
        )
        if not settled or agree(first, second):
            return _with_troubles(first, sampled)
        return _disputed(first, second) if first.value > second.value else _disputed(second, first)


def _with_troubles(estimate: Estimate, sampled: Sampled) -> Estimate:
    for trouble in sampled.troubles:
        estimate = _doubted(estimate, f"Bridge sampling is only as good as the draws. {trouble.message}")
    return estimate
