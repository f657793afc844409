"""A posterior: its draws, its summary, and what is needed to repeat it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from posterity.api.features import LazyMethod, import_extra
from posterity.api.invocation import COMMAND
from posterity.api.labels import numbered
from posterity.api.problem import Problem
from posterity.api.result import Result, plain
from posterity.api.settings import Settings, split_names
from posterity.api.summary import Summary
from posterity.errors import PosterityWarning, UsageError
from posterity.files.loans import require_unchanged
from posterity.inference.draws import Draws, reported_columns
from posterity.inference.summary import FIGURES, summarise
from posterity.inference.summary import Summary as Figures
from posterity.languages.axes import Axis
from posterity.report.table import Table
from posterity.wording import counted

if TYPE_CHECKING:
    import pandas

SAMPLER_NAMES = {
    "nuts": "NUTS",
    "gibbs": "Gibbs",
    "metropolis": "Metropolis",
    "forward": "Forward simulation",
    "nested": "Nested sampling",
}
DIRECT_METHODS = {"exact": "Exact solution", "grid": "Solution on a grid"}


class _DataMethod(LazyMethod):
    """One that reads the fit's data, of which a large matrix is still the user's own."""

    def __get__(self, fit: Any, owner: type | None = None) -> Any:
        if fit is not None and fit.origin:
            require_unchanged(fit.origin.data.values())
        return super().__get__(fit, owner)


class Fit(Result):
    """`fit["theta"]` holds the draws, with shape (chain, draw, ...).

    `notes` are printed under the summary and `details` join its JSON. `groups` holds further arrays of draws under
    ArviZ's names, such as `log_likelihood`.
    """

    def __init__(
        self,
        draws: Draws,
        sampler: str,
        *,
        parameters: Iterable[str] | None = None,
        problem: Problem | None = None,
        settings: Settings | None = None,
        figures: Figures | None = None,
        warnings: Iterable[PosterityWarning] = (),
        timing: Mapping[str, float] | None = None,
        gradients: int = 0,
        notes: Iterable[str] = (),
        details: Mapping[str, Any] | None = None,
    ):
        unknowns = (output.name for output in draws.outputs if output.unknown)
        self.draws = draws
        self.sampler = sampler
        self.parameters = [name for name in (unknowns if parameters is None else parameters) if ":" not in name]
        self.settings = settings
        self.warnings: list[PosterityWarning] = _distinct([*(problem.warnings if problem else ()), *warnings])
        self.timing = {"compile": 0.0, "sampling": 0.0, **(timing or {})}
        self.gradients = gradients
        self.notes = list(dict.fromkeys([*notes, *(problem.notes if problem else ())]))
        self.details = dict(details or {})
        self.labels: dict[Axis, tuple[str, ...]] = problem.axis_labels if problem else {}
        self.groups: dict[str, dict[str, NDArray]] = {}
        self.state: dict[str, NDArray] | None = None  # From which the sampler can go on.
        self.interrupted = False
        self.origin = problem
        self.command = list(COMMAND.get())  # Empty for a fit made from Python.
        if figures is not None:
            self.figures = figures

    save = LazyMethod("saving.storage")
    save_coda = LazyMethod("saving.storage")
    to_arviz = LazyMethod("saving.storage")
    check = _DataMethod("checking.check")
    predict = _DataMethod("predicting.predict")
    update = _DataMethod("classic.update")
    probability = _DataMethod("probability")
    plot = _DataMethod("plotting.plot")
    report = _DataMethod("reporting.report")

    @property
    def problem(self) -> Problem:
        if self.origin is None:
            raise UsageError("this needs the model and its data, and the fit holds only draws")
        return self.origin

    @cached_property
    def observations(self) -> tuple[str, ...]:
        """The data that the likelihood is of."""
        from posterity.analysis.split import split_program

        return tuple(split_program(self.problem.translation.program, self.problem.observed).observations)

    @property
    def name(self) -> str:
        return self.origin.model.name if self.origin else "model"

    @property
    def names(self) -> list[str]:
        """The variables that have draws."""
        return [output.name for output in self.draws.outputs]

    @property
    def seed(self) -> int | None:
        return self.settings.seed if self.settings else None

    @property
    def statistics(self) -> dict[str, NDArray]:
        """The sampler's record of each draw, under ArviZ's names."""
        return self.draws.statistics

    @cached_property
    def figures(self) -> Figures:
        return summarise(self.draws, self.settings.monitor if self.settings else None)

    def __getitem__(self, name: str) -> NDArray:
        return self.draws[numbered(name, self.labels)]

    def __contains__(self, name: str) -> bool:
        return name in self.draws

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def keys(self) -> list[str]:
        """So that `dict(fit)` gives the draws by name."""
        return self.names

    def summary(self, monitor: str | Collection[str] | None = None, all: bool = False) -> Summary:
        """Of every variable, or of those in `monitor`. With `all`, a long table is printed whole."""
        names = [numbered(name, self.labels) for name in split_names(monitor)]
        figures = self._figures_of(names) if names else self.figures
        return Summary(figures, self.parameters, self.labels, full=all)

    def _figures_of(self, names: Collection[str]) -> Figures:
        wanted = [self.draws.labels[column] for column in reported_columns(self.draws.outputs, names)]
        rows = {label: row for row, label in enumerate(self.figures.labels)}
        if not rows.keys() >= set(wanted):
            return summarise(self.draws, tuple(names))
        chosen = [rows[label] for label in wanted]
        return Figures(wanted, *(getattr(self.figures, figure)[chosen] for figure in FIGURES))

    def to_frame(self) -> pandas.DataFrame:
        """One row for each draw, and one column for each quantity."""
        pandas = import_extra("pandas")
        columns = reported_columns(self.draws.outputs)
        index = pandas.MultiIndex.from_product(map(range, self.draws.values.shape[:2]), names=["chain", "draw"])
        summary = self.summary()
        names = [summary.labelled(self.draws.labels[column]) for column in columns]
        return pandas.DataFrame(self.draws.values[:, :, columns].reshape(len(index), len(names)), index, names)

    def to_json(self) -> dict[str, Any]:
        labels: dict[str, dict[int, tuple[str, ...]]] = {}
        for (name, axis), names in sorted(self.labels.items()):
            if name in self:
                labels.setdefault(name, {})[axis + 1] = names
        about = {
            "sampler": self.sampler,
            "seed": self.seed,
            "chains": self.draws.chains,
            "draws": self.draws.length,
            "parameters": self.parameters,
        }
        more = {"warnings": self.warnings, "gradients": self.gradients, "timing": self.timing, "notes": self.notes}
        more |= ({"labels": labels} if labels else {}) | self.details
        return plain(about) | {"variables": self.figures.as_dict()} | plain(more)

    def blocks(self) -> list[Table | str]:
        return [*self.summary().blocks(), "\n".join([self._how(), *self.notes])]

    def all_blocks(self) -> list[Table | str]:
        return [*self.summary(all=True).blocks(), *self.blocks()[len(self.summary().blocks()) :]]

    def _how(self) -> str:
        if self.sampler in DIRECT_METHODS:
            return f"{DIRECT_METHODS[self.sampler]}, with 95% highest-density intervals."
        chains, length = self.draws.chains, self.draws.length
        facts = [f"{counted(chains, 'chain')} of {counted(length, 'draw')}"]
        if "diverging" in self.statistics:
            facts.append(f"{np.count_nonzero(self.statistics['diverging']) or 'none'} divergent")
        if self.seed is not None:
            facts.append(f"seed {self.seed}")
        name = SAMPLER_NAMES.get(self.sampler, self.sampler)
        return f"{name}: {', '.join(facts)}. Intervals are 95% highest-density intervals."


def _distinct(warnings: Iterable[PosterityWarning]) -> list[PosterityWarning]:
    return list({warning.message: warning for warning in warnings}.values())
