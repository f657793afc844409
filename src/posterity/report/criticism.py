"""Pictures of the checks of a model: predictive checks, leave-one-out, sensitivity, and ranks from simulation."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from posterity.report.picture import SMALL, Key, Panel, Picture, label_axes, name_points, segments, spread
from posterity.report.regression import FLAGGED
from posterity.report.style import GREY, INK, LIKELIHOOD, POSTERIOR, POSTERIOR_FILL, PRIOR, shortened

if TYPE_CHECKING:
    from posterity.checks.loo import Loo
    from posterity.checks.predictive import Predictive, Statistic
    from posterity.checks.sensitivity import Sensitivity

OBSERVED = Key("observed", INK, "dot")
SIMULATED = Key("simulated", POSTERIOR_FILL, "area")
POINT = Key("an observation", POSTERIOR, "dot")
GUIDE = Key("guide", GREY, "dashed")
TO_PRIOR = Key("to the prior", PRIOR, "area")
TO_LIKELIHOOD = Key("to the likelihood", LIKELIHOOD, "area")

MOST_ONE_BY_ONE, LEAST_FOR_SHAPE = 80, 20
SIMULATED_CURVES, MOST_COUNTS, MOST_BARS, MOST_RINGS = 30, 30, 12, 30
STATISTIC_NAMES = {"min": "minimum", "max": "maximum", "zeros": "share of zeros"}


def predictive(title: str, variables: Sequence[Predictive], statistics: Sequence[str]) -> Picture:
    panels: list[Panel] = []
    for variable in variables:
        count, binary = len(variable.observed), variable.discrete and np.ptp(variable.draws) <= 1
        if count >= LEAST_FOR_SHAPE and not binary:
            narrow = variable.discrete and np.ptp(variable.observed) <= MOST_COUNTS
            panels.append(partial(_draw_counts if narrow else _draw_densities, variable=variable))
        if 1 < count <= MOST_ONE_BY_ONE and not binary:
            panels.append(partial(_draw_one_by_one, variable=variable))
        for name, statistic in variable.statistics.items():
            telling = (statistic.draws != statistic.observed).any()
            if (name in statistics and telling) or len(variable.statistics) == 1:
                heading = variable.name if count == 1 else f"{STATISTIC_NAMES.get(name, name)} of {variable.name}"
                panels.append(partial(_draw_statistic, title=heading, statistic=statistic))
    return Picture(title, panels, [OBSERVED, SIMULATED])


def _view(observed: NDArray, draws: NDArray) -> tuple[float, float]:
    """All of the observations, and the simulated values without their farthest tails."""
    first, lower, upper, last = np.quantile(draws[:200], [0.002, 0.1, 0.9, 0.998])
    low = min(observed.min(), max(first, lower - 2 * (upper - lower)))
    high = max(observed.max(), min(last, upper + 2 * (upper - lower)))
    margin = 0.04 * (high - low or abs(low) or 1)
    return low - margin, high + margin


def _draw_densities(axes: Axes, variable: Predictive) -> None:
    """Every data set is binned and smoothed alike, so that what differs between the curves is in the data."""
    edges = np.linspace(*_view(variable.observed, variable.draws), 121)
    x, step = (edges[1:] + edges[:-1]) / 2, edges[1] - edges[0]
    rows = [variable.observed, *variable.draws[spread(len(variable.draws), SIMULATED_CURVES)]]
    middle_half = np.ptp(np.quantile(variable.observed, [0.25, 0.75]))
    width = max(0.5 * middle_half * len(variable.observed) ** -0.2, step, 0.6 * variable.discrete)
    kernel = np.exp(-0.5 * ((x[:, None] - x) / width) ** 2)
    observed, *simulated = np.array([np.histogram(row, edges)[0] for row in rows]) @ kernel
    for heights in simulated:
        axes.plot(x, heights, color=SIMULATED.colour, linewidth=0.6)
    axes.plot(x, observed, color=INK)
    axes.set(xlim=x[[0, -1]], ylim=(0, 1.05 * max(observed.max(), np.quantile(np.max(simulated, axis=1), 0.8)) or 1))
    label_axes(axes, f"distribution of {variable.name}", variable.name, None)


def _draw_counts(axes: Axes, variable: Predictive) -> None:
    first, last = variable.observed.min(), variable.observed.max()
    draws = variable.draws[:300]
    values = np.arange(max(draws.min(), first - 3), min(draws.max(), last + 3) + 1)
    values = np.union1d(values, variable.observed)
    low, high = np.quantile([(draws == value).sum(axis=1) for value in values], [0.025, 0.975], axis=1)
    axes.bar(values, high - low, 0.7, low, color=SIMULATED.colour, edgecolor=SIMULATED.colour)
    OBSERVED.draw(axes, values, [(variable.observed == value).sum() for value in values], markersize=4)
    label_axes(axes, f"distribution of {variable.name}", variable.name, "how many")
    axes.locator_params(integer=True)


def _draw_one_by_one(axes: Axes, variable: Predictive) -> None:
    places = np.arange(1, len(variable.observed) + 1)
    width = min(7.0, 130 / len(places))
    axes.vlines(places, variable.low, variable.high, color=SIMULATED.colour, linewidth=width)
    OBSERVED.draw(axes, places, variable.observed, markersize=np.clip(width, 2.5, 4.5))
    label_axes(axes, f"each {variable.name}, with its 95% range", "observation")
    axes.locator_params("x", integer=True)


def _draw_statistic(axes: Axes, title: str, statistic: Statistic) -> None:
    draws = statistic.draws[np.isfinite(statistic.draws)]
    values, counts = np.unique(draws, return_counts=True)
    if len(values) <= MOST_COUNTS:
        axes.bar(values, counts, 0.85 * np.diff(values).min(initial=np.ptp(values) or 1), color=SIMULATED.colour)
    else:
        edges = np.linspace(*_view(np.array([statistic.observed]), draws), 31)
        step = np.diff(values).min()
        if step > 1e-3 * (edges[1] - edges[0]) and np.allclose((np.diff(values) / step + 0.5) % 1, 0.5):
            width = step * np.ceil((edges[1] - edges[0]) / step)  # Each bin must hold as many possible values.
            edges = values[0] - step / 2 + width * (np.floor((edges[0] - values[0]) / width) + np.arange(32))
        axes.stairs(*np.histogram(draws, edges), fill=True, color=SIMULATED.colour)
    axes.plot(
        [statistic.observed] * 2, [0, 0.97], transform=axes.get_xaxis_transform(), color=INK, marker="o", markevery=[1]
    )
    label_axes(axes, title, f"P(larger) = {statistic.probability:.3f}", None)


def leave_one_out(loo: Loo, labels: Sequence[str], places: NDArray, axis: str) -> Picture:
    flagged = np.flatnonzero(loo.influential)
    flagged = flagged[np.argsort(loo.pointwise[flagged] - loo.in_sample[flagged])][:MOST_RINGS]
    shown = np.union1d(spread(len(labels)), flagged)

    def draw(axes: Axes, title: str, heights: NDArray, guides: Sequence[float] = (), named: bool = False) -> None:
        POINT.scatter(axes, places[shown], heights[shown])
        FLAGGED.draw(axes, places[flagged], heights[flagged], markersize=9 if len(shown) <= 100 else 6)
        for height in guides:
            axes.axhline(height, color=GREY, linestyle=(0, (4, 2)), linewidth=0.8)
        axes.margins(0.06, 0.1)
        if named:
            name_points(axes, [labels[row] for row in flagged.tolist()], places[flagged], heights[flagged])
        label_axes(axes, title, axis)
        axes.locator_params("x", integer=True)

    def draw_ranks(axes: Axes) -> None:
        counts, edges = np.histogram(loo.pit[np.isfinite(loo.pit)], 10, (0, 1))
        axes.stairs(counts, edges, fill=True, color=POSTERIOR_FILL)
        GUIDE.draw(axes, [0, 1], [counts.mean()] * 2, linewidth=0.8)
        label_axes(axes, "LOO-PIT", "level if the model is right", "observations")

    panels: list[Panel] = [partial(draw, title="log predictive density", heights=loo.pointwise, named=True)]
    if np.isfinite(loo.pareto_k).any():
        panels.append(partial(draw, title="Pareto k", heights=loo.pareto_k, guides=[loo.threshold]))
    # Among a few discrete outcomes the ranks are lumpy even where the model is right.
    if np.isfinite(loo.pit).any() and len(labels) <= MOST_ONE_BY_ONE:
        panels.append(partial(draw, title="LOO-PIT", heights=loo.pit, guides=[0.025, 0.975]))
    elif np.isfinite(loo.pit).any() and len(np.unique(loo.observed)) > MOST_COUNTS:
        panels.append(draw_ranks)
    note = f"{len(shown):,} of {len(labels):,} observations are drawn. " * (len(shown) < len(labels))
    note += f"The {MOST_RINGS} most influential are ringed." * bool(loo.influential.sum() > MOST_RINGS)
    return Picture("Each observation, left out", panels, [POINT] + [FLAGGED] * bool(len(flagged)), note=note)


def sensitivity(found: Sensitivity, labels: Sequence[str], threshold: float) -> Picture:
    rows = np.sort(np.argsort(-np.nan_to_num(found.prior), kind="stable")[:MOST_BARS])
    limit = Key("above this, sensitive", INK, "dashed")

    def draw(axes: Axes) -> None:
        places = np.arange(len(rows))
        for key, heights, shift in ((TO_PRIOR, found.prior, -0.19), (TO_LIKELIHOOD, found.likelihood, 0.19)):
            axes.barh(places + shift, np.nan_to_num(heights[rows]), 0.36, color=key.colour, label=key.label)
        limit.draw(axes, [threshold] * 2, [-0.6, len(rows) - 0.4], linewidth=0.9)
        label_axes(axes, "", "sensitivity")
        axes.set_yticks(places, [shortened(labels[row], 20) for row in rows])
        axes.set_ylim(len(rows) - 0.4, -0.6)
        axes.tick_params("y", length=0)

    note = f"The {len(rows)} most sensitive to the prior, of {len(labels):,}." if len(rows) < len(labels) else ""
    size = (4.6, 0.8 + 0.26 * len(rows))
    return Picture("Sensitivity", [draw], [TO_PRIOR, TO_LIKELIHOOD, limit], size, note=note)


def simulated_ranks(labels: Sequence[str], ranks: NDArray, most_rank: int) -> Picture:
    """`ranks` has a row for each run: where its truth fell among the posterior's draws."""
    bins = max(2, min(20, len(ranks) // 10, most_rank + 1))
    expected = len(ranks) * np.bincount(np.arange(most_rank + 1) * bins // (most_rank + 1)) / (most_rank + 1)
    error = 2 * np.sqrt(expected * (1 - 1 / bins))
    edges, usual = np.linspace(0, 100, bins + 1), Key("expected, within two sds", INK, "dashed")

    def draw(axes: Axes, label: str, column: int) -> None:
        counts = np.bincount(ranks[:, column].astype(int) * bins // (most_rank + 1), minlength=bins)
        axes.stairs(counts, edges, fill=True, color=POSTERIOR_FILL)
        for heights in (expected - error, expected + error):
            usual.draw(axes, segments(edges[:-1], edges[1:]), segments(heights, heights), linewidth=0.8)
        label_axes(axes, label, "rank of the truth (%)", "runs")

    panels = [partial(draw, label=label, column=column) for column, label in enumerate(labels)]
    return Picture("Ranks of the truth", panels, [Key("runs", POSTERIOR_FILL, "area"), usual], SMALL)
