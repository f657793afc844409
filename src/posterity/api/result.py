"""What all results share: printing in a terminal or a notebook, JSON, and warnings."""

import math
import warnings as python_warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any, TypeVar

import numpy as np

from posterity.errors import PosterityWarning
from posterity.report.table import Table


class Result(ABC):
    warnings: Sequence[PosterityWarning] = ()

    @abstractmethod
    def blocks(self) -> list[Table | str]:
        """The tables and paragraphs that show this result, without its warnings."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]:
        """What `--json` prints."""

    def all_blocks(self) -> list[Table | str]:
        """The same, with no row of a long table left out."""
        return self.blocks()

    def __repr__(self) -> str:
        return "\n\n".join([*map(str, self.blocks()), *(f"warning: {warning}" for warning in self.warnings)])

    def _repr_html_(self) -> str:
        parts = [
            block._repr_html_() if isinstance(block, Table) else f'<p style="white-space:pre-wrap">{escape(block)}</p>'
            for block in self.blocks()
        ]
        parts += [f"<p><strong>Warning:</strong> {escape(warning.message)}</p>" for warning in self.warnings]
        return "\n".join(parts)


AnyResult = TypeVar("AnyResult", bound=Result)


def announced(result: AnyResult) -> AnyResult:
    """Pass a result's warnings to Python's own, from the line that called the public function."""
    for warning in result.warnings:
        python_warnings.warn(warning, stacklevel=3)
    return result


def warnings_json(warnings: Iterable[PosterityWarning]) -> list[dict[str, str]]:
    return [{"kind": warning.kind, "message": warning.message} for warning in warnings]


def plain(value: Any) -> Any:
    """The same value in JSON's own types, with `None` for a figure that is not finite."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, Mapping):
        return {str(name): plain(item) for name, item in value.items()}
    if isinstance(value, PosterityWarning):
        return warnings_json([value])[0]
    return value
