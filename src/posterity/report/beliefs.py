"""Pictures of what is believed of each quantity: prior, likelihood and posterior, intervals, and their history."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from posterity.report.picture import SMALL, Key, Picture, label_axes, segments
from posterity.report.shapes import MOST_VALUES, Shape
from posterity.report.style import ALARM, GREY, LIKELIHOOD, POSTERIOR, POSTERIOR_FILL, PRIOR, shortened
from posterity.wording import counted

POSTERIOR_KEY = Key("posterior", POSTERIOR, "line")
HDI_KEY = Key("95% HDI", POSTERIOR_FILL, "area")
PRIOR_KEY = Key("prior", PRIOR, "dashed")
LIKELIHOOD_KEY = Key("likelihood (rescaled)", LIKELIHOOD, "dotted")
MEAN_KEY = Key("mean", POSTERIOR, "dot")
LIMIT_KEY = Key("limit", ALARM, "line")
INTERVAL_KEY = Key("95% HDI", POSTERIOR_FILL, "bar")

POINTS = 301
WIDEST_VIEW = 3  # A prior is shown whole if that takes no more than so many times the posterior's width.
MOST_NAMED_ROWS = 40


@dataclass(frozen=True, eq=False)
class Belief:
    """`log_likelihood` is up to a constant, and NaN where it is not known. `interval` is the HDI in words."""

    label: str
    posterior: Shape
    hdi: tuple[float, float]
    interval: str
    prior: Shape | None = None
    log_likelihood: Callable[[NDArray], NDArray] | None = None
    limit: float | None = None


def densities(beliefs: Sequence[Belief], note: str = "") -> Picture:
    keys = [PRIOR_KEY] * any(belief.prior for belief in beliefs)
    keys += [LIKELIHOOD_KEY] * any(belief.log_likelihood for belief in beliefs)
    panels = [partial(draw_belief, belief=belief) for belief in beliefs]
    keys += [POSTERIOR_KEY, HDI_KEY] + [LIMIT_KEY] * any(belief.limit is not None for belief in beliefs)
    return Picture("Posterior distributions", panels, keys, note=note)


def view_of(*shapes: Shape | None) -> tuple[float, float]:
    """The range of the first shape, and of those others that would not dwarf it."""
    assert shapes[0]
    low, high = shapes[0].span(0.001)
    inner_low, inner_high = shapes[0].span(0.025)
    width = inner_high - inner_low or high - low or abs(low) or 1.0
    low, high = max(low, inner_low - width) - 0.08 * width, min(high, inner_high + width) + 0.08 * width
    room = WIDEST_VIEW * (high - low)
    for other in filter(None, shapes[1:]):
        first, last = other.span(0.005)
        near = max(high, last) - min(low, first) < (room if last - first > high - low else 4 * room)
        low, high = (min(low, first), max(high, last)) if near else (low, high)
    return _rounded_out((low, high), shapes)


def _rounded_out(view: tuple[float, float], shapes: Sequence[Shape | None]) -> tuple[float, float]:
    low, high = view
    for first, last in (shape.span(0) for shape in reversed(shapes) if shape and not shape.from_draws):
        if max(abs(first - low), abs(last - high)) < (high - low) / 4:
            return first, last  # All that is possible, such as 0 to 1 for a chance.
    return low, high


@np.errstate(all="ignore")
def draw_belief(axes: Axes, belief: Belief) -> None:
    if belief.posterior.values is not None:
        _draw_masses(axes, belief)
        return
    posterior, (low, high) = belief.posterior, _with_likelihood(view_of(belief.posterior, belief.prior), belief)
    x = np.union1d(np.linspace(low, high, POINTS), posterior.quantile(np.linspace(0.002, 0.998, 80)).clip(low, high))
    heights = _finite(posterior.density(x))
    top = _top(heights)
    inside = np.linspace(max(belief.hdi[0], low), min(belief.hdi[1], high), POINTS // 2)
    HDI_KEY.fill(axes, inside, 0, _finite(posterior.density(inside)).clip(max=2 * top), alpha=0.75)
    if belief.prior:
        prior = _finite(belief.prior.density(x))
        top = max(top, min(_top(prior), 3 * top))
        PRIOR_KEY.draw(axes, x, _where_positive(prior), zorder=3)
    POSTERIOR_KEY.draw(axes, x, _where_positive(heights))
    if belief.log_likelihood:
        likelihood = _relative(belief.log_likelihood(x))
        area = np.trapezoid(np.nan_to_num(likelihood), x)
        LIKELIHOOD_KEY.draw(axes, x, likelihood * min(1 / area, 1.1 * top) if area else likelihood, zorder=4)
        top = max(top, min(1 / area, 1.1 * top)) if area else top
    if belief.limit is not None:
        LIMIT_KEY.draw(axes, [belief.limit] * 2, [0, 2 * top], linewidth=1)
    axes.set(xlim=(low, high), ylim=(0, 1.06 * top))
    label_axes(axes, belief.label, f"95% HDI {belief.interval}", None)


def _with_likelihood(view: tuple[float, float], belief: Belief) -> tuple[float, float]:
    """Widened to take in a likelihood that peaks away from the posterior."""
    low, high = view
    if belief.log_likelihood:
        x = np.linspace(low - 3 * (high - low), high + 3 * (high - low), 4 * POINTS)
        high_ground = x[_relative(belief.log_likelihood(x)) > 0.02]
        if len(high_ground) and x[0] < high_ground[0] and high_ground[-1] < x[-1]:
            return _rounded_out(
                (min(low, high_ground[0]), max(high, high_ground[-1])), [belief.posterior, belief.prior]
            )
    return view


def _draw_masses(axes: Axes, belief: Belief) -> None:
    x = _values_to_show(belief.posterior, belief.prior)
    masses = belief.posterior.density(x)
    gap = np.diff(x).min() if len(x) > 1 else 1.0
    width = max(gap * (0.35 if len(x) < 8 else 0.8), (x[-1] - x[0]) / 200)
    inside = (x >= belief.hdi[0]) & (x <= belief.hdi[1])
    faces = np.where(inside, POSTERIOR_FILL, "white").tolist()
    axes.bar(x, masses, width, color=faces, edgecolor=POSTERIOR, linewidth=0.8, label=POSTERIOR_KEY.label)
    if belief.prior:
        PRIOR_KEY.draw(axes, x, belief.prior.density(x), marker="o", markersize=3, linewidth=1)
    if belief.log_likelihood:
        likelihood = _relative(belief.log_likelihood(x))
        LIKELIHOOD_KEY.draw(axes, x, likelihood / np.nansum(likelihood), marker="o", markersize=3)
    label_axes(axes, belief.label, "95% HDI {:.6g} to {:.6g}".format(*belief.hdi), "probability")
    _tick_values(axes, x)


def _values_to_show(posterior: Shape, prior: Shape | None) -> NDArray:
    assert posterior.values is not None
    values = posterior.values
    if prior and prior.values is not None:
        values = np.union1d(values, prior.values)
    if len(values) <= MOST_VALUES:
        return values
    low, high = view_of(posterior)
    return values[(values >= low) & (values <= high)]


def _tick_values(axes: Axes, x: NDArray) -> None:
    if len(x) <= 7:
        axes.set_xticks(x, [f"{value:.4g}" for value in x])
    elif not (x % 1).any():
        axes.locator_params("x", integer=True)
    if len(x) == 1:
        axes.set_xlim(x[0] - 1, x[0] + 1)


def _finite(heights: NDArray) -> NDArray:
    return np.nan_to_num(heights, nan=0, posinf=0)


def _where_positive(heights: NDArray) -> NDArray:
    return np.where(heights > 0, heights, np.nan)


def _top(heights: NDArray) -> float:
    """A pole is cut off."""
    return float(min(heights.max(), 2.5 * np.quantile(heights, 0.95))) or float(heights.max()) or 1.0


def _relative(log_heights: NDArray) -> NDArray:
    known = np.isfinite(log_heights)
    return np.where(known, np.exp(log_heights - log_heights[known].max(initial=-np.inf)), np.nan)


@dataclass(frozen=True, eq=False)
class Intervals:
    """The elements of one variable."""

    name: str
    labels: Sequence[str]
    mean: NDArray
    low: NDArray
    high: NDArray


def intervals(variables: Sequence[Intervals], note: str = "") -> Picture:
    rows = max(len(variable.labels) if len(variable.labels) <= MOST_NAMED_ROWS else 0 for variable in variables)
    panels = [partial(_draw_intervals, variable=variable) for variable in variables]
    size = (SMALL[0], max(SMALL[1], 0.7 + 0.15 * rows))
    return Picture("Means and 95% HDIs", panels, [MEAN_KEY, INTERVAL_KEY], size, note=note)


def _draw_intervals(axes: Axes, variable: Intervals) -> None:
    count = len(variable.labels)
    places = np.arange(1, count + 1)
    if count <= MOST_NAMED_ROWS:
        INTERVAL_KEY.draw(axes, segments(variable.low, variable.high), segments(places, places))
        MEAN_KEY.draw(axes, variable.mean, places)
        label_axes(axes, variable.name)
        axes.set_yticks(places, [shortened(label, 20) for label in variable.labels])
        axes.set_ylim(count + 0.7, 0.3)
        axes.tick_params("y", length=0)
        return
    many = {"rasterized": count > 300, "linewidth": max(0.5, 140 / count)}
    INTERVAL_KEY.draw(axes, segments(places, places), segments(variable.low, variable.high), **many)
    MEAN_KEY.scatter(axes, places, variable.mean, markersize=2.5 if count < 500 else 1.2, alpha=1)
    label_axes(axes, variable.name, f"each of its {count:,} elements, in order")


def history(label: str, steps: Mapping[int, Shape], note: str = "") -> Picture:
    """The posterior after some numbers of observations, each with the one before it."""
    shapes = list(steps.values())
    view = view_of(shapes[-1], *shapes[:-1])
    values = None if shapes[-1].values is None else _values_to_show(shapes[-1], shapes[0])
    x = np.linspace(*view, POINTS) if values is None else values
    with np.errstate(all="ignore"):
        heights = [_finite(shape.density(x)) for shape in shapes]
    top = max(map(_top, heights)) if values is None else max(map(np.max, heights))
    before = Key("the panel before", GREY, "dashed" if values is None else "cross")

    def draw(axes: Axes, at: int, step: int) -> None:
        if values is None:
            HDI_KEY.fill(axes, x, 0, heights[at], alpha=0.75)
            POSTERIOR_KEY.draw(axes, x, heights[at])
        else:
            width = np.diff(x).min(initial=np.ptp(x) or 1) * (0.35 if len(x) < 8 else 0.8)
            axes.bar(x, heights[at], width, color=POSTERIOR_FILL, edgecolor=POSTERIOR, linewidth=0.6)
        if at:
            before.draw(axes, x, heights[at - 1], linewidth=0.9, markersize=3)
        title = f"after {counted(step, 'observation')}" if step else "prior"
        label_axes(axes, title, label, None if values is None else "")
        axes.set_ylim(0, 1.08 * top)
        if values is not None:
            _tick_values(axes, x)

    panels = [partial(draw, at=at, step=step) for at, step in enumerate(steps)]
    keys = [Key("posterior", POSTERIOR_FILL, "area"), before]
    return Picture(f"{label} after each observation", panels, keys, (2.2, 1.55), columns=4, note=note)
