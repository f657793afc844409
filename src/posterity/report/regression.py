"""Pictures of a response against its one covariate: lines from the posterior, the two bands, and residuals."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from posterity.report.picture import LARGE, Key, Picture, label_axes, name_points, segments, spread
from posterity.report.style import ALARM, INK, LIKELIHOOD, POSTERIOR, POSTERIOR_FILL, POSTERIOR_PALE, shortened

if TYPE_CHECKING:
    from posterity.checks.prediction import Bands, Interval
    from posterity.checks.predictive import Predictive

DATA = Key("data", INK, "dot")
MEAN_LINE = Key("mean line", POSTERIOR, "line")
MEAN_BAND = Key("95% HDI of the mean line", POSTERIOR_FILL, "area")
NEW_BAND = Key("95% HDI of a new observation", POSTERIOR_PALE, "area")
DRAWN_LINE = Key("a mean line drawn from the posterior", POSTERIOR, "thin")
FLAGGED = Key("flagged", ALARM, "ring")
LEFT_OUT = Key("left out", ALARM, "cross")
SAMPLE = Key("unknown sample, with its 95% HDI", LIKELIHOOD, "line")
LIMIT = Key("limit", ALARM, "thin")
SHARE = Key("share of ones in a bin", LIKELIHOOD, "dot")
BIN = Key("mean of a bin", INK, "dot")
BIN_RANGE = Key("where the model expects it, 95%", POSTERIOR_FILL, "bar")

LEAST_IN_BIN, MOST_BINS = 10, 20
MOST_NAMED_SAMPLES = 8
SMOOTHED_SHARE = 0.1  # Of the covariate's range.
EDGE_NOISE = 0.4  # In sds: about as far as the end of an HDI strays by Monte Carlo error.


@dataclass(frozen=True)
class Reading:
    """An unknown sample: its mean response, and the covariate that the line gives for it."""

    name: str
    response: float
    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class Marks:
    """`flagged` and `left_out` map a point's name to its covariate, its response and its residual."""

    flagged: Mapping[str, tuple[float, float, float]] = field(default_factory=dict)
    left_out: Mapping[str, tuple[float, float, float]] = field(default_factory=dict)
    readings: Sequence[Reading] = ()
    limit: float | None = None

    def keys(self) -> list[Key]:
        return [FLAGGED] * bool(self.flagged) + [LEFT_OUT] * bool(self.left_out)

    def draw(self, axes: Axes, column: int) -> None:
        for key, points in ((FLAGGED, self.flagged), (LEFT_OUT, self.left_out)):
            if points:
                places = np.array(list(points.values()))
                key.draw(axes, places[:, 0], places[:, column], zorder=5)
                name_points(axes, list(points), places[:, 0], places[:, column], places[:, 2] if column == 1 else None)


def _draw_data(axes: Axes, fitted: Bands) -> None:
    shown = spread(len(fitted.x))
    DATA.scatter(axes, fitted.x[shown], fitted.y[shown], zorder=4)
    label_axes(axes, "", fitted.covariate, fitted.response)
    axes.margins(x=0.02, y=0.05)


@np.errstate(all="ignore")
def _edges(band: Interval) -> NDArray:
    """The band's two edges, with the jitter of their Monte Carlo error smoothed away, but never a real bend."""
    edges = np.array([band.low, band.high])
    places = np.linspace(0, 1, edges.shape[1])
    weights = np.exp(-0.5 * ((places[:, None] - places) / SMOOTHED_SHARE) ** 2)
    in_sds = (edges - band.mean) / band.sd
    smooth = in_sds @ weights / weights.sum(axis=0)
    jitter_alone = (abs(smooth - in_sds) < EDGE_NOISE).all() and (edges % 1).any()
    if not jitter_alone:
        return edges
    bends = np.polynomial.Polynomial.fit(places, band.sd, min(4, len(places) - 1))(places)
    return band.mean + smooth * (bends if (abs(bends / band.sd - 1) < EDGE_NOISE / 4).all() else band.sd)


def _thinning(count: int) -> str:
    shown = len(spread(count))
    return f"{shown:,} of the {count:,} observations are drawn." if shown < count else ""


def is_binary(observed: NDArray, expected: NDArray) -> bool:
    """Whether there are zeros and ones, enough to be put in bins. One by one, their residuals show nothing."""
    known = observed[~np.isnan(observed)]
    return len(known) >= 2 * LEAST_IN_BIN and bool(np.isin(known, (0, 1)).all() and (abs(expected - 0.5) <= 0.5).all())


