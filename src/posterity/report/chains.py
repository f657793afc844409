"""Pictures of the sampler at work: traces, ranks, pairs with divergences, and a Metropolis walk."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from posterity.report.beliefs import view_of
from posterity.report.picture import Key, Panel, Picture, label_axes, segments, spread
from posterity.report.shapes import Shape
from posterity.report.style import ALARM, CHAINS, GREY, INK, POSTERIOR, POSTERIOR_FILL

DIVERGENT = Key("divergent", ALARM, "cross")
DRAW = Key("draw", POSTERIOR, "dot")
EVEN = Key("an even share", GREY, "dashed")
PATH = Key("the chain", POSTERIOR, "line")
ACCEPTED = Key("accepted proposal", POSTERIOR, "dot")
REJECTED = Key("rejected proposal", ALARM, "cross")
HISTOGRAM = Key("all draws", POSTERIOR_FILL, "area")
EXACT = Key("exact posterior", INK, "line")

RANK_BINS, MOST_DIVERGENT = 20, 300

# Each quantity's draws under its label, with shape (chain, draw).
Traces = Mapping[str, NDArray]


def _chain_keys(traces: Traces) -> list[Key]:
    chains = min(len(next(iter(traces.values()))), len(CHAINS))
    return [Key(f"chain {chain + 1}", CHAINS[chain], "line") for chain in range(chains)]


def traces(draws: Traces, diverging: NDArray | None, most: int = 2000, note: str = "") -> Picture:
    """At most `most` draws of each of the first few chains are joined."""
    keys = _chain_keys(draws)
    divergent = np.flatnonzero(diverging.any(axis=0)) if diverging is not None else np.zeros(0, int)
    divergent = divergent[spread(len(divergent), MOST_DIVERGENT)]

    def draw(axes: Axes, label: str) -> None:
        shown = spread(draws[label].shape[1], most)
        for key, chain in zip(keys, draws[label], strict=False):
            key.draw(axes, shown + 1, _drawable(chain[shown]), linewidth=0.5, alpha=0.8)
        if len(divergent):
            DIVERGENT.draw(axes, divergent + 1, np.full(len(divergent), 0.02), transform=axes.get_xaxis_transform())
        axes.margins(x=0)
        label_axes(axes, label, "draw")

    panels = [partial(draw, label=label) for label in draws]
    return Picture("Traces", panels, keys + [DIVERGENT] * bool(len(divergent)), note=note)


def _drawable(values: NDArray) -> NDArray:
    """Matplotlib's own arithmetic overflows on a chain that has run away."""
    return np.where(np.abs(values) < 1e150, values, np.nan)


def ranks(draws: Traces, note: str = "") -> Picture:
    keys = _chain_keys(draws)

    def draw(axes: Axes, label: str) -> None:
        values = draws[label]
        shuffled = np.random.default_rng(0).permutation(values.size)  # Ties must favour no chain.
        bins = np.empty(values.size, int)
        bins[shuffled[np.argsort(values.ravel()[shuffled], kind="stable")]] = (
            np.arange(values.size) * RANK_BINS // values.size
        )
        counts = np.array([np.bincount(chain, minlength=RANK_BINS) for chain in bins.reshape(values.shape)])
        unit = 0.9 / counts.max()
        for row, key in enumerate(keys):
            edges = np.linspace(0, 100, RANK_BINS + 1)
            axes.stairs(counts[row] * unit - row, edges, baseline=-row, fill=True, color=key.colour, alpha=0.75)
            EVEN.draw(axes, [0, 100], [counts[row].mean() * unit - row] * 2, linewidth=0.8)
        axes.margins(x=0)
        label_axes(axes, label, "rank among the draws of all chains (%)", None)

    return Picture("Ranks", [partial(draw, label=label) for label in draws], [*keys, EVEN], note=note)


