"""The fit of an exact or a grid solution: figures with no Monte Carlo error, and independent draws."""

from __future__ import annotations

import math
import time
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from posterity.api.features import feature
from posterity.api.fit import Fit
from posterity.api.settings import Settings
from posterity.api.study import Study
from posterity.api.summary import SHORT_ROWS
from posterity.compiler.model import CompiledModel
from posterity.errors import UsageError
from posterity.inference.classic.marginals import Beta, mapped_hdi, weighted_hdi, weighted_moments
from posterity.inference.draws import Draws, reported_columns
from posterity.inference.memory import check_memory
from posterity.inference.sampler import random_stream
from posterity.inference.settings import DEFAULT_DRAWS
from posterity.inference.summary import FIGURES, Summary, summarise
from posterity.ir.traversal import unknown_names
from posterity.report.table import Table

if TYPE_CHECKING:
    from posterity.api.classic.history import History
    from posterity.api.study import Posterior

MOST_NODES = 1 << 17
MOST_NODE_VALUES = 1 << 21
FEWEST_NODES = 1 << 12
EXACT_FIGURES = [FIGURES.index(name) for name in ("mean", "sd", "hdi_low", "hdi_high")]


class SolvedFit(Fit):
    """`posterior` and `prior` are the distributions themselves, and `history[k]` is that after `k` observations."""

    study: Study

    @property
    def posterior(self) -> Posterior:
        return self.study.posterior

    @property
    def prior(self) -> Posterior:
        return self.study.prior

    @property
    def log_evidence(self) -> float | None:
        return self.study.log_evidence

    @cached_property
    def history(self) -> History:
        return feature("classic.history", "History")(self.study)

    def _more(self, most: int | None) -> list[Table | str]:
        if self.settings and self.settings.history:
            return self.history.all_blocks() if most is None else self.history.blocks()
        values = getattr(self.posterior, "values", {})
        if not values or (most is not None and math.prod(map(len, values.values())) > most):
            return []
        masses: Any = self.posterior.masses  # type: ignore[union-attr]
        rows = [
            [*(f"{axis[at]:.6g}" for axis, at in zip(values.values(), cell, strict=True)), f"{masses[cell]:.6f}"]
            for cell in np.ndindex(masses.shape)
        ]
        return [Table([*values, "probability"], rows, left=0)]

    def blocks(self) -> list[Table | str]:
        return [*super().blocks(), *self._more(SHORT_ROWS)]

    def all_blocks(self) -> list[Table | str]:
        return [*self.summary(all=True).blocks(), super().blocks()[-1], *self._more(None)]


def solved_fit(study: Study, settings: Settings, started: float) -> SolvedFit:
    """As with a sampler, the time from `started` that went on translating and analysing counts as compiling."""
    prepared = time.perf_counter()
    if settings.resume:
        raise UsageError(f"the {study.method.name} solution has no run to resume", fix="leave --resume out")
    posterior, last = study.posterior, study.batches[-1]
    if study.problem is not None and study.problem is not last.problem:
        last = study.method.batch(study.problem, settings.seed)
    target = last.whole
    length = settings.draws or max(DEFAULT_DRAWS, math.ceil((settings.until_ess or 0) / settings.chains))
    check_memory(
        settings.chains, length, sum(math.prod(output.shape) for output in target.outputs) + len(posterior.coordinates)
    )
    positions = posterior.draw(settings.chains * length, random_stream(settings.seed, 1))
    draws, figures = _results(posterior, target, positions, settings)
    coin = _coin_figures(study)
    fit = SolvedFit(
        draws,
        study.method.name,
        parameters=unknown_names(last.problem.translation.program),
        problem=study.problem,
        settings=settings,
        figures=figures,
        warnings=[*posterior.doubts, *target.warnings],
        notes=_notes(study, figures, coin),
        details={**posterior.to_json(), "log_evidence": study.log_evidence, **coin},
    )
    fit.study = study
    if settings.history:
        fit.details["history"] = fit.history.to_json()["history"]
    compiling = sum(model.compile_seconds for model in vars(last).values() if isinstance(model, CompiledModel))
    solving = max(time.perf_counter() - prepared - compiling, 0.0)
    fit.timing = {"compile": prepared - started + compiling, "sampling": solving}
    return fit


