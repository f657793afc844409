"""A model's graph, laid out by Graphviz's library and drawn as a Matplotlib figure."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pygraphviz
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import BoxStyle, FancyBboxPatch, PathPatch, Polygon
from matplotlib.path import Path
from numpy.typing import NDArray

from posterity.analysis.diagram import Diagram, Vertex
from posterity.report.style import (
    FAINT,
    GREY,
    INK,
    POSTERIOR,
    POSTERIOR_FILL,
    StyledFigure,
    shortened,
    styled,
    text_width,
)

# Lengths are in points, as Graphviz gives them.
INCH = 72
NAME_SIZE, LAW_SIZE = 10, 7.5
PLATE_MARGIN, PAGE_MARGIN, LEGEND_ROW = 15, 6, 20
LEAST_WIDTH = 250


@dataclass(frozen=True)
class Look:
    meaning: str
    face: str
    edge: str
    round: bool
    dashes: Any = "solid"


LOOKS = {
    "unknown": Look("unknown", "white", POSTERIOR, True),
    "observed": Look("observed", POSTERIOR_FILL, POSTERIOR, True),
    "simulated": Look("simulated", "white", POSTERIOR, True, (0, (3, 2))),
    "derived": Look("computed", "white", GREY, False),
    "data": Look("given", FAINT, FAINT, False),
    "term": Look("term of the density", INK, INK, False),
}


def _texts(name: str, vertex: Vertex) -> tuple[str, str]:
    return shortened(name), shortened("~ " + ", ".join(vertex.laws), 32) if vertex.laws else ""


def _extent(name: str, vertex: Vertex) -> tuple[float, float]:
    title, law = _texts(name, vertex)
    text = max(text_width(title, NAME_SIZE), text_width(law, LAW_SIZE))
    return (max(text + 22, 36), 34 if law else 26) if LOOKS[vertex.kind].round else (text + 14, 32 if law else 20)


def _points(text: str) -> NDArray:
    return np.array(text.replace("e,", "").replace("\\\n", "").replace(" ", ",").split(","), float).reshape(-1, 2)


def _laid_out(diagram: Diagram) -> tuple[Any, dict[tuple[str, ...], Any]]:
    """Graphviz sees only numbers and sizes: none of the user's text, and so no fonts."""
    graph = pygraphviz.AGraph(directed=True, ranksep=0.42, nodesep=0.22)
    graph.node_attr.update(label="", shape="box", fixedsize="true")
    graph.edge_attr.update(arrowsize=0.7)
    numbers = {name: number for number, name in enumerate(diagram)}
    plates: dict[tuple[str, ...], Any] = {(): graph}
    for name, vertex in diagram.items():
        for path in (vertex.plates[: depth + 1] for depth in range(len(vertex.plates))):
            if path not in plates:
                plates[path] = plates[path[:-1]].add_subgraph(name=f"cluster{len(plates)}", margin=PLATE_MARGIN)
        width, height = _extent(name, vertex)
        room = text_width(shortened(vertex.plates[-1], 24), LAW_SIZE) - PLATE_MARGIN if vertex.plates else 0
        style = "rounded" if LOOKS[vertex.kind].round else ""
        plates[vertex.plates].add_node(numbers[name], width=max(width, room) / INCH, height=height / INCH, style=style)
    graph.add_edges_from((numbers[parent], numbers[name]) for name in diagram for parent in diagram[name].parents)
    graph.layout("dot")
    del plates[()]
    return graph, plates


def graph_figure(diagram: Diagram) -> Figure:
    with styled():
        graph, plates = _laid_out(diagram)
        width, height = _points(graph.graph_attr["bb"])[1]
        legend, rows = _legend_places(diagram, max(width, LEAST_WIDTH))
        spare = max(LEAST_WIDTH - width, 0) / 2 + PAGE_MARGIN
        bottom = -PAGE_MARGIN - LEGEND_ROW * (rows + 0.3)
        figure = StyledFigure(figsize=((width + 2 * spare) / INCH, (height + PAGE_MARGIN - bottom) / INCH))
        axes = figure.add_axes((0, 0, 1, 1), xlim=(-spare, width + spare), ylim=(bottom, height + PAGE_MARGIN))
        axes.set_axis_off()
        for path, plate in plates.items():
            (left, low), (right, high) = _points(plate.graph_attr["bb"])
            look = Look("", "#f6f8fa", "#aab3bd", False)
            _box(axes, ((left + right) / 2, (low + high) / 2), right - left, high - low, look, layer=0)
            axes.text(right - 4, low + 3.5, shortened(path[-1], 24), size=LAW_SIZE, color=GREY, ha="right")
        for edge in graph.edges():
            if edge.attr["pos"]:
                _arrow(axes, _points(edge.attr["pos"]))
        for number, (name, vertex) in enumerate(diagram.items()):
            _vertex(axes, name, vertex, graph.get_node(number).attr)
        for look, x, row in legend:
            x, y = x + PAGE_MARGIN - spare, -LEGEND_ROW * (row + 0.9)
            _box(axes, (x + 8, y), 16, 10, look)
            axes.text(x + 20, y, look.meaning, size=LAW_SIZE, color=GREY, va="center")
    return figure


def _legend_places(diagram: Diagram, width: float) -> tuple[list[tuple[Look, float, int]], int]:
    kinds, places, x, row = {vertex.kind for vertex in diagram.values()}, [], 0.0, 0
    for look in (look for kind, look in LOOKS.items() if kind in kinds):
        length = 20 + text_width(look.meaning, LAW_SIZE)
        x, row = (0, row + 1) if x + length > width else (x, row)
        places.append((look, x, row))
        x += length + 10
    return places, row + 1


def _box(axes: Axes, centre: Any, width: float, height: float, look: Look, layer: int = 2) -> None:
    corners = BoxStyle("round", pad=0, rounding_size=min(height / 2, 13) if look.round else 2)
    style = {"facecolor": look.face, "edgecolor": look.edge, "linestyle": look.dashes, "zorder": layer}
    corner = (centre[0] - width / 2, centre[1] - height / 2)
    axes.add_artist(FancyBboxPatch(corner, width, height, corners, linewidth=1.1 if look.round else 0.7, **style))


def _vertex(axes: Axes, name: str, vertex: Vertex, placed: Any) -> None:
    (x, y), (title, law) = _points(placed["pos"])[0], _texts(name, vertex)
    _box(axes, (x, y), float(placed["width"]) * INCH, float(placed["height"]) * INCH, LOOKS[vertex.kind])
    colour = "white" if vertex.kind == "term" else INK
    axes.text(x, y + (1.5 if law else -3.3), title, size=NAME_SIZE, color=colour, ha="center")
    if law:
        axes.text(x, y - 9.5, law, size=LAW_SIZE, color=INK, ha="center")


def _arrow(axes: Axes, points: NDArray) -> None:
    tip, curve = points[0], points[1:]
    codes = [Path.MOVETO] + [Path.CURVE4] * (len(curve) - 1)
    axes.add_artist(PathPatch(Path(curve, codes), fill=False, edgecolor=GREY, linewidth=0.9))
    across = 0.33 * (tip - curve[-1])[::-1] * (1, -1)
    axes.add_artist(Polygon([tip, curve[-1] + across, curve[-1] - across], color=GREY, linewidth=0.5))
