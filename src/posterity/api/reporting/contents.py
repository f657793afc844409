"""What the report of a fit says, part by part."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from posterity.api.features import feature
from posterity.api.fit import DIRECT_METHODS
from posterity.api.plotting.plot import PANELS, Pictures
from posterity.api.reporting import model_section, record_section, sampler_section
from posterity.api.result import plain
from posterity.api.settings import Settings
from posterity.api.summary import SHORT_ROWS, Summary, cells
from posterity.errors import PosterityWarning
from posterity.report.page import Answer, Aside, Block, Heading, Verdict, attempted, sentence
from posterity.report.regression import is_binary
from posterity.report.table import Table
from posterity.wording import FEW, listed

if TYPE_CHECKING:
    from posterity.api.evidence import Evidence

ANSWERED, ARRAY_PANELS, FIRST_ELEMENTS = 4, 6, 5
MOST_JSON_VARIABLES = 500
# A fit's warnings of these kinds doubt the model or the data. Any other doubts the computation.
MODEL_DOUBTS = ("data", "model")

HDI_EXPLAINED = (
    "The 95% HDI (highest-density interval) is the shortest interval that holds the quantity with probability 0.95. "
    "Figures have no more digits than the computation supports."
)
BANDS_EXPLAINED = (
    "The inner band is where the mean line lies. The outer band is where one new observation would fall, so it also "
    "holds the noise. Below are the residuals, the observations less the mean line: a curve, a fan or a lone point "
    "among them is something that the model has missed."
)
CHANCES_EXPLAINED = (
    "The line is the chance of a one, and the band is where that chance lies. Below, neighbouring observations are put "
    "in bins: if many bins lie outside their bars, or they follow a curve, the model has missed something."
)
CONVENTION = (
    "The evidence is the integral of prior × likelihood, divided by the integral of the prior. Every constant is "
    "kept, a bounded prior is renormalised, and logarithms are natural. Errors are one standard error. Evidence "
    "depends on the priors even where the posterior hardly does, and compares only models of the same observations "
    "on the same scale."
)


class Contents:
    """With `checked`, the checks were asked for, and the page also shows the prior's own predictions."""

    def __init__(self, pictures: Pictures, evidence: bool, checked: bool):
        self.pictures, self.fit, self.summary = pictures, pictures.fit, pictures.summary
        self.wants_evidence, self.checked = evidence, checked
        self.check = None if pictures.no_model else pictures.check
        self.title = model_section.title(self.fit)
        self.subtitle = model_section.subtitle(self.fit)
        self.found_evidence: Evidence | None = None

    def parts(self) -> list[list[Block]]:
        """The answer and the record come last, since they tell of what the other parts found."""
        middle = [self.model, self.estimates, self.regression, self.criticism, self.sampler, self.evidence]
        *made, record, answer = (attempted(part) for part in [*middle, self.record, self.answer])
        return [answer, *made, record]

    @cached_property
    def warnings(self) -> list[PosterityWarning]:
        found = [*self.fit.warnings, *(self.check.warnings if self.check else ())]
        found += self.found_evidence.warnings if self.found_evidence else ()
        return list({warning.message: warning for warning in found}.values())

    def answer(self) -> Iterable[Block]:
        others = [_with_command(warning.message) for warning in self.warnings if warning not in self.computation_doubts]
        verdicts = [sampler_section.verdict(self.fit, self.computation_doubts)]
        if others:
            verdicts.append(Verdict("doubtful", "The model or the data need a look.", others))
        yield Answer(self.sentences(), verdicts)

    @cached_property
    def computation_doubts(self) -> list[PosterityWarning]:
        own = [warning for warning in self.fit.warnings if warning.kind not in MODEL_DOUBTS]
        return own + [
            warning for warning in (self.check.warnings if self.check else ()) if warning.kind == "miscalibrated"
        ]

    def sentences(self) -> list[str]:
        variables = self.pictures.variables
        unknowns = [name for name in variables if name in self.fit.parameters]
        small = [name for name in variables if len(variables[name]) <= ANSWERED]
        labels = [label for name in small or unknowns or variables for label in variables[name]]
        shown = labels[:ANSWERED]
        if not shown:
            return ["The model has no quantity that varies."]
        figures = [(self.summary.labelled(label), *cells(self.summary[label])) for label in shown]
        clauses = [
            f"{name} is {mean} ({'95% HDI ' * (at == 0)}{low} to {high})"
            if np.isfinite(self.summary[shown[at]]["mean"])
            else f"{name} has no mean (95% HDI {low} to {high})"
            for at, (name, mean, _, low, high, *_) in enumerate(figures)
        ]
        opening = "Taking the draws as they are" if self.computation_doubts else self._given()
        more = sum(map(len, variables.values())) - len(shown)
        return [f"{opening}, {listed(clauses, FEW)}.", *[f"Part 3 tells of the other {more:,}."] * bool(more)]

    def _given(self) -> str:
        if not self.fit.origin:
            return "By these draws"
        return "Given the model and the data" if self.fit.origin.data else "Given the model"

    def model(self) -> Iterable[Block]:
        return model_section.model_part(self.fit, runs=self.check is not None)

    def estimates(self) -> Iterable[Block]:
        yield from self.estimate_table(self.summary)
        if self.fit.sampler in DIRECT_METHODS:
            yield "\n".join(note for note in self.fit.notes if note.startswith(("Prior", "Posterior")))
        variables = self.pictures.variables
        arrays = [name for name, labels in variables.items() if len(labels) > PANELS // 2]
        labels = [label for name in variables if name not in arrays for label in variables[name]]
        single = self.pictures.beliefs.study is not None
        if shown := (labels or [label for name in arrays for label in variables[name][:3]])[:PANELS]:
            note = f"The first {PANELS} of {len(labels):,} are drawn." if len(labels) > PANELS else ""
            yield from attempted(lambda: [self.pictures.densities_of(shown, note, likelihood=single)])
        if arrays:
            yield self.pictures.intervals(arrays[:ARRAY_PANELS])
        if self.fit.settings and self.fit.settings.history:
            yield Heading("After each observation")
            yield from attempted(lambda: [self.pictures.history()])

    @staticmethod
    def estimate_table(summary: Summary) -> Iterable[Block]:
        sizes = Counter(label.partition("[")[0] for label in summary)
        shown = []
        for name, labels in groupby(summary.short_list(), lambda label: label.partition("[")[0]):
            shown += list(labels)[: FIRST_ELEMENTS if sizes[name] > SHORT_ROWS else None]
        shown.sort(key=lambda label: sizes[label.partition("[")[0]] > PANELS // 2)
        rows = [[summary.labelled(label), *cells(summary[label])[:4]] for label in shown]
        if rows:
            yield Table(["", "mean", "sd", "95% HDI from", "to"], rows)
        more = f" {len(summary) - len(shown):,} more rows are left out; --monitor chooses others."
        yield Aside(HDI_EXPLAINED + more * (len(shown) < len(summary)))

    def regression(self) -> Iterable[Block]:
        if self.check is None:
            yield Aside(sentence(self.pictures.no_model))
        elif bands := self.check.bands:
            yield self.pictures.bands()
            yield Aside(CHANCES_EXPLAINED if is_binary(bands.y, bands.mean.mean) else BANDS_EXPLAINED)
            yield self.pictures.residuals()
        else:
            yield Aside(f"There is no line to draw. {sentence(self.check.declined.get('bands', ''))}")
            if any(map(_has_spread, self.check.posterior_predictive or ())):
                yield self.pictures.residuals()
                yield Aside("Each observation, less what the model expects of it. A pattern is something missed.")

    def criticism(self) -> Iterable[Block]:
        if self.check is None:
            yield Aside(sentence(self.pictures.no_model))
            return
        if self.computation_doubts:
            yield "These checks use the same draws as the estimates, and share the doubts of part 1."
        pictures = self.pictures
        yield from self.predictive()
        if self.checked:
            yield from self.checks(
                "prior_predictive",
                "What do the priors alone predict?",
                pictures.prior_predictive,
                "Data sets were simulated before seeing the observations. They should be wide, but not absurd.",
            )
        yield from self.checks(
            "loo",
            "Is each observation predicted by the others?",
            pictures.loo,
            "Each observation was left out in turn. A low predictive density, or a LOO-PIT near 0 or 1, marks one that "
            "the others do not expect. A Pareto k above the dashed line marks one that moves the fit by itself.",
        )
        yield from self.sensitivity()
        if self.check.refits:
            yield Heading("Under other priors")
            yield from self.check.tables("refits")
        if self.check.simulation:
            ranks = pictures.simulation if self.check.simulation.ranks is not None else None
            yield from self.checks("simulation", "Are known truths recovered?", ranks, "")
        yield Aside(" ".join(self.check.notes))

    def predictive(self, remark: str = "") -> Iterable[Block]:
        return self.checks(
            "posterior_predictive",
            "Does the model reproduce the data?",
            lambda: self.pictures.predictive(("sd", "zeros")),
            f"Data sets were simulated from the fitted model. The real data should look like one of them.{remark}",
        )

    def sensitivity(self) -> Iterable[Block]:
        return self.checks(
            "sensitivity",
            "How much do the priors matter?",
            self.pictures.sensitivity,
            "The prior, and then the likelihood, was made a little stronger and weaker. A quantity that moves with "
            "the prior alone has weak data. For one that moves with both, the prior counts, which is a conflict "
            "only if the data put it where the prior did not expect.",
        )

    def checks(self, part: str, heading: str, picture: Callable | None, explanation: str) -> Iterable[Block]:
        assert self.check
        yield Heading(heading)
        if not getattr(self.check, part):
            yield Aside(f"This check was not made. {sentence(self.check.declined.get(part, ''))}")
            return
        yield Aside(explanation)
        if picture:
            yield from attempted(lambda: [picture()])
        for block in self.check.tables(part):
            yield _with_command(block) if isinstance(block, str) else block

    def sampler(self) -> Iterable[Block]:
        return sampler_section.sampler_part(self.pictures)

    def evidence(self) -> Iterable[Block]:
        if self.wants_evidence:
            recorded = self.fit.settings or Settings()
            if recorded.weights is None:
                settings = Settings(seed=recorded.seed, cores=recorded.cores)
                self.found_evidence = feature("evidence", "solve")(self.fit.problem, settings)
                return [*self.found_evidence.blocks(), Aside(CONVENTION)]
        if (known := self.fit.details.get("log_evidence")) is not None:
            how = "exactly" if self.fit.sampler == "exact" else "by summing over the grid, with no Monte Carlo error"
            return [f"Log evidence {known:.6f}, {how}.", Aside(CONVENTION)]
        return [Aside("It was not asked for. --evidence adds it, or evidence=True in Python.")]

    def record(self) -> Iterable[Block]:
        return record_section.record_part(self.fit, self.numbers(MOST_JSON_VARIABLES))

    def numbers(self, most: int | None = None) -> dict[str, Any]:
        """All that the page shows, as JSON. With `most`, a longer summary keeps only the rows that are shown."""
        numbers: dict[str, Any] = self.fit.to_json() | {"variables": self.summary.to_json(), "warnings": self.warnings}
        if most is not None:
            del numbers["timing"]  # So that the same inputs give the same page.
            if len(self.summary) > most:
                numbers["variables"] = {label: numbers["variables"][label] for label in self.summary.short_list()}
        if self.check:
            numbers["checks"] = _brief(self.check.to_json(), most)
        if self.found_evidence:
            numbers["evidence"] = _brief(self.found_evidence.to_json(), most)
        return plain(numbers)


def _with_command(text: str) -> str:
    """The checks name options that belong to their own command."""
    return re.sub(r"--(all|refits|prior)\b", r"posterity check \g<0>", text)


def _brief(value: Any, most: int | None) -> Any:
    """Without timings, and with null for each collection of more than `most` members."""
    if most is None or not isinstance(value, dict | list):
        return value
    if len(value) > most:
        return None
    if isinstance(value, list):
        return [_brief(item, most) for item in value]
    return {name: _brief(item, most) for name, item in value.items() if name != "timing"}


def _has_spread(variable: Any) -> bool:
    """Whether the model expects different things of its observations, by more than the simulation's noise."""
    noise = variable.draws.std(axis=0).mean() / np.sqrt(len(variable.draws))
    readable = len(np.unique(variable.observed)) > 2 or is_binary(variable.observed, variable.mean)
    return len(variable.mean) > 4 and variable.mean.std() > 3 * noise and readable
