"""The look of every picture, and the figures that carry it. Nothing here imports pyplot or changes its settings."""

import io
import os
from contextlib import AbstractContextManager
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from posterity.files.atomic import replacing
from posterity.report.formats import picture_format
from posterity.report.table import printable

# These differ in lightness too, so that they survive colour blindness and a black-and-white printer.
INK, GREY, FAINT = "#1f2933", "#66727f", "#d5dae0"
POSTERIOR, POSTERIOR_FILL, POSTERIOR_PALE = "#1b5f9e", "#9fc3e4", "#e0ecf7"
PRIOR, LIKELIHOOD, ALARM = "#7b8591", "#d98200", "#c62828"
CHAINS = ("#1b5f9e", "#e69f00", "#009e73", "#b8549a", "#56b4e9", "#8c6d31", "#66727f", "#6a51a3")

LONGEST_LABEL = 40

SETTINGS: Any = {
    "text.parse_math": False,  # A dollar sign in a user's label is a dollar sign.
    "text.color": INK,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "font.size": 8.5,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.titley": 1.0,
    "axes.labelcolor": INK,
    "axes.edgecolor": GREY,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-4, 6),
    "axes.prop_cycle": f"cycler(color={CHAINS})",
    **{f"{axis}tick.{name}": value for axis in "xy" for name, value in
       {"color": GREY, "labelcolor": INK, "labelsize": 8, "major.size": 3, "major.width": 0.6}.items()},
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "legend.frameon": False,
    "savefig.dpi": 160,
    "svg.fonttype": "none",
    "svg.hashsalt": "posterity",  # The same picture gives the same file.
}  # fmt: skip
_DEFAULTS: Any = {name: value for name, value in matplotlib.rcParamsDefault.items() if name != "backend"}
UNDATED: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


def styled() -> AbstractContextManager:
    """Within this, Matplotlib draws in our style, whatever the user's own settings are."""
    own = matplotlib.rcParams
    defaults = {name: value for name, value in _DEFAULTS.items() if dict.get(own, name) != value}
    defaults.pop("interactive", None)
    return matplotlib.rc_context(defaults | SETTINGS)


class StyledFigure(Figure):
    """Ticks are made as a figure is drawn, so the style is needed then too."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with styled():
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        self.savefig(image := io.BytesIO(), format="png", dpi=200)
        return image.getvalue(), {"width": round(100 * self.get_figwidth())}


def new_figure(width: float, height: float) -> Figure:
    """In inches. Make it and draw on it within `styled`."""
    return StyledFigure(figsize=(width, height), layout="constrained")


def save_picture(figure: Figure, path: str | os.PathLike) -> None:
    form = picture_format(path)
    with replacing(path) as temporary:
        figure.savefig(temporary, format=form, metadata=UNDATED.get(form))


def text_width(text: str, size: float) -> float:
    """In points. Call it within `styled`."""
    return text_to_path.get_text_width_height_descent(text, FontProperties(size=size), ismath=False)[0]


def shortened(label: str, most: int = LONGEST_LABEL) -> str:
    """A user's text, as one line that fits a panel. Its end is kept, where an index is."""
    label = printable(label)
    return label if len(label) <= most else f"{label[: most - most // 3 - 1]}…{label[-(most // 3) :]}"