def _coin_figures(study: Study) -> dict[str, float]:
    """Where the one unknown is a chance with a Beta prior, what a first lesson asks about it."""
    if study.log_evidence is None or study.method.name != "exact" or len(study.method.coordinates) != 1:
        return {}
    before, after = study.prior.marginal(), study.posterior.marginal()
    if not (isinstance(before, Beta) and isinstance(after, Beta)) or after.a + after.b <= before.a + before.b:
        return {}
    heads, tails = after.a - before.a, after.b - before.b
    return {"mle": heads / (heads + tails), "log_bayes_factor_against_half": before.log_pdf(0.5) - after.log_pdf(0.5)}


def _notes(study: Study, figures: Summary, coin: dict[str, float]) -> list[str]:
    notes = [f"Posterior: {study.posterior}."] if len(study.method.coordinates) else []
    if study.log_evidence is not None:
        notes.append(f"Log evidence: {study.log_evidence:.6f}.")
    if coin:
        log_factor, label = coin["log_bayes_factor_against_half"], study.method.coordinates.labels[0]
        factor = f"{math.exp(log_factor):.6g}" if log_factor < 700 else f"exp({log_factor:.1f})"
        notes.append(f"Prior: {study.prior}. MLE: {coin['mle']:.6g}. Bayes factor against {label} = 0.5: {factor}.")
    if simulated := [label for label, error in zip(figures.labels, figures.mcse_mean, strict=True) if error > 0]:
        names = list(dict.fromkeys(label.partition("[")[0] for label in simulated))
        notes.append(f"The figures for {', '.join(names)} come from independent draws.")
    return notes


def _results(
    posterior: Posterior, target: CompiledModel, positions: NDArray, settings: Settings
) -> tuple[Draws, Summary]:
    labels = Draws(target.outputs, np.empty((0, 0, 0))).labels
    places = {label: place for place, label in enumerate(posterior.coordinates.labels)}
    if all(label in places for label in labels):
        rows = positions[:, [places[label] for label in labels]]
    else:
        rows = target.write(positions, random_stream(settings.seed, 0))
    shape = (settings.chains, len(rows) // settings.chains)
    draws = Draws(target.outputs, rows.reshape(*shape, len(labels)))
    columns = reported_columns(target.outputs, settings.monitor).tolist()
    table = np.array(posterior.figures)
    exact = {column: table[:, places[labels[column]]] for column in columns if labels[column] in places}
    if derived := [column for column in columns if column not in exact]:
        exact |= _integrated(posterior, target, derived, positions, rows)
    figures = np.full((len(FIGURES), len(columns)), np.nan)
    if len(exact) < len(columns):
        sampled = summarise(draws, settings.monitor)
        figures[:-3] = [getattr(sampled, name) for name in FIGURES[:-3]]
    for row, column in enumerate(columns):
        if column in exact:
            figures[EXACT_FIGURES, row], figures[FIGURES.index("mcse_mean"), row] = exact[column], 0
    return draws, Summary([labels[column] for column in columns], *figures)


def _integrated(
    posterior: Posterior, target: CompiledModel, columns: list[int], positions: NDArray, rows: NDArray
) -> dict[int, Any]:
    """The figures of those derived quantities that involve no random draws, and whose tails a sum can capture."""
    steps = (rows[1:, columns] == rows[:-1, columns]).any()  # A sum over a step needs many more nodes.
    most = min(MOST_NODES if steps else MOST_NODES // 4, MOST_NODE_VALUES // rows.shape[1])
    nodes = posterior.nodes(most) if most >= FEWEST_NODES else None
    if nodes is None:
        return {}
    again = target.write(positions, random_stream(0, 2))
    values, twice = (target.write(nodes[0], random_stream(0, 3, turn)) for turn in (0, 1))
    settled = (again == rows).all(axis=0) & (values == twice).all(axis=0) & np.isfinite(values).all(axis=0)
    weights, found = nodes[1], {}
    fine = len(weights) == most
    inner, hdi = (weights > 1e-7 * weights.max(), mapped_hdi) if fine else (weights > 0, weighted_hdi)
    for column in filter(settled.__getitem__, columns):
        mean, sd = weighted_moments(values[:, column], weights)
        # A heavy tail shows when the outer nodes are left out, and a pole when every other node is.
        parts = [inner, slice(None, None, 2)] if fine else [inner]
        sds = [weighted_moments(values[part, column], weights[part])[1] for part in parts]
        if not sds[0] or np.allclose(sds, sd, rtol=1e-3, atol=0):
            found[column] = (mean, sd, *hdi(values[:, column], weights))
    return found
