"""A fit as a workbook: its summary and its draws and, for a coin or a small grid, the analysis in live formulas."""

from __future__ import annotations

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.pointwise.in_order import RECORD, observation_record
from posterity.api.classic.exact import exact_method
from posterity.api.classic.sheets.beta import beta_sheets
from posterity.api.classic.sheets.cells import SPARE_ROWS
from posterity.api.classic.sheets.grid import LIKELIHOODS, grid_sheet
from posterity.api.classic.update import study_of
from posterity.api.fit import Fit
from posterity.api.study import Study
from posterity.errors import Error
from posterity.files.workbook import MOST_COLUMNS, MOST_ROWS, Sheet, headings, write_workbook
from posterity.inference.classic.marginals import Beta
from posterity.inference.draws import Draws, reported_columns
from posterity.inference.joint import Joint
from posterity.inference.summary import FIGURES
from posterity.ir.nodes import Factor

# Spreadsheet programs, and the writer, grow slow past these.
MOST_DRAW_CELLS = 1_000_000
MOST_FORMULAS = 100_000
MOST_TOSS_ROWS = 5000
MOST_VALUES = 1000
BINS = 20


def _chance(log_odds: NDArray) -> NDArray:
    return np.exp(-np.logaddexp(0, -log_odds))


# Each family as one that a spreadsheet knows.
SPELLINGS: dict[str, tuple[str, Any]] = {
    "bernoulli": ("binomial", lambda y, p: (y, 1 + 0 * y, p)),
    "bernoulli_logit": ("binomial", lambda y, log_odds: (y, 1 + 0 * y, _chance(log_odds))),
    "binomial_logit": ("binomial", lambda y, n, log_odds: (y, n, _chance(log_odds))),
    "poisson_log": ("poisson", lambda y, log_rate: (y, np.exp(log_rate))),
    **{name: (name, lambda *slots: slots) for name in ("binomial", "poisson", "normal", "exponential")},
}


def save(fit: Fit, path: Path) -> None:
    live, remarks = [], []
    if fit.sampler in ("exact", "grid"):
        live = _live_sheets(fit)
        if not live:
            remarks.append("Live formulas need one unknown, with a Beta prior or on a grid, and one plain likelihood.")
        elif fit.sampler == "grid" and getattr(study_of(fit).posterior, "edges", None):
            remark = "The Grid sheet puts each bin's mass at its midpoint, so it differs a little from these figures."
            remarks.append(remark)
    draws = _draws_sheet(fit, remarks)
    write_workbook(path, [*live, _summary_sheet(fit, remarks), *_masses_sheet(fit), draws])


def _summary_sheet(fit: Fit, remarks: list[str]) -> Sheet:
    summary = fit.summary(all=True)
    lines = [*str(Fit.blocks(fit)[-1]).splitlines(), *remarks, *(f"Warning: {warning}" for warning in fit.warnings)]
    rows: list[Any] = [[line] for line in lines] + [[], headings("variable", *FIGURES)]
    rows += [[summary.labelled(label), *summary[label].values()] for label in summary]
    return Sheet("Summary", rows, (24, *[12] * len(FIGURES)))


def _masses_sheet(fit: Fit) -> list[Sheet]:
    grid = fit.details.get("grid")
    if not grid or grid["masses"] is None:
        return []
    masses, axes = np.array(grid["masses"]), grid["values"].values()
    cells: list[Any] = [
        [*(axis[at] for axis, at in zip(axes, cell, strict=True)), masses[cell]] for cell in np.ndindex(masses.shape)
    ]
    return [Sheet("Masses", [headings(*grid["values"], "probability"), *cells])]


