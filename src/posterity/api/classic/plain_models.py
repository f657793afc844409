"""`posterity.plain_model`: the evidence of a log prior and a log likelihood that are plain Python functions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from posterity.api.classic.sample import state_space
from posterity.api.evidence import Evidence, Place, Stopwatch, by_method, checked_method, checked_outputs, saved
from posterity.api.result import announced
from posterity.api.settings import Settings, settings_from
from posterity.errors import UsageError
from posterity.evidence.integrand import Integrand
from posterity.evidence.prior import Prior, sampled_prior
from posterity.evidence.sampled import Sampled
from posterity.evidence.space import Space
from posterity.inference.classic.callback import CallbackTarget, is_compiled
from posterity.inference.classic.metropolis import Metropolis
from posterity.inference.settings import LARGEST_COUNT


class PlainModel:
    """`target(log_density)` gives a function of the state its coordinates and bounds."""

    def __init__(
        self, log_prior: Callable, log_likelihood: Callable, target: Callable[[Callable], CallbackTarget], name: str
    ):
        self.name = name
        self.prior = target(_guarded(log_prior))
        self.joint = target(_guarded(_summed(log_prior, log_likelihood)))

    def __repr__(self) -> str:
        return f"<plain model {self.name!r}, with {self.joint.size} unknowns>"

    def question(self, options: dict[str, Any], place: int = 0) -> _PlainQuestion:
        settings = settings_from({name: x for name, x in options.items() if name not in ("set", "column", "observed")})
        cores = settings.cores if self.joint.native else 1  # Python runs one thread at a time.
        return _PlainQuestion(self, replace(settings, seed=(settings.seed + place) % LARGEST_COUNT, cores=cores))

    def evidence(
        self, *, method: str = "auto", error: float | None = None, plot: Place = None, out: Place = None, **options: Any
    ) -> Evidence:
        """As `Model.evidence`. The functions hold their own data."""
        method = checked_outputs(plot, out, checked_method(method, error, options), [])
        return announced(saved(self.question(options).answer(method, error), plot, out))


def _guarded(log_density: Callable) -> Callable:
    """Far out in the prior, Python's arithmetic raises where NumPy's gives infinity. Either means zero density."""

    def guarded(state: Any) -> Any:
        try:
            return log_density(state)
        except OverflowError:
            return -math.inf

    return log_density if is_compiled(log_density) else guarded


def _summed(log_prior: Callable, log_likelihood: Callable) -> Callable:
    def log_joint(state: Any) -> float:
        prior = log_prior(state)
        return prior + log_likelihood(state) if prior > -math.inf else -math.inf

    if is_compiled(log_prior) and is_compiled(log_likelihood):
        from numba import njit

        return njit(log_joint)
    return log_joint


class _PlainQuestion(Integrand):
    observed = problem = None

    def __init__(self, model: PlainModel, settings: Settings):
        self.model, self.name, self.settings, self.progress = model, model.name, settings, settings.progress

    @property
    def joint(self) -> CallbackTarget:
        return self.model.joint

    def _sampled(self, target: CallbackTarget, settings: Any) -> Sampled:
        # A random walk needs about as many steps as there are unknowns to go as far as one trajectory.
        thin = max(settings.thin, target.size)
        return Sampled(target, replace(settings, thin=thin), partial(Metropolis, leaps=True), self.progress)

    @cached_property
    def prior(self) -> Prior:
        settings = Settings(seed=self.settings.seed ^ 1, cores=self.settings.cores)
        return sampled_prior(self._sampled(self.model.prior, settings), self.model.prior)

    @cached_property
    def space(self) -> Space:
        return Space(self.model.prior, self.joint, self.prior.draws)

    def sample(self, settings: Any) -> Sampled:
        return self._sampled(self.joint, settings)

    def answer(self, method: str, error: float | None) -> Evidence:
        return by_method(self, self, method, error, Stopwatch())


def plain_model(
    log_prior: Callable,
    log_likelihood: Callable,
    start: Any,
    *,
    bounds: Any = None,
    names: str | Sequence[str] | None = None,
    discrete: bool | Sequence[str] = False,
    name: str = "model",
) -> PlainModel:
    """A model for `evidence` and `compare`, from two functions of a state that is like `start`.

    The likelihood must keep its constants. The prior need not, but must be proper within the `bounds`.
    The state and the keywords are as for `posterity.sample`.
    """
    if not (callable(log_prior) and callable(log_likelihood)):
        raise UsageError("plain_model takes two functions, the log prior and the log likelihood, and then a start")
    layout, position, lower, upper, labels = state_space(start, bounds, names, discrete)
    target = partial(CallbackTarget, layout=layout, start=position, lower=lower, upper=upper, names=labels)
    return PlainModel(log_prior, log_likelihood, target, name)
