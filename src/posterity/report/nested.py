"""The nested sampler's pictures: its levels, the likelihood against the prior mass, and where the posterior lies."""

from typing import TYPE_CHECKING

import numpy as np

from posterity.report.style import LIKELIHOOD, POSTERIOR

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import FigureBase

    from posterity.evidence.nested import NestedRun

MOST_POINTS = 1500
LOG_X = "log X, the prior mass with a higher likelihood"


def draw_nested(figure: "FigureBase", run: "NestedRun") -> None:
    """Three panels over one axis of log X."""
    levels, likelihoods, weights = figure.subplots(3, 1, sharex=True)
    draw_levels(levels, run)
    draw_likelihoods(likelihoods, run)
    draw_weights(weights, run)
    for axes in (levels, likelihoods):
        axes.set_xlabel("")


def draw_levels(axes: "Axes", run: "NestedRun") -> None:
    axes.vlines(run.log_masses, 0, run.visits / run.visits.sum(), color=LIKELIHOOD, linewidth=1.5)
    axes.set(title=f"{len(run.log_masses)} levels", xlabel=LOG_X, ylabel="share of the steps", ylim=(0, None))


def draw_likelihoods(axes: "Axes", run: "NestedRun") -> None:
    """Far below the posterior the likelihood is often so low that it would flatten all the rest."""
    shown = slice(None, None, 1 + len(run.log_x) // MOST_POINTS)
    axes.plot(run.log_x[shown], run.log_likelihoods[shown], ".", color=POSTERIOR, markersize=2, label="saved points")
    axes.plot(run.log_masses, run.thresholds, "o", color=LIKELIHOOD, markersize=3, label="levels")
    top, typical = run.log_likelihoods.max(), run.log_likelihoods[run.resampled(100)[0]]
    reach = max(top - typical, run.information, 1.0)
    lowest = run.log_likelihoods[np.isfinite(run.log_likelihoods)].min()
    axes.set_ylim(max(typical - 3 * reach, lowest - 0.1 * reach), top + 0.15 * reach)
    axes.set(title="Likelihood", xlabel=LOG_X, ylabel="log likelihood")
    axes.legend(loc="lower left")


def draw_weights(axes: "Axes", run: "NestedRun") -> None:
    """A second peak is a second phase. One that is cut off at the left means that the levels stopped too soon."""
    shown = slice(None, None, 1 + len(run.log_x) // MOST_POINTS)
    log_x, logs = run.log_x[shown], (run.log_x + run.log_likelihoods)[shown]
    weights = np.exp(logs - logs.max())
    axes.fill_between(log_x, weights, color=POSTERIOR, alpha=0.3, linewidth=0)
    axes.plot(log_x, weights, color=POSTERIOR, linewidth=1)
    title = f"Posterior weight ({run.information:.1f} nats of information)"
    axes.set(title=title, xlabel=LOG_X, ylabel="relative weight", ylim=(0, 1.05))
