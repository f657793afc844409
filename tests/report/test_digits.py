"""Figures stop at the first digit of their error."""

import math

import pytest

from posterity.report.digits import rounded, with_error
from posterity.report.table import Table


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (0.416667, 0.004, "0.417"),
        (0.416667, 0.03, "0.42"),
        (-0.001, 0.03, "0.00"),
        (25917.3, 210, "25900"),
        (1e9 + 0.123456, 0.002, "1000000000.123"),
        (3.14159e-9, 2e-11, "3.14e-09"),
        (6.02214e23, 3e21, "6.02e+23"),
        (0.416667, 0, "0.4167"),
        (123456, 0, "123456"),
        (math.nan, 1, "-"),
    ],
)
def test_rounding(value, error, text):
    assert rounded(value, error) == text


def test_with_error():
    assert with_error(-3.18012, 0.0041) == "-3.180 ± 0.004"


def test_users_text_stays_text():
    table = Table(["name", "n"], [["<script>\x1b[2J", "1"]])
    assert "<script>" not in table._repr_html_()
    assert "\x1b" not in str(table)
