"""Many fits of variants of one model, each by the sampler that the model's own fit had."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from posterity.api.executors import as_finished, many_fits
from posterity.api.fit import Fit
from posterity.api.model import Model
from posterity.api.problem import Problem
from posterity.api.settings import Settings
from posterity.checks.prior import TROUBLES
from posterity.inference.sampler import random_stream
from posterity.ir.nodes import Data
from posterity.languages.definition import Needs, Translation


@dataclass
class _Translated:
    """A definition that is past its language."""

    language: str
    translation: Translation

    def needs(self) -> Needs:
        return Needs(())

    def translate(self, data: Data) -> Translation:
        return self.translation


def fit_translation(translation: Translation, language: str, settings: Settings) -> Fit:
    model = Model(_Translated(language, translation))
    return solved(Problem(model, dict(translation.data)), settings)


def solved(problem: Problem, settings: Settings) -> Fit:
    if settings.progress:
        settings.progress("", 0, 0)
    fit = problem.model.solve(problem, settings)
    if fit.interrupted:
        raise KeyboardInterrupt
    return fit


def troubled(fit: Fit) -> bool:
    return any(warning.kind in TROUBLES for warning in fit.warnings)


def reseeded(settings: Settings, *stream: int) -> Settings:
    return replace(settings, seed=int(random_stream(settings.seed, *stream).integers(2**31)))


def run_all(
    function: Callable[[tuple[Any, Settings]], Any], jobs: Iterable[Any], settings: Settings, scheduler: Any = None
) -> Iterator[tuple[Any, Any]]:
    """Each job with `function((job, settings))`, as it finishes. The settings are those for one fit among many."""
    with many_fits(replace(settings, monitor=None, history=False), scheduler) as (pool, each):
        for (job, _), future in as_finished(pool, function, ((job, each) for job in jobs)):
            yield job, future.result()
