"""The report's account of the model: its priors, its likelihood, its graph, its data and its text."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.split import split_program
from posterity.analysis.statements import Prior, Reading, priors, readings
from posterity.api.fit import DIRECT_METHODS, SAMPLER_NAMES, Fit
from posterity.api.graph import diagram_of, fitting
from posterity.api.problem import Problem
from posterity.errors import Error
from posterity.report.graph import graph_figure
from posterity.report.page import Aside, Block, Code, Drawing, Heading, Listing, attempted
from posterity.report.table import Table

LANGUAGE_NAMES = {"stan": "Stan", "bugs": "BUGS", "python": "Python"}
MOST_ROWS, MOST_STATEMENTS, MOST_LINES, MOST_COLUMNS = 30, 4, 100, 8
WHOLE_GRAPH, FEW_VALUES, SHORT_TEXT, LONGEST_LINE = 30, 4, 40, 400


def title(fit: Fit) -> str:
    source = fit.origin and fit.origin.model.language != "python" and fit.origin.model.source
    return f"Report on {Path(source.name).name if source else fit.name if fit.origin else 'a set of draws'}"


def subtitle(fit: Fit) -> str:
    if not fit.origin:
        return f"Draws by {SAMPLER_NAMES.get(fit.sampler, fit.sampler)}."
    how = DIRECT_METHODS.get(fit.sampler) or f"Fitted by {SAMPLER_NAMES.get(fit.sampler, fit.sampler)}"
    files = ", ".join(Path(name).name for name in fit.origin.checksums)
    return f"A {LANGUAGE_NAMES[fit.origin.model.language]} model{f', with the data of {files}' * bool(files)}. {how}."


def model_part(fit: Fit, runs: bool) -> Iterable[Block]:
    if not fit.origin:
        yield Aside("The fit holds only draws, so the model and its data cannot be shown.")
        return
    if fit.settings and fit.settings.weights is not None:
        yield f"The weights {fit.settings.weights} on the grid's values took the place of the prior below."
    yield from attempted(lambda: statements(fit.problem))
    if runs:
        yield Heading("Graph")
        yield from attempted(lambda: graph(fit.problem))
    yield Heading("Data")
    yield from _data(fit)
    yield from model_text(fit.problem)


def statements(problem: Problem) -> Iterable[Block]:
    split = split_program(problem.translation.program, problem.observed)
    found = priors(split)
    yield Heading("Priors")
    if found:
        rows = [[prior.name, prior.bounds, *_prior_cells(prior, problem)] for prior in found[:MOST_ROWS]]
        yield Listing(["unknown", "bounds", "as understood", "line"], rows, code=[2])
        if len(found) > MOST_ROWS:
            yield Aside(f"The priors of {len(found) - MOST_ROWS:,} more unknowns are in the model's text.")
    if drawn := [name for name in problem.parameters if name not in {prior.name for prior in found}]:
        yield f"No observation depends on {', '.join(drawn[:MOST_ROWS])}: drawn directly, as the model's text says."
    elif not found:
        yield "The model has no unknowns."
    if problem.model.priors:
        yield "These took the place of the model's own priors: " + "; ".join(problem.model.priors)
    yield Heading("Likelihood")
    likelihood, unclear = readings(split.of("likelihood")), readings(split.of("unclear"))
    if likelihood:
        yield Listing(
            ["as understood", "line"], [[_said(one), _line(one, problem)] for one in likelihood[:MOST_ROWS]], code=[0]
        )
    elif not unclear:
        yield "There is none: nothing is observed, so the results are those of the prior."
    if unclear:
        yield "These could be prior or likelihood. They count in full; --observed NAME tells the two apart."
        yield Listing(
            ["as written", "line"], [[one.written, _line(one, problem)] for one in unclear[:MOST_ROWS]], code=[0]
        )


def _said(reading: Reading) -> str:
    return reading.understood or reading.written


def _line(reading: Reading, problem: Problem) -> str:
    span, model = reading.span, problem.model
    if span is None:
        return ""
    if model.source and span.source.name == model.source.name:
        return str(span.line)
    replaced = any(statement.strip(" ;") in span.source.text for statement in model.priors)
    return "--prior" if replaced else f"{Path(span.source.name).name}:{span.line}"


def _prior_cells(prior: Prior, problem: Problem) -> list[str]:
    if not prior.statements and prior.doubtful:
        return ["flat, but for the unclear statements below", ""]
    if not prior.statements:
        return ["uniform (none is stated)" if prior.confined else "flat and improper (none is stated)", ""]
    shown, more = prior.statements[:MOST_STATEMENTS], len(prior.statements) - MOST_STATEMENTS
    texts = [_said(one).removeprefix(f"{prior.name} ~ ") for one in shown] + [f"and {more:,} more"] * (more > 0)
    return ["\n".join(texts), "\n".join(_line(one, problem) for one in shown)]


def graph(problem: Problem) -> Iterable[Block]:
    whole = diagram_of(problem)
    diagram = fitting(whole, WHOLE_GRAPH)
    yield Drawing(graph_figure(diagram), "The model's graph")
    plates = any(vertex.plates for vertex in diagram.values())
    yield Aside(
        "An arrow leads from a variable to one that depends on it."
        + " What stands on a plate is repeated, as often as its corner says." * plates
        + " Only unknowns and observations are drawn; posterity graph draws all." * (len(diagram) < len(whole))
    )


def number(value: float) -> str:
    return "NA" if np.isnan(value) else f"{value:.10g}"


def _values(array: NDArray, labels: tuple[str, ...] | None) -> str:
    known = array[~np.isnan(array)]
    if labels:
        return f"{len(labels):,} labels: {', '.join(labels[:FEW_VALUES])}{', …' * (len(labels) > FEW_VALUES)}"
    first = ", ".join(map(number, array.ravel()[:SHORT_TEXT].tolist()))
    if array.size <= FEW_VALUES or len(first) <= SHORT_TEXT:
        return first
    if not known.size:
        return "all missing"
    with np.errstate(all="ignore"):
        text = f"from {known.min():.6g} to {known.max():.6g}, mean {known.mean():.4g}"
    return text + f"; {array.size - known.size:,} missing" * (known.size < array.size)


def _data(fit: Fit) -> Iterable[Block]:
    problem = fit.problem
    try:
        observed = fit.observations
    except Error:
        observed = ()
    data = {name: array for name, array in problem.data.items() if array.dtype.kind != "c"}
    names = sorted(data, key=lambda name: name not in observed)
    if not names:
        yield "The model was given no data."
        return
    rows = [
        [
            name + (f" (column {problem.columns[name]})" if name in problem.columns else ""),
            "observed" if name in observed else "given",
            " × ".join(f"{size:,}" for size in data[name].shape) or "1",
            _values(data[name], problem.labels.get(name)),
        ]
        for name in names[:MOST_ROWS]
    ]
    yield Listing(["name", "role", "size", "values"], rows)
    if len(names) > MOST_ROWS:
        yield Aside(f"{len(names) - MOST_ROWS:,} more are not listed.")
    shape = data[names[0]].shape
    columns = [name for name in data if data[name].shape == shape and name not in problem.labels]
    if len(shape) == 1 and SHORT_TEXT // 3 < shape[0] <= 2 * MOST_ROWS and len(columns) == 1:
        yield Aside(f"{columns[0]}: {', '.join(map(number, data[columns[0]].tolist()))}")
    elif len(shape) == 1 and FEW_VALUES < shape[0] <= MOST_ROWS and 1 < len(columns) <= MOST_COLUMNS:
        cells = zip(*(map(number, data[name].tolist()) for name in columns), strict=True)
        yield Table(["row", *columns], [[str(row), *values] for row, values in enumerate(cells, 1)], left=0)


def model_text(problem: Problem) -> Iterable[Block]:
    """Of a Python file, only the model's own function: the rest of the file may be anything."""
    model = problem.model
    if model.source is None:
        return
    lines, first = model.source.text.splitlines(), 1
    if model.language == "python":
        first, lines = _function_lines(model.source.text, model.name)
    if lines:
        yield Heading(f"Text of {Path(model.source.name).name}")
        yield Code(
            "\n".join(line[:LONGEST_LINE] + "…" * (len(line) > LONGEST_LINE) for line in lines[:MOST_LINES]), first
        )
    if len(lines) > MOST_LINES:
        yield Aside(f"{len(lines) - MOST_LINES:,} more lines are not shown.")


def _function_lines(text: str, name: str) -> tuple[int, list[str]]:
    import ast

    try:
        found = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef) and node.name == name]
    except (SyntaxError, ValueError):  # A notebook's cell may hold more than Python.
        return 1, []
    if len(found) != 1:
        return 1, []
    return found[0].lineno, text.split("\n")[found[0].lineno - 1 : found[0].end_lineno]
