"""Learns, from draws made in warm-up, the numbers that the `recentre` pass left in a model's data."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.compiler.model import compile_model
from posterity.ir import nodes as ir
from posterity.ir.memo import once_per_program
from posterity.ir.traversal import rewrite, walk

PREFIX = "centring:"
# A table's rows: precision, centre, pull, and whether the precision follows the noise. Pull is 1 once a centre has been
# learnt. Until then it is 0, which keeps the offset at the location, since a centre that is far out would bend the
# posterior more than it was bent before.
START = np.array([1.0, 0.0, 0.0, 0.0])
# A walk is pulled from the start, as it would otherwise explode wherever a coefficient starts above 1.
WALK_START = np.array([1.0, 0.0, 1.0, 0.0])

# Candidates for precision * scale^2 at the typical scale: from non-centred to centred.
INFORMATION = np.array([0, *np.geomspace(0.02, 2e3, 26), 1e4, 1e5, 1e7])
# In a normal model a coordinate and its derivative both have sd 1. These weigh departures from that, in logs. They
# settle what the draws cannot, and were chosen by effective draws per gradient on hierarchical BUGS examples.
PREFERENCE, STIFFNESS = 0.3, 0.5
# A change costs the sampler its tuning, so it must narrow some coordinate, or the typical one, by this much in logs.
WORTH_FOR_ONE, WORTH_FOR_ALL = 0.1, 0.01
MOST_ROWS, MOST_NUMBERS, FEWEST_ROWS = 400, 2_000_000, 30


def centring_of(target: Any) -> NDArray:
    return np.concatenate([np.zeros(0), *(target.data[name].ravel() for name in _table_names(target))])


def with_centring(target: Any, values: NDArray) -> Any:
    """The target with the numbers that `centring_of` gave."""
    tables = {name: target.data[name] for name in _table_names(target)}
    parts = np.split(values, np.cumsum([table.size for table in tables.values()]))
    changed = {name: part.reshape(table.shape) for (name, table), part in zip(tables.items(), parts, strict=False)}
    return target.with_data(changed) if changed else target


def relearn_centring(target: Any, positions: NDArray, gradients: NDArray | None = None) -> tuple[Any, NDArray] | None:
    """A better target, and these same points in its coordinates, unless no change is worth making.

    `gradients`, of the log density at the positions, are computed if they are not given.
    """
    if not _table_names(target) or len(positions) < FEWEST_ROWS // 2:
        return None
    probe = _probe_of(target.program)
    parents = probe.run(target, positions)
    old = np.concatenate([target.data[name].reshape(len(START), -1) for name in probe.tables], axis=1)
    blocks = [target.coordinates[number] for number in probe.statements]
    columns = np.concatenate([np.arange(block.offset, block.offset + block.size) for block in blocks])
    with np.errstate(all="ignore"):
        offsets, multipliers = _transform(old, *parents)
        values = offsets + multipliers * positions[:, columns]
        count = min(len(positions), max(FEWEST_ROWS, min(MOST_ROWS, MOST_NUMBERS // len(columns))))
        rows = np.linspace(0, len(positions) - 1, count).astype(int)
        known = _gradients(target, positions[rows]) if gradients is None else gradients[rows]
        new, gains = _best(old, values[rows], known[:, columns] / multipliers[rows], parents[:, rows])
        if gains.max() < WORTH_FOR_ONE + 10 / count and gains.mean() < WORTH_FOR_ALL + 3 / count:
            return None
        offsets, multipliers = _transform(new, *parents)
        moved = positions.copy()
        moved[:, columns] = (values - offsets) / multipliers
    if not np.isfinite(moved).all():
        return None
    parts = np.split(new, np.cumsum([block.size for block in blocks]), axis=1)
    tables = {name: part.reshape(target.data[name].shape) for name, part in zip(probe.tables, parts, strict=False)}
    return target.with_data(tables), moved


def _gradients(target: Any, positions: NDArray) -> NDArray:
    entry, gradients, density = target.gradient_entry(), np.zeros((len(positions), target.dimension)), np.zeros(1)
    for position, gradient in zip(np.ascontiguousarray(positions), gradients, strict=True):
        entry(position, gradient, density)
    return gradients


def _table_names(target: Any) -> list[str]:
    return [name for name in getattr(target, "data", ()) if name.startswith(PREFIX)]


def _transform(table: NDArray, locations: NDArray, scales: NDArray, weights: NDArray) -> tuple[NDArray, NDArray]:
    precision, centre, pull, follows = table
    kept = 1 / (1 + precision * scales**2 * np.where(follows > 0, weights, 1))
    return locations + (1 - kept) * (centre - pull * locations), scales * np.sqrt(kept)


def _loss(variances: NDArray, squared_slopes: NDArray, log_multipliers: NDArray) -> NDArray:
    """Minus the mean log density of the values if each coordinate were normal by itself, plus the penalties."""
    log_sd = np.log(variances) / 2
    loss = log_sd + log_multipliers + PREFERENCE * np.abs(log_sd) + STIFFNESS * np.abs(np.log(squared_slopes) / 2)
    return np.where(np.isfinite(loss), loss, np.inf)


def _best(old: NDArray, values: NDArray, slopes: NDArray, parents: NDArray) -> tuple[NDArray, NDArray]:
    """The table that fits the draws best, and how much it gains on the old one for each coordinate."""
    offsets, multipliers = _transform(old, *parents)
    variances, squared_slopes = (
        ((values - offsets) / multipliers).var(axis=0),
        ((multipliers * slopes) ** 2).mean(axis=0),
    )
    before = _loss(variances, squared_slopes, np.log(multipliers).mean(axis=0))
    best, gains = old.copy(), np.zeros(len(before))
    locations, scales, weights = parents
    totals = scales.sum(axis=0) + weights.sum(axis=0)
    order = np.argsort(totals)
    for columns in np.split(order, np.flatnonzero(np.diff(totals[order])) + 1):
        first = columns[0]
        table, loss = _best_for_one_scale(
            values[:, columns], slopes[:, columns], locations[:, columns], scales[:, first], weights[:, first]
        )
        better = loss < before[columns]
        best[:, columns[better]], gains[columns[better]] = table[:, better], (before[columns] - loss)[better]
    return best, gains


def _best_for_one_scale(
    values: NDArray, slopes: NDArray, locations: NDArray, scale: NDArray, weight: NDArray
) -> tuple[NDArray, NDArray]:
    """Every candidate on every coordinate, in a few matrix products.

    A coordinate is a * r + b * (e - c), where r is the value less its location, e is the value less its mean and c is
    the centre less that mean. The weights a and b depend only on the candidate and the draw.
    """
    # Where the draws cannot tell, following the noise is what a normal model would do further out.
    follows = bool(np.ptp(weight))
    growth = scale**2 * (weight if follows else 1)
    precisions = INFORMATION / np.exp(np.log(growth).mean())
    information = precisions[:, None] * growth
    multipliers = scale / np.sqrt(1 + information)
    a = multipliers / scale**2
    b = a * information
    means, count = values.mean(axis=0), len(scale)
    r, e, ab, bb = values - locations, values - means, a * b, b * b
    cross = ab @ r + bb @ e
    c = cross / np.maximum(bb.sum(axis=1, keepdims=True), np.finfo(float).tiny)  # By least squares.
    squares = (a * a) @ (r * r) + 2 * ab @ (r * e) + bb @ (e * e) - c * cross
    totals = a @ r + b @ e - c * b.sum(axis=1, keepdims=True)
    variances, squared_slopes = squares / count - (totals / count) ** 2, multipliers**2 @ slopes**2 / count
    losses = _loss(variances, squared_slopes, np.log(multipliers).mean(axis=1, keepdims=True))
    chosen = (losses.argmin(axis=0), np.arange(len(means)))
    return np.stack(
        [precisions[chosen[0]], means + c[chosen], np.ones(len(means)), np.full(len(means), float(follows))]
    ), losses[chosen]


@dataclass(frozen=True)
class _Probe:
    """A program with the same coordinates that reports each recentred one's location, scale and 1 / noise^2."""

    program: ir.Program
    tables: list[str]
    statements: list[int]  # The number of each one's `Unknown`, among all of them.

    def run(self, target: Any, positions: NDArray) -> NDArray:
        model = compile_model(self.program, target.data)
        rows, found, start = model.write(positions, np.random.default_rng(0)), {}, 0
        for output in model.outputs:
            size = int(np.prod(output.shape))
            found[output.name], start = rows[:, start : start + size], start + size
        parts = [found[f"parents of {name}"].reshape(len(rows), 3, -1) for name in self.tables]
        return np.concatenate(parts, axis=2).swapaxes(0, 1)