def pairs(draws: Traces, diverging: NDArray | None, note: str = "") -> Picture:
    labels = list(draws)
    flat = {label: _drawable(values.ravel()) for label, values in draws.items()}
    shown = spread(len(flat[labels[0]]), 4000)
    divergent = np.flatnonzero(diverging) if diverging is not None else np.zeros(0, int)
    divergent = divergent[spread(len(divergent), MOST_DIVERGENT)]

    def draw(axes: Axes, x: str, y: str) -> None:
        DRAW.draw(axes, flat[x][shown], flat[y][shown], markersize=2, alpha=0.25, rasterized=True)
        DIVERGENT.draw(axes, flat[x][divergent], flat[y][divergent])
        label_axes(axes, "", x, y)

    panels: list[Panel | None] = [
        partial(draw, x=x, y=y) if column <= row else None
        for row, y in enumerate(labels[1:])
        for column, x in enumerate(labels[:-1])
    ]
    size = (4.4, 3.8) if len(labels) == 2 else (2.6, 2.3)
    return Picture("Pairs", panels, [DRAW] + [DIVERGENT] * bool(len(divergent)), size, len(labels) - 1, note)


@dataclass(frozen=True, eq=False)
class Walk:
    """Some steps of one chain. Under each label are the points that it stood at and those that it proposed there."""

    positions: Mapping[str, NDArray]
    proposals: Mapping[str, NDArray]
    accepted: NDArray[np.bool_]


def walk(steps: Walk, draws: Traces, shape: Shape, exact: Shape | None, note: str = "") -> Picture:
    """The proposals, the whole trace, and the histogram of the first quantity, whose draws have this `shape`."""
    label, *others = steps.positions
    accepted = steps.accepted

    def path(name: str) -> NDArray:
        return np.append(steps.positions[name][0], np.where(accepted, steps.proposals[name], steps.positions[name]))

    def draw_proposals(axes: Axes) -> None:
        numbers = np.arange(len(accepted) + 1)
        x, y = (path(label), path(others[0])) if others else (numbers, path(label))
        new_x, new_y = steps.proposals.values() if others else (numbers[1:], steps.proposals[label])
        tried = [segments(old[:-1][~accepted], new[~accepted]) for old, new in ((x, new_x), (y, new_y))]
        axes.plot(*tried, color=ALARM, linewidth=0.4, alpha=0.4)
        PATH.draw(axes, x, y, linewidth=1)
        REJECTED.draw(axes, new_x[~accepted], new_y[~accepted], markersize=3.5, markeredgewidth=0.8)
        ACCEPTED.draw(axes, new_x[accepted], new_y[accepted], markersize=3.5)
        title = f"{accepted.sum()} of {len(accepted)} proposals accepted"
        label_axes(axes, title, *((label, others[0]) if others else ("step", label)))

    def draw_trace(axes: Axes) -> None:
        shown = spread(draws[label].shape[1], 2000)
        PATH.draw(axes, shown + 1, _drawable(draws[label][0, shown]), linewidth=0.5)
        axes.margins(x=0)
        label_axes(axes, "Trace of chain 1", "draw", label)

    def draw_histogram(axes: Axes) -> None:
        low, high = view_of(exact or shape, shape)
        values = (exact or shape).values
        if values is not None and (exact or not (values % 1).any()):
            gap = np.diff(values).min(initial=np.ptp(values) or 1)
            axes.bar(values, shape.density(values), 0.8 * gap, color=HISTOGRAM.colour)
            x = values
        else:
            counts, edges = np.histogram(draws[label], 40, (low, high))
            axes.stairs(counts / draws[label].size / np.diff(edges), edges, fill=True, color=HISTOGRAM.colour)
            x = np.linspace(low, high, 200)
        if exact:
            with np.errstate(all="ignore"):
                EXACT.draw(axes, x, exact.density(x), marker="o" if exact.values is not None else "")
        label_axes(axes, "Where the chains went", label, None)

    keys = [ACCEPTED, REJECTED, HISTOGRAM] + [EXACT] * bool(exact)
    return Picture("The Metropolis walk", [draw_proposals, draw_trace, draw_histogram], keys, (3.3, 2.6), note=note)
