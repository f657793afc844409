"""Leave-one-out scores of models that are being compared."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from posterity.api.checking.check import Check
from posterity.api.checking.findings import loo_warnings
from posterity.api.checking.pointwise import likelihood_of
from posterity.api.checking.refits import solved, troubled
from posterity.api.problem import Problem
from posterity.api.settings import Settings
from posterity.checks.loo import Loo, error_of_total
from posterity.errors import Error, PosterityWarning

Scores = dict[str, tuple[float, float]]


def loo_scores(
    questions: Mapping[str, tuple[Problem, Settings]],
) -> tuple[dict[str, Scores], list[PosterityWarning], dict[str, str]]:
    """Each model's elpd, and its difference from the first model's where both take the same observations one by one.

    Beside them come warnings, and a note for each model that has no score.
    """
    found: dict[str, Loo] = {}
    warnings, notes = [], {}
    for name, (problem, settings) in questions.items():
        try:
            check = Check(solved(problem, replace(settings, draws=None)))
        except Error as error:
            notes[name] = f"No leave-one-out score, as {error.message}."
            continue
        if not check.loo or likelihood_of(check.fit).trick() or troubled(check.fit):
            why = "its fit is doubtful" if troubled(check.fit) else "it uses the zeros or ones trick"
            notes[name] = f"No leave-one-out score, as {check.declined.get('loo', why)}."
            continue
        found[name] = check.loo
        doubts = (each for each in loo_warnings(check.loo) if each.kind == "unreliable_loo")
        warnings += [PosterityWarning(each.kind, f"{name}: {each.message}") for each in doubts]
    if len({loo.total for loo in found.values()}) > 1:
        return (
            {},
            [],
            notes | dict.fromkeys(found, "No leave-one-out score, as the models group the observations differently."),
        )
    scores = {name: {"elpd_loo": (loo.elpd, loo.error)} for name, loo in found.items()}
    first = found.get(next(iter(questions), ""))
    for name, loo in found.items():
        if first and np.array_equal(first.observed, loo.observed, equal_nan=True):
            scores[name]["elpd_difference"] = (
                loo.elpd - first.elpd,
                error_of_total(loo.pointwise - first.pointwise, loo.total),
            )
    return scores, warnings, notes
