"""A picture as panels and a legend, which become one Matplotlib figure, or separate images that reflow on a page."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import NDArray

from posterity.report.style import ALARM, GREY, new_figure, shortened, styled

SMALL, LARGE = (3.3, 2.1), (6.0, 3.7)  # Inches.
ALONE, ALONE_ON_PAGE = 1.6, 1.3  # A small panel with no neighbour is enlarged by this.
MOST_POINTS, MOST_NAMED_POINTS = 1500, 3

MARKS: dict[str, dict[str, Any]] = {
    "line": {},
    "thin": {"linewidth": 0.6},
    "bar": {"linewidth": 4, "solid_capstyle": "butt"},
    "dashed": {"linestyle": (0, (4, 2))},
    "dotted": {"linestyle": (0, (1, 1.3)), "linewidth": 1.7},
    "dot": {"linestyle": "", "marker": "o", "markeredgewidth": 0, "markersize": 5},
    "ring": {"linestyle": "", "marker": "o", "markerfacecolor": "none", "markeredgewidth": 1.2, "markersize": 9},
    "cross": {"linestyle": "", "marker": "x", "markeredgewidth": 1.1},
}

Panel = Callable[[Axes], None]


@dataclass(frozen=True)
class Key:
    """One entry of a legend, and the way to draw what it stands for."""

    label: str
    colour: str
    mark: Literal["area", "line", "thin", "bar", "dashed", "dotted", "dot", "ring", "cross"]

    def draw(self, axes: Axes, x: Any, y: Any, **options: Any) -> None:
        axes.plot(x, y, color=self.colour, label=self.label, **MARKS[self.mark] | options)

    def fill(self, axes: Axes, x: Any, low: Any, high: Any, **options: Any) -> None:
        axes.fill_between(x, low, high, color=self.colour, label=self.label, linewidth=0, **options)

    def scatter(self, axes: Axes, x: NDArray, y: NDArray, **options: Any) -> None:
        """Points shrink and fade as they grow many, and then become an image, which keeps a file small."""
        if len(x) > 100:
            options = {"markersize": 2.5, "alpha": 0.5, "rasterized": len(x) > 300} | options
        self.draw(axes, x, y, **options)

    def handle(self) -> Artist:
        if self.mark == "area":
            return Patch(color=self.colour, label=self.label)
        return Line2D([], [], color=self.colour, label=self.label, **MARKS[self.mark])


@dataclass(frozen=True)
class Picture:
    """`None` among the panels leaves a place empty. `size` is that of one panel."""

    title: str
    panels: Sequence[Panel | None]
    keys: Sequence[Key] = ()
    size: tuple[float, float] = SMALL
    columns: int = 3
    note: str = ""

    def _panel_size(self, enlargement: float) -> tuple[float, float]:
        alone = len(self.panels) == 1 and self.size == SMALL
        return (enlargement * SMALL[0], enlargement * SMALL[1]) if alone else self.size

    def figure(self) -> Figure:
        count = len(self.panels)
        columns = 2 if count == 4 and self.columns == 3 else min(self.columns, count)
        rows, size = math.ceil(count / columns), self._panel_size(ALONE)
        width = size[0] * columns
        legend_columns = max(1, int(width / (0.52 + 0.06 * max((len(key.label) for key in self.keys), default=0))))
        if sum(0.52 + 0.06 * len(key.label) for key in self.keys) < width:
            legend_columns = max(1, len(self.keys))
        margins = 0.2 * math.ceil(len(self.keys) / legend_columns) + 0.2 * bool(self.note)
        with styled():
            figure = new_figure(width, size[1] * rows + margins)
            grid = figure.add_gridspec(rows, columns, wspace=0.07, hspace=0.06)
            for place, panel in enumerate(self.panels):
                if panel:
                    panel(figure.add_subplot(grid[place]))
            if self.keys:
                handles = [key.handle() for key in self.keys]
                figure.legend(handles=handles, loc="outside upper left", ncols=legend_columns, columnspacing=1.3)
            if self.note:
                figure.supxlabel(self.note, fontsize=8, color=GREY, x=0.01, ha="left", wrap=True)
        return figure

    def apart(self) -> list[Figure]:
        """A figure for each panel, with no legend."""
        figures = []
        with styled():
            for panel in filter(None, self.panels):
                figures.append(new_figure(*self._panel_size(ALONE_ON_PAGE)))
                panel(figures[-1].add_subplot())
        return figures


def label_axes(axes: Axes, title: str = "", x: str = "", y: str | None = "") -> None:
    """`y=None` removes the vertical axis, for densities, whose heights say nothing."""
    axes.set_title(shortened(title))
    axes.set_xlabel(shortened(x, 48))
    axes.locator_params(nbins=6, steps=[1, 2, 5, 10])
    if y is None:
        axes.yaxis.set_visible(False)
        axes.spines["left"].set_visible(False)
    else:
        axes.set_ylabel(shortened(y, 30))


def segments(starts: Any, ends: Any) -> NDArray:
    """One coordinate of many separate segments, as a single broken line."""
    starts, ends = np.broadcast_arrays(starts, ends)
    return np.column_stack([starts, ends, np.full(len(starts), np.nan)]).ravel()


def spread(count: int, most: int = MOST_POINTS) -> NDArray:
    """Evenly spaced indices, at most so many."""
    return np.arange(0, count, max(1, math.ceil(count / most)))


def name_points(axes: Axes, names: Sequence[str], x: NDArray, y: NDArray) -> None:
    """Beside each of the first few points, on the side that has room."""
    low, high = axes.get_xlim()
    for name, *place in list(zip(names, x, y, strict=True))[:MOST_NAMED_POINTS]:
        side = -1 if place[0] > (low + high) / 2 else 1
        options: Any = {"ha": "right" if side < 0 else "left", "va": "center", "color": ALARM, "fontsize": 8}
        axes.annotate(shortened(name, 20), tuple(place), (8 * side, 0), textcoords="offset points", **options)
