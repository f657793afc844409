"""Compares many Stan snippets at once with stanli, in value and gradient.

A snippet is some statements and an expression of the vector `q`. One program adds `w[k] * total(expression)` for each,
so with `w` at a unit vector the log density is one snippet's value, and the gradient in `q` is its gradient.
"""

from typing import NamedTuple

import numpy as np
import pytest

from posterity.compiler.model import compile_model
from posterity.errors import Source
from posterity.languages import stan
from posterity.languages.stan.types import INT, REAL, StanType

POINT = np.random.default_rng(5).uniform(0.2, 0.8, 90)


class Snippet(NamedTuple):
    """`plainly` is the same value in simpler terms, for what stanli lacks or Stan has dropped."""

    expression: str
    type: StanType = REAL
    statements: str = ""
    plainly: str | None = None


def _total(type, value, depth=0):
    """Statements that add a value's elements to `s`, each with its own weight so that shapes and orders matter."""
    weight = " * ".join(f"({level + 1} + 1.0 / i{level})" for level in range(depth)) or "1"
    if type.form == "matrix" and not type.dims:
        row, column = f"i{depth}", f"i{depth + 1}"
        inner = _total(REAL.of(type.element), f"{value}[{row}, {column}]", depth + 2)
        return f"for ({row} in 1:rows({value})) for ({column} in 1:cols({value})) {inner}"
    if type.rank:
        member = type.array(-1) if type.dims else REAL.of(type.element)
        return f"for (i{depth} in 1:size({value})) {_total(member, f'{value}[i{depth}]', depth + 1)}"
    if type.fields:
        fields = (f"s *= 0.9; {_total(field, f'{value}.{n}', depth)}" for n, field in enumerate(type.fields, 1))
        return f"{{ {' '.join(fields)} }}"
    number = f"(get_real({value}) + 3 * get_imag({value}))" if type.element == "complex" else value
    return f"s += {weight} * {number};"


def program_text(snippets, functions="", on_data=False):
    """A container goes through a function of its own, since stanli passes no matrix expression as an argument."""
    totals, definitions, lines = {}, [functions], []
    for number, (expression, type, statements, _) in enumerate(snippets, 1):
        if type not in (REAL, INT):
            if type not in totals:
                totals[type] = f"total{len(totals)}"
                definitions.append(f"real {totals[type]}({type} x) {{ real s = 0; {_total(type, 'x')} return s; }}")
            definitions.append(f"{type} snippet{number}(vector q) {{ {statements} return {expression}; }}")
            expression, statements = f"{totals[type]}(snippet{number}(q))", ""
        store = f"value = {expression}" if on_data else f"target += w[{number}] * ({expression})"
        lines.append(f"{{ {statements} {store}; }}")
    if on_data:
        blocks = [f"data {{ vector[{len(POINT)}] q; }}", "transformed data { real value;", *lines, "}"]
        blocks.append("parameters { real w; } model { target += value * w; }")
    else:
        blocks = [f"parameters {{ vector[{len(POINT)}] q; vector[{len(snippets)}] w; }}", "model {", *lines, "}"]
    return "\n".join(["functions {", *definitions, "}", *blocks])


def ours(text, data=None, **options):
    return compile_model(stan.read(Source("m.stan", text)).program, data or {}, **options)


def theirs(text, data=None):
    return pytest.importorskip("stanli").Model(stan_code=text, data=data or {})


def _each(evaluate, count, point=POINT):
    """For each snippet, its value and then its gradient."""
    results = (evaluate(np.concatenate([point, unit])) for unit in np.eye(count))
    return [np.append(value, gradient[: len(point)]) for value, gradient in results]


def _by_stanli(snippets, functions):
    """The value alone for a snippet that stanli cannot differentiate, and None for one that it cannot run."""
    snippets = [Snippet(snippet.plainly, snippet.type) if snippet.plainly else snippet for snippet in snippets]
    try:
        return _each(theirs(program_text(snippets, functions)).log_prob_grad, len(snippets))
    except RuntimeError:
        if len(snippets) > 1:
            return [_by_stanli([snippet], functions)[0] for snippet in snippets]
    try:
        value, _ = theirs(program_text(snippets, functions, on_data=True), {"q": POINT}).log_prob_grad([1.0])
    except RuntimeError:
        return [None]
    return [np.array([value])]


def disagreements(snippets, functions="", own_functions="", tolerance=1e-8, strict=True):
    """What differs from stanli. Unless `strict`, a finite difference will do where stanli has no answer."""
    evaluate = ours(program_text(snippets, functions + own_functions)).log_density_gradient
    direction, step = np.random.default_rng(6).normal(size=len(POINT)), 1e-6
    above, below = (_each(evaluate, len(snippets), POINT + sign * step * direction) for sign in (1, -1))
    found = []
    results = zip(snippets, _each(evaluate, len(snippets)), _by_stanli(snippets, functions), above, below, strict=True)
    for snippet, result, expected, high, low in results:
        scale = 1 + np.abs(result).max()
        slope_agrees = abs((high[0] - low[0]) / (2 * step) - result[1:] @ direction) < max(1e-5, tolerance) * scale
        if expected is None:
            agrees = slope_agrees and not strict
        elif len(expected) == 1:
            agrees = slope_agrees and abs(result[0] - expected[0]) < tolerance * scale
        else:
            close = np.abs(result - expected) < tolerance * scale
            # Some of Stan's derivatives are series that it cuts short.
            agrees = close.all() or (close[0] and slope_agrees and np.abs(result - expected).max() < 1e-4 * scale)
        if not agrees:
            found.append((snippet, result[0], expected if expected is None else expected[0], slope_agrees))
    return found
