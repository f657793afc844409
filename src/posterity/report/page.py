"""The report as one HTML file. It holds no script, asks for nothing outside itself, and escapes all text."""

import base64
import io
import json
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from posterity.errors import Error
from posterity.report.picture import Picture
from posterity.report.table import Table

PIXELS_PER_INCH = 96
PLAIN_WORDS = ("the", "this", "these", "there", "they", "it", "its", "no", "an", "each", "some", "only", "new", "none")
PATH_DATA = re.compile(r' d="[^"<]*"')
SPARE_DIGITS = re.compile(r"(?<=\.\d)\d+|\s+(?=[MLCz])|(?<=[MLC]) ")


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Aside:
    """Small print: how to read something, or why it is absent."""

    text: str


@dataclass(frozen=True)
class Code:
    text: str
    first_line: int = 0  # With one, the lines are numbered.


@dataclass(frozen=True)
class Listing:
    """A table of words, whose cells wrap. The columns in `code` are set in a fixed width."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    code: Sequence[int] = ()


@dataclass(frozen=True)
class Drawing:
    figure: Figure
    description: str


@dataclass(frozen=True)
class Verdict:
    """`state` is good, doubtful or bad."""

    state: str
    title: str
    points: Sequence[str]


@dataclass(frozen=True)
class Answer:
    sentences: Sequence[str]
    verdicts: Sequence[Verdict]


@dataclass(frozen=True)
class Download:
    name: str
    text: str
    content: Any


@dataclass(frozen=True)
class Signatures:
    roles: Sequence[str]


Block = str | Heading | Aside | Code | Listing | Table | Picture | Drawing | Answer | Download | Signatures


@dataclass
class Section:
    title: str
    blocks: list[Block] = field(default_factory=list)


def sentence(words: str) -> str:
    """A reason as a sentence. A variable's name at its start keeps its case."""
    first, _, rest = words.partition(" ")
    start = first.capitalize() if first in PLAIN_WORDS else first
    return f"{start} {rest}".strip().rstrip(".") + "." if words else ""


def attempted(make: Callable[[], Iterable[Block]]) -> list[Block]:
    """The blocks, as far as they can be made, and then the reason why no more can."""
    blocks: list[Block] = []
    try:
        for block in make():
            if block and block != Aside(""):
                blocks.append(block)
    except Error as error:
        place = f" (line {error.span.line})" if error.span else ""
        reasons = [error.message + place, error.cause or "", f"To mend it: {error.fix}" if error.fix else ""]
        blocks.append(Aside(" ".join(["This cannot be shown.", *map(sentence, filter(None, reasons))])))
    return blocks


def _address(kind: str, text: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(text.encode(errors='replace')).decode()}"


def _image(figure: Figure) -> dict[str, Any]:
    """As an image, an SVG has its own namespace, and nothing in it can run."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser has its own fonts.
        figure.savefig(text := io.StringIO(), format="svg", metadata={"Date": None, "Creator": None})
    svg = PATH_DATA.sub(lambda data: SPARE_DIGITS.sub("", data[0]), text.getvalue())
    width, height = (round(PIXELS_PER_INCH * inches) for inches in figure.get_size_inches())
    return {"address": _address("image/svg+xml", svg), "width": width, "height": height}


@dataclass(frozen=True)
class Drawn:
    """A picture whose panels have become images."""

    picture: Picture
    images: list[dict[str, Any]]


def drawn(picture: Picture) -> Drawn:
    figures = picture.apart()
    titles = (figure.axes[0].get_title("left") for figure in figures)
    return Drawn(picture, [_image(figure) | {"title": title} for figure, title in zip(figures, titles, strict=True)])


def render(title: str, subtitle: str, sections: Sequence[Section]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "kind": lambda block: type(block).__name__,
        "drawn": drawn,
        "image": _image,
        "json_address": lambda content: _address("application/json", json.dumps(content)),
    }
    return environment.get_template("page.html").render(title=title, subtitle=subtitle, sections=sections)