def _binned(x: NDArray, observed: NDArray, chances: NDArray) -> NDArray:
    """For bins of equal counts along `x`: its mean, the share of ones, the mean residual, and the sd of that."""
    # Rows are often sorted by outcome, which must not decide among ties.
    known = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(observed)))
    count = min(MOST_BINS, round(len(known) ** 0.5), len(known) // LEAST_IN_BIN)
    bins = np.array_split(known[np.argsort(x[known], kind="stable")], count)
    columns = np.array([x, observed, observed - chances, chances * (1 - chances)])
    means = np.transpose([columns[:, rows].mean(axis=1) for rows in bins])
    means[3] = np.sqrt(means[3] / [len(rows) for rows in bins])
    return means


def _draw_binned(axes: Axes, x: NDArray, observed: NDArray, chances: NDArray) -> None:
    centres, _, residuals, errors = _binned(x, observed, chances)
    BIN_RANGE.draw(axes, segments(centres, centres), segments(-2 * errors, 2 * errors))
    axes.axhline(0, color=POSTERIOR, linewidth=0.9)
    BIN.draw(axes, centres, residuals)


def bands(fitted: Bands, marks: Marks) -> Picture:
    chances = fitted.y - fitted.residuals
    binary = is_binary(fitted.y, fitted.mean.mean)

    def draw(axes: Axes) -> None:
        if binary:
            SHARE.draw(axes, *_binned(fitted.x, fitted.y, chances)[:2], zorder=4)
        else:
            NEW_BAND.fill(axes, fitted.grid, *_edges(fitted.new))
        MEAN_BAND.fill(axes, fitted.grid, *_edges(fitted.mean))
        MEAN_LINE.draw(axes, fitted.grid, fitted.mean.mean, linewidth=1.1)
        _draw_data(axes, fitted)
        _draw_readings(axes, marks)
        marks.draw(axes, 1)

    keys = [DATA, MEAN_LINE, MEAN_BAND, SHARE if binary else NEW_BAND, *marks.keys()]
    keys += [SAMPLE] * bool(marks.readings) + [LIMIT] * (marks.limit is not None)
    return Picture("The data, the line and its two bands", [draw], keys, LARGE, note=_thinning(len(fitted.x)))


def _draw_readings(axes: Axes, marks: Marks) -> None:
    if marks.limit is not None:
        axes.axvline(marks.limit, color=LIMIT.colour, linewidth=0.7, label=LIMIT.label)
    if not marks.readings:
        return
    response, mean, low, high = np.array([(one.response, one.mean, one.low, one.high) for one in marks.readings]).T
    SAMPLE.draw(axes, segments(low, high), segments(response, response), linewidth=1.8, zorder=4)
    SAMPLE.draw(axes, mean, response, linestyle="", marker="D", zorder=4)
    for one in marks.readings if len(marks.readings) <= MOST_NAMED_SAMPLES else ():
        place: dict[str, Any] = {"xytext": (4, 0), "textcoords": "offset points", "va": "center", "fontsize": 8}
        axes.annotate(shortened(one.name, 20), (one.high, one.response), color="#8a5300", **place)


def lines(fitted: Bands) -> Picture:
    def draw(axes: Axes) -> None:
        for line in fitted.lines:
            DRAWN_LINE.draw(axes, fitted.grid, line, alpha=0.3)
        _draw_data(axes, fitted)

    return Picture("Lines drawn from the posterior", [draw], [DATA, DRAWN_LINE], LARGE, note=_thinning(len(fitted.x)))


def residuals(fitted: Bands, marks: Marks) -> Picture:
    def draw(axes: Axes) -> None:
        centre, shown = fitted.mean.mean, spread(len(fitted.x))
        NEW_BAND.fill(axes, fitted.grid, *_edges(fitted.new) - centre)
        MEAN_BAND.fill(axes, fitted.grid, *_edges(fitted.mean) - centre)
        axes.axhline(0, color=POSTERIOR, linewidth=0.9)
        DATA.scatter(axes, fitted.x[shown], fitted.residuals[shown], zorder=4)
        axes.margins(x=0.02)
        marks.draw(axes, 2)
        label_axes(axes, "", fitted.covariate, "residual")

    def draw_binned(axes: Axes) -> None:
        _draw_binned(axes, fitted.x, fitted.y, fitted.y - fitted.residuals)
        label_axes(axes, "", fitted.covariate, "residual")

    if is_binary(fitted.y, fitted.mean.mean):
        return Picture("Residuals", [draw_binned], [BIN, BIN_RANGE], (LARGE[0], 2.3))
    keys = [DATA, MEAN_BAND, NEW_BAND, *marks.keys()]
    return Picture("Residuals", [draw], keys, (LARGE[0], 2.3), note=_thinning(len(fitted.x)))


def fitted_residuals(variables: Sequence[Predictive]) -> Picture:
    """For a model with several covariates, or none: each observation against what the model expects of it."""

    def draw(axes: Axes, variable: Predictive) -> None:
        if is_binary(variable.observed, variable.mean):
            _draw_binned(axes, variable.mean, variable.observed, variable.mean)
        else:
            shown = spread(len(variable.mean))
            axes.axhline(0, color=POSTERIOR, linewidth=0.9)
            DATA.scatter(axes, variable.mean[shown], variable.residuals[shown])
        label_axes(axes, variable.name, "expected", "observed − expected")

    keys = [BIN, BIN_RANGE] * any(is_binary(variable.observed, variable.mean) for variable in variables)
    return Picture("Residuals", [partial(draw, variable=variable) for variable in variables], keys)