def _draws_sheet(fit: Fit, remarks: list[str]) -> Sheet:
    draws, summary = fit.draws, fit.summary()
    every = reported_columns(draws.outputs, fit.settings.monitor if fit.settings else None)
    columns = every[: MOST_COLUMNS - 2]
    room = max(draws.chains, min(MOST_ROWS - 1, MOST_DRAW_CELLS // (len(columns) + 2)))
    stride = math.ceil(draws.length / (room // draws.chains))
    if stride > 1 or len(columns) < len(every):
        kept = f"one draw in {stride:,}, of {len(columns):,} of the {len(every):,} quantities"
        remarks.append(f"The Draws sheet has room for {kept}. A .nc or .csv file holds them all.")

    def rows() -> Iterator[list[Any]]:
        yield headings("chain", "draw", *(summary.labelled(draws.labels[column]) for column in columns))
        for chain in range(draws.chains):
            for draw in range(0, draws.length, stride):
                yield [chain + 1, draw + 1, *draws.values[chain, draw, columns].tolist()]

    return Sheet("Draws", rows())


def _live_sheets(fit: Fit) -> list[Sheet]:
    try:
        study = study_of(fit)
        parts = study.split.of("likelihood") if study.split.clear and len(study.method.coordinates) == 1 else []
        factor = parts[0].statement if len(parts) == 1 else None
        if not isinstance(factor, Factor) or factor.law.family not in SPELLINGS or factor.law.lower or factor.law.upper:
            return []
        return [*_grid_sheets(study, factor), *_beta_sheets(study, factor)]
    except Error:  # An improper prior, or observations that a function states.
        return []


def _slots(study: Study, factor: Factor, values: NDArray) -> tuple[str, list[NDArray]] | None:
    """The observations and their arguments: a column where the unknown has no say, else a row over `values`."""
    generator, width, recorders = np.random.default_rng(0), 1 + len(factor.law.arguments), {}
    for batch in set(study.batches):
        count = batch.count(study.posterior.draw(1, generator)[0])
        recorders[batch] = batch.compiled(observation_record(batch.parts.split, count, width))

    def record(value: float) -> NDArray:
        rows = {
            batch: Draws(one.outputs, one.write(np.array([[value]]), generator)[None])
            for batch, one in recorders.items()
        }
        return np.concatenate([rows[batch][RECORD][0, 0] for batch in study.batches])

    first = record(values[0])
    if not len(first):
        return None
    moves, varies, across = np.zeros(width, bool), np.zeros(width, bool), []
    for table in map(record, values):
        moves, varies = moves | (table != first).any(axis=0), varies | (table != table[0]).any(axis=0)
        across.append(table[0])
    if (moves & varies).any() or moves[0] or not moves.any():
        return None
    family, spelt = SPELLINGS[str(factor.law.family)]
    return family, list(spelt(*(np.array(across)[:, at] if moves[at] else first[:, at, None] for at in range(width))))


def _pooled(slots: list[NDArray], most: int) -> list[NDArray]:
    """Runs of tosses as counts, so that they fit into this many rows."""
    starts = np.arange(0, len(slots[0]), math.ceil(len(slots[0]) / most))
    return [np.add.reduceat(slot, starts) if slot.ndim == 2 else slot for slot in slots]


def _beta_sheets(study: Study, factor: Factor) -> list[Sheet]:
    first, label, chances = study.batches[0], study.method.coordinates.labels[0], np.array([0.25, 0.625])
    edges = getattr(study.posterior, "edges", {label: np.linspace(0, 1, BINS + 1)}).get(label)
    try:
        prior = exact_method(first.problem, first.seed).solve(Joint([first.prior])).marginal()
    except Error:
        return []
    found = _slots(study, factor, chances) if isinstance(prior, Beta) and edges is not None else None
    if not found or found[0] != "binomial" or not np.array_equal(found[1][2], chances):
        return []
    heads, tosses, _ = _pooled(found[1], MOST_TOSS_ROWS)
    return beta_sheets(label, prior, heads[:, 0], tosses[:, 0], edges[: MOST_VALUES + 1])  # type: ignore[arg-type, index]


def _grid_sheets(study: Study, factor: Factor) -> list[Sheet]:
    label, posterior = study.method.coordinates.labels[0], study.posterior
    values = getattr(posterior, "values", {}).get(label)
    found = _slots(study, factor, values) if values is not None and len(values) <= MOST_VALUES else None
    if values is None or found is None:
        return []
    family, slots = found
    most = MOST_FORMULAS // len(values) - SPARE_ROWS
    if len(slots[0]) > most and (family != "binomial" or slots[1].ndim != 2 or slots[2].ndim != 1):
        return []
    sheet = grid_sheet(label, values, _prior_weights(study, values), LIKELIHOODS[family], _pooled(slots, most))
    return [sheet] if sheet else []


def _prior_weights(study: Study, values: NDArray) -> NDArray:
    if study.method.own_prior:
        return study.prior.weights  # type: ignore[union-attr]
    log_weights = Joint([study.batches[0].prior]).values(values[:, None])
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()