def _table_row(node: ir.Node) -> ir.Index | None:
    rows = (part for part in walk(node) if isinstance(part, ir.Index) and isinstance(part.base, ir.Name))
    return next((row for row in rows if row.base.name.startswith(PREFIX)), None)  # type: ignore[union-attr]


@once_per_program
def _probe_of(program: ir.Program) -> _Probe:
    shapes = {variable.name: variable.shape for variable in program.data}
    declarations: dict[str, ir.Declare] = {}

    def rule(node: Any) -> Any:
        if isinstance(node, ir.Variable):
            return replace(node, reported=False)
        if not isinstance(node, ir.Unknown) or not (row := _table_row(node)):
            return node
        table: Any = row.base
        output = ir.Variable(f"parents of {table.name}", table.type, (ir.Literal(3), *shapes[table.name][1:]))
        declarations[table.name] = ir.Declare(output)
        # The offset is the location plus a shift, and the multiplier is the scale times a factor.
        constraint: Any = node.constraint
        offset, multiplier = constraint.arguments[:2]
        choices = (x for x in walk(multiplier) if isinstance(x, ir.Call) and x.function == "select" and _table_row(x))
        weight = next((choice.arguments[1] for choice in choices), ir.Literal(1.0))
        parents = (offset.arguments[0], multiplier.arguments[0], weight)
        zeros = ir.Call("multiply", (row, ir.Literal(0.0)), row.type)
        places = (
            replace(row, base=ir.Name(output.name, table.type), indices=(ir.Literal(k), *row.indices[1:]))
            for k in (1, 2, 3)
        )
        return node, *(
            ir.Assign(place, ir.Call("add", (parent, zeros), row.type))
            for place, parent in zip(places, parents, strict=True)
        )

    definitions = rewrite(program.definitions, rule)
    unknowns = (node for node in walk(program.definitions) if isinstance(node, ir.Unknown))
    statements = [number for number, node in enumerate(unknowns) if _table_row(node)]
    probe = replace(program, definitions=(*declarations.values(), *definitions), model=(), generated=())
    return _Probe(probe, list(declarations), statements)
