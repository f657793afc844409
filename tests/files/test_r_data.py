"""R dumps, WinBUGS lists and rectangular tables."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from posterity.errors import DataError, Source
from posterity.files.r_data import read, recognises

NA, BY_COLUMN, BY_ROW = np.nan, [[1, 3, 5], [2, 4, 6]], [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize(
    ("text", "right"),
    [
        ("x <- 5", 5),
        ('"x" <-\n-1.5e-3; # a comment', -0.0015),
        ("`x` = c(1L, NA, .5, 5., +2,)", [1, NA, 0.5, 5, 2]),
        ("'x' <- c(1, # first\n -Inf, NaN, NA_real_, TRUE, F)", [1, -np.inf, NA, NA, 1, 0]),
        ("x <- c(a = 1, `b c` = 2)", [1, 2]),
        ("x <- c(3:1, -1:0, rep(7, 2), rep(1:2, c(2, 1)))", [3, 2, 1, -1, 0, 7, 7, 1, 1, 2]),
        ("x <- numeric(0)", []),
        ("x <- as.integer(c(1, 2))", [1, 2]),
        ("x <- structure(c(1, 2, 3, 4, 5, 6), .Dim = c(2, 3))", BY_COLUMN),
        ("x <- structure(.Data = 1:6, .Dim = as.integer(c(2, 3)))", BY_COLUMN),
        ('x <- structure(1:6, dim = 2:3, dimnames = list(NULL, c("a", "b,)", "c")))', BY_COLUMN),
        ('x <- structure(c(2L, 1L), levels = c("a", "b"), class = "factor")', [2, 1]),
        ("x <- matrix(1:6, nrow = 2)", BY_COLUMN),
        ("x <- matrix(1:6, ncol = 3, byrow = TRUE)", BY_ROW),
        ("x <- array(1:6, dim = c(2, 3))", BY_COLUMN),
        ('".RNG.name" <- "base::Super-Duper"\n.RNG.seed <- 1\nx <- 2', 2),
        ("list(x = structure(.Data = c(1, 2, 3, 4, 5, 6), .Dim = c(2, 3)))", BY_ROW),
        ("Data for the rats\n\nlist(x=structure(.Data=1:8, .Dim=c(2,2,2)))", np.arange(1, 9).reshape(2, 2, 2)),
        ("list(x = structure(c(1, 2, 3, 4, 5, 6), dim = c(2L, 3L)))", BY_COLUMN),
        ("list(x = structure(c(1, 2, 3, 4, 5, 6), .Dim = c(2L, 3L)))", BY_COLUMN),
        ('structure(list(x = 1:2), class = "data.frame", row.names = c(NA, -2L))', [1, 2]),
        ("list(x = structure(.Data = 1:6, .\nDim = c(2, 3)))", BY_ROW),
        ("data <- list(x = c(1, 2))", [1, 2]),
        ("x[,1] x[, 2]\tx[,3]\n1 2 3\r\n\n4 5\n6 # wrapped\nEND\n", BY_ROW),
        ("x[]\n1\nNA\n", [1, NA]),
        ("x[,1,1] x[,2,2]\n1 2\nEND", [[[1, NA], [NA, 2]]]),
    ],
)
def test_forms(text, right):
    assert recognises(text)
    found = read(Source("d", text))
    assert list(found) == ["x"]
    np.testing.assert_array_equal(found["x"], np.array(right, float), strict=True)


def test_lists_and_tables_may_share_a_file():
    assert list(read(Source("d", "list(N = 2)\nx[] y[]\n1 2\n3 4\nEND\nlist(k = 1)"))) == ["N", "x", "y", "k"]


@pytest.mark.parametrize("text", ["x,y\n1,2\n", '{"x": 1}', "x y\n1 2\n", "", "Title\nx;y\n1;2\n"])
def test_other_formats_are_left_alone(text):
    assert not recognises(text)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("x <- c(1, 2\ny <- 3", 2, "expected ',' or ')'"),
        ("x <- c(1,\n,2)", 2, "unexpected ','"),
        ("x <- c(1, 2", 1, "end too soon"),
        ('x <- system("ls")', 1, "never run"),
        ('x <- c("a", "b")', 1, "x is not numeric"),
        ("x <- 1\nx <- 2", 2, "given twice"),
        ("x <- structure(1:5, .Dim = c(2, 3))", 1, "needs 6 values, and there are 5"),
        ("list(x = structure(1:6, .Dim = c(2, 3)))", 1, "by row or by column"),
        ("d <- list(x = structure(.Data = 1:6, .Dim = c(2, 3)))", 1, "by row or by column"),
        ("x <- matrix(1:6, 2, by = TRUE)", 1, "matrix() has no by ="),
        ("list(1, 2)", 1, "needs a name"),
        ("x <- 1:1e12", 1, "cannot make"),
        ("x <- numeric(1.5e8)\ny <- rep(1, 1.5e8)", 2, "cannot make"),
        ("x <- " + "c(" * 100, 1, "nested too deeply"),
        ("x[] y[]\n1 2\n3\n4 5\nEND", 4, "does not match the header"),
        ("x[] y[]\n1 2,5\nEND", 2, "'2,5' is neither a number nor NA"),
        ("x[] x[]\n1 2\nEND", 1, "clash"),
        ("x[] y[1,]\n1 2\nEND", 1, "first index is left blank"),
    ],
)
def test_faults(text, line, words):
    with pytest.raises(DataError) as raised:
        read(Source("d", text))
    assert words in str(raised.value)
    assert raised.value.span.line == line


PIECES = [
    "x",
    "<-",
    "=",
    "c(",
    "list(",
    "structure(",
    "matrix(",
    "rep(",
    "array(",
    "numeric(",
    ")",
    ",",
    ".Dim=",
    "2",
    "0",
]
PIECES += ["-1", "NA", ":", "'a'", "x[]", "x[,2]", "\n", "END"]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.sampled_from(["", "x <- ", "list(x = "]), st.lists(st.sampled_from(PIECES), max_size=10))
def test_any_text_is_read_or_refused(opening, pieces):
    try:
        assert all(value.dtype == float for value in read(Source("d", opening + " ".join(pieces) + "))")).values())
    except DataError as error:
        assert error.span
