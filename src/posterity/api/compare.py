"""`posterity.compare`: Bayes factors and posterior model probabilities."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.api.classic.plain_models import PlainModel
from posterity.api.evidence import Evidence, Question, checked_method, figures
from posterity.api.model import Model, load
from posterity.api.result import Result, announced, warnings_json
from posterity.api.settings import split_names
from posterity.errors import Error, PosterityWarning, UsageError
from posterity.evidence.comparison import factor_text, model_probabilities, reading
from posterity.evidence.estimates import unreliable
from posterity.evidence.observed import Observed, same_values
from posterity.inference.settings import LARGEST_COUNT, fresh_seed
from posterity.report.digits import rounded, with_error
from posterity.report.table import Table

PRIORS_MATTER = (
    "Evidence depends on the priors far more than a posterior does: a prior ten times as wide costs its model about "
    "2.3 nats for each unknown that the data settle. Try other reasonable priors before relying on this."
)


@dataclass(eq=False)
class ComparedModel:
    """`log_bayes_factor` is against the first model. `scores` are further figures, each with its standard error."""

    name: str
    evidence: Evidence
    prior_probability: float
    log_bayes_factor: float
    log_bayes_factor_error: float
    probability: float
    probability_error: float
    scores: dict[str, tuple[float, float]] = field(default_factory=dict)
    note: str | None = None  # Why it has no scores.

    @property
    def log_evidence(self) -> float:
        return self.evidence.log_evidence

    @property
    def error(self) -> float:
        return self.evidence.error

    @property
    def bayes_factor(self) -> float:
        return math.exp(self.log_bayes_factor) if self.log_bayes_factor < 709 else math.inf

    def to_json(self) -> dict[str, Any]:
        names = ("name", "log_evidence", "error", "log_bayes_factor", "probability")
        more = ("bayes_factor", "log_bayes_factor_error", "prior_probability", "probability_error")
        scores = {key + end: pair[at] for key, pair in self.scores.items() for at, end in enumerate(("", "_error"))}
        how = {"method": self.evidence.method, "split": self.evidence.split}
        return {name: getattr(self, name) for name in (*names, *more)} | how | scores


class Comparison(Result):
    """`comparison["name"]` is one of its `models`."""

    def __init__(self, models: list[ComparedModel], warnings: list[PosterityWarning], seed: int):
        self.models, self.warnings, self.seed = models, warnings, seed

    def __getitem__(self, name: str) -> ComparedModel:
        return {model.name: model for model in self.models}[name]

    @property
    def reading(self) -> str:
        """The result in plain words."""
        best, second, *_ = sorted(self.models, key=lambda model: -model.log_evidence)
        gap, error = best.log_evidence - second.log_evidence, math.hypot(best.error, second.error)
        likeliest = max(self.models, key=lambda model: model.probability)
        equal = len({model.prior_probability for model in self.models}) == 1
        chance = "over 0.999" if likeliest.probability > 0.999 else f"{likeliest.probability:.3f}"
        return (
            f"{reading(best.name, second.name, gap, error)}\nFrom {'equal' if equal else 'the given'} prior "
            f"probabilities, and if one of these models is right, {likeliest.name} has probability {chance}."
        )

    def blocks(self) -> list[Table | str]:
        keys = list(dict.fromkeys(key for model in self.models for key in model.scores))
        header = [
            "model",
            "method",
            "log evidence",
            "error",
            "log Bayes factor",
            "Bayes factor",
            "prior",
            "probability",
        ]
        rows = [
            [
                model.name,
                model.evidence.method,
                *figures(model.log_evidence, model.error),
                figures(model.log_bayes_factor, model.log_bayes_factor_error)[0] if model.log_bayes_factor else "0",
                factor_text(model.log_bayes_factor, model.log_bayes_factor_error),
                rounded(model.prior_probability),
                rounded(model.probability, max(model.probability_error, 1e-6)),
                *(with_error(*model.scores[key]) if key in model.scores else "-" for key in keys),
            ]
            for model in self.models
        ]
        facts = [
            f"{model.name}: {fact}"
            for model in self.models
            for fact in (model.evidence.split, *model.evidence.notes, model.note)
            if fact
        ]
        facts += [f"Seed {self.seed}."] if any(model.error for model in self.models) else []
        table = Table([*header, *(key.replace("_", " ") for key in keys)], rows, left=2)
        return [table, self.reading, PRIORS_MATTER, *(["\n".join(facts)] if facts else [])]

    def to_json(self) -> dict[str, Any]:
        return {
            "models": [model.to_json() for model in self.models],
            "warnings": warnings_json(self.warnings),
            "reading": self.reading,
            "notes": [PRIORS_MATTER],
            "seed": self.seed,
        }


def compare(
    models: Mapping[str, Any] | Sequence[Any],
    data: Any = None,
    *,
    model_probabilities: str | Sequence[float] | Mapping[str, float] | None = None,
    method: str = "auto",
    error: float | None = None,
    language: str | None = None,
    **options: Any,
) -> Comparison:
    """Compare models of the same observations: a mapping from names to them, or a list.

    Each is a model, the path of one, or an evidence that has been found already. `model_probabilities` are their prior
    probabilities, equal by default. The other keywords are those of `Model.evidence`.
    """
    method, named = checked_method(method, error, options), _named(models, language)
    priors = _prior_probabilities(model_probabilities, list(named))
    seed = fresh_seed() if options.get("seed") is None else options["seed"]
    questions: dict[str, Any] = {}
    for place, (name, model) in enumerate(named.items()):
        with _about(name):
            if isinstance(model, Model):
                problem, settings = model.prepare(data, **_own_options(model, named, options) | {"seed": seed})
                # Each has a seed of its own, so that their errors are independent.
                questions[name] = Question(problem, replace(settings, seed=(seed + place) % LARGEST_COUNT))
            elif isinstance(model, PlainModel):
                questions[name] = model.question(options | {"seed": seed}, place)
            else:
                questions[name] = model.question
    warnings = _check_observations({name: question.observed for name, question in questions.items()})
    evidences = {}
    for name, model in named.items():
        with _about(name):
            evidences[name] = model if isinstance(model, Evidence) else questions[name].answer(method, error)
        warnings += [PosterityWarning(each.kind, f"{name}: {each.message}") for each in evidences[name].warnings]
    return announced(Comparison(_scored(_compared(evidences, priors), warnings), warnings, seed))


@contextmanager
def _about(name: str) -> Iterator[None]:
    """Says which model a fault is in, where it has no place in a file to say so."""
    try:
        yield
    except Error as fault:
        fault.message = f"in {name}, {fault.message}"
        raise


def _scored(models: list[ComparedModel], warnings: list[PosterityWarning]) -> list[ComparedModel]:
    """With their leave-one-out scores, whose doubts join `warnings`."""
    from posterity.api.checking.loo_scores import loo_scores

    asked = {model.name: model.evidence.question for model in models if model.evidence.problem}
    scores, doubts, notes = loo_scores({name: (each.problem, each.settings) for name, each in asked.items()})
    warnings += doubts
    return [replace(model, scores=scores.get(model.name, {}), note=notes.get(model.name)) for model in models]


def _compared(evidences: dict[str, Evidence], priors: NDArray) -> list[ComparedModel]:
    values, errors = np.array([(each.log_evidence, each.error) for each in evidences.values()]).T
    factor_errors = np.hypot(errors, errors[0]) * (np.arange(len(errors)) > 0)
    columns = np.array([priors, values - values[0], factor_errors, *model_probabilities(values, errors, priors)])
    return [ComparedModel(*pair, *row) for pair, row in zip(evidences.items(), columns.T.tolist(), strict=True)]


def _named(models: Any, language: str | None) -> dict[str, Any]:
    if not isinstance(models, Mapping | list | tuple) or len(models) < 2:
        raise UsageError("a comparison needs at least two models", fix="give them all, and then the data")
    given = list(models.values() if isinstance(models, Mapping) else models)
    loaded = [load(each, language) if isinstance(each, str | os.PathLike) else each for each in given]
    for each in loaded:
        if not isinstance(each, Model | PlainModel | Evidence):
            raise UsageError(
                f"compare takes models, their paths or their evidences, and was given {type(each).__name__}"
            )
    if isinstance(models, Mapping):
        return dict(zip(map(str, models), loaded, strict=True))
    names = [(each.question if isinstance(each, Evidence) else each).name for each in loaded]
    paths = [Path(each) if isinstance(each, str | os.PathLike) else None for each in given]
    # Files such as line.stan and line.bug, or line/model.stan and curve/model.stan.
    for part in (lambda path: path.name, lambda path: f"{path.resolve().parent.name}/{path.name}"):
        names = [
            part(path) if path and names.count(name) > 1 else name for path, name in zip(paths, names, strict=True)
        ]
    if len(set(names)) < len(names):
        names = [f"{name} {place}" for place, name in enumerate(names, 1)]
    return dict(zip(names, loaded, strict=True))


def _own_options(model: Model, named: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """Leaves out what is said of data that only the other models read."""

    def reads(each: Model) -> set[str]:
        needs = each.definition.needs()
        return {name.casefold() for name in (*needs.required, *needs.optional)}

    others = set().union(*(reads(each) for each in named.values() if isinstance(each, Model))) - reads(model)
    own = dict(options)
    for option in ("set", "column"):
        own[option] = {name: x for name, x in (options.get(option) or {}).items() if name.casefold() not in others}
    own["observed"] = [name for name in split_names(options.get("observed")) if name.casefold() not in others]
    return own


def _prior_probabilities(given: Any, names: list[str]) -> NDArray:
    if given is None:
        return np.full(len(names), 1 / len(names))
    if isinstance(given, Mapping) and set(map(str, given)) != set(names):
        raise UsageError(f"the model probabilities must name the models, {', '.join(names)}")
    numbers = (
        [{str(key): x for key, x in given.items()}[name] for name in names] if isinstance(given, Mapping) else given
    )
    try:
        priors = np.array(numbers.split(",") if isinstance(numbers, str) else numbers, float, ndmin=1)
    except (TypeError, ValueError):
        raise UsageError(f"the model probabilities must be numbers, as in 0.5,0.5, but are {given!r:.80}") from None
    if priors.shape != (len(names),):
        raise UsageError(f"there are {priors.size} model probabilities for {len(names)} models")
    # Rounded ones, such as 0.33 three times, are meant to add up.
    if not (priors >= 0).all() or not abs(priors.sum() - 1) <= 0.0051 * len(priors):
        raise UsageError(f"the model probabilities must be from 0 to 1 and add up to 1, but are {given!r:.80}")
    return priors / priors.sum()


def _check_observations(observed: dict[str, Observed | None]) -> list[PosterityWarning]:
    known = {name: each for name, each in observed.items() if each is not None}
    if len(known) < 2:
        return []
    warnings, ((first_name, first), *others) = [], known.items()
    for name, other in others:
        if not same_values(first, other):
            raise UsageError(
                f"{first_name} and {name} differ in their observations or their scale, so have no Bayes factor",
                cause=f"{first_name} explains {first}, and {name} explains {other}",
                fix="put the same values on the left of both likelihoods: for log(y) ~ normal, write y ~ lognormal",
            )
        if first.discrete and other.discrete and first.discrete != other.discrete:
            raise UsageError(
                f"{first_name} and {name} are on different scales, so they have no Bayes factor",
                cause="one gives the observations a probability, and the other a density, which depends on their units",
                fix="use discrete distributions in both, or continuous ones in both",
            )
        if first.censored != other.censored:
            message = (
                f"Only one of {first_name} and {name} has censored observations, so they may not explain the same."
            )
            warnings.append(unreliable(message))
    for name, each in known.items():
        for statement in each.unchecked[:1]:
            place = f"line {statement.span.line} of {name}" if statement.span else f"a term of {name}"
            warnings.append(
                unreliable(
                    f"The observations do not stand alone on the left side of {place}, so their scale could not be "
                    "checked. The Bayes factor holds only if that is their density, with constants and Jacobian."
                )
            )
    return warnings
