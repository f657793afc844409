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

from posterity.report.style import ALARM, GREY, new_figure, shortened, styled, text_width

SMALL, LARGE = (3.3, 2.1), (6.0, 3.7)  # Inches.
ALONE, ALONE_ON_PAGE = 1.6, 1.3  # A small panel with no neighbour is enlarged by this.
KEY_POINTS = 36  # The width of a legend's mark, with the spaces around it.
MOST_POINTS, MOST_NAMED_POINTS = 1500, 3

MARKS: dict[str, dict[str, Any]] = {
    "line": {},
    "thin": {"linewidth": 0.6},
    "bar": {"linewidth": 4, "solid_capstyle": "butt"},
    "dashed": {"linestyle": (0, (4, 2))},
    "dotted": {"linestyle": (0, (0.01, 2.1)), "linewidth": 2.4, "dash_capstyle": "round"},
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

    def _legend_columns(self, inches: float) -> int:
        """As many as fit. Matplotlib fills them one after another."""
        widths = np.array([KEY_POINTS + text_width(key.label, 8.5) for key in self.keys])
        counts = range(len(widths), 1, -1)
        return next((n for n in counts if sum(map(max, np.array_split(widths, n))) < 72 * inches), 1)

    def figure(self) -> Figure:
        count = len(self.panels)
        columns = 2 if count == 4 and self.columns == 3 else min(self.columns, count)
        rows, size = math.ceil(count / columns), self._panel_size(ALONE)
        width = size[0] * columns
        with styled():
            legend_columns = self._legend_columns(width)
            margins = 0.2 * math.ceil(len(self.keys) / legend_columns) + 0.2 * bool(self.note)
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
        axes.yaxis.set_offset_position("right" if title else "left")


def segments(starts: Any, ends: Any) -> NDArray:
    """One coordinate of many separate segments, as a single broken line."""
    starts, ends = np.broadcast_arrays(starts, ends)
    return np.column_stack([starts, ends, np.full(len(starts), np.nan)]).ravel()


def spread(count: int, most: int = MOST_POINTS) -> NDArray:
    """Evenly spaced indices, at most so many."""
    return np.arange(0, count, max(1, math.ceil(count / most)))


def name_points(axes: Axes, names: Sequence[str], x: NDArray, y: NDArray, rises: NDArray | None = None) -> None:
    """The first few: above or below by the sign of `rises`, or else beside the point, on the side that has room."""
    middle = np.mean(axes.get_xlim())
    for at, name in enumerate(names[:MOST_NAMED_POINTS]):
        side = -1 if x[at] > middle else 1
        offset = (8 * side, 0) if rises is None else (0, math.copysign(11, rises[at]))
        align = "center" if rises is not None else "right" if side < 0 else "left"
        look: Any = {"ha": align, "va": "center", "color": ALARM, "fontsize": 8}
        axes.annotate(shortened(name, 20), (x[at], y[at]), offset, textcoords="offset points", **look)
