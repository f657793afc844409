"""What every language gives the rest of the engine."""

from dataclasses import dataclass, field
from typing import Protocol

from posterity.errors import PosterityWarning
from posterity.ir.nodes import Data, Program


@dataclass(frozen=True)
class Translation:
    """A program with the data that it reads: the user's, and any tables that the language worked out."""

    program: Program
    data: Data
    warnings: tuple[PosterityWarning, ...] = ()
    starts: Data = field(default_factory=dict)  # Values of unknowns that suit the data; NaN where any will do.


@dataclass(frozen=True)
class Needs:
    """The names that a model can take from data. `sizes` are those used as a length or as a loop's end."""

    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    sizes: tuple[str, ...] = ()


class Definition(Protocol):
    """A model as its language has read it, before it meets data."""

    language: str

    def needs(self) -> Needs: ...

    def translate(self, data: Data) -> Translation:
        """Where the data do not shape the program, every call returns the same `Program`, so code is reused."""
        ...
