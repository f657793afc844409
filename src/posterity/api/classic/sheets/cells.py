"""The two kinds of cell in a live sheet: what the student may change, and what follows from it."""

from typing import Any

from posterity.files.workbook import Cell

SPARE_ROWS = 20  # For the student's own observations.
HINT = "Change any yellow cell, or add observations below the last one, and the rest follows."


def entry(value: float | None) -> Cell:
    return Cell(value, style="input")


def figure(value: Any, formula: str) -> Cell:
    return Cell(float(value), formula, "figure")
