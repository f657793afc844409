"""Sums over discrete unknowns, in logs, from the index tables of `analysis.graph.elimination`.

The *values* are the log weights, and then one *sum* after another. Sum `s` is the log-sum-exp of the cells from
`cells[s]` up to `cells[s + 1]`. Cell `c` adds up the values that `sources` names from `terms[c]` up to `terms[c + 1]`.
The sums of a *batch*, from `batches[b]` up to `batches[b + 1]`, read only earlier batches. Each of these three tables
is followed by a constant that none of its ranges is longer than. All indices count from 0, and are trusted.
"""

import math
from collections.abc import Iterator
from typing import Any

from posterity.ir.kernel.arrays import Array, Stored, empty, zeros
from posterity.ir.kernel.calls import adjoint, differentiated_by, has_adjoint, random
from posterity.ir.kernel.code import INT, Value
from posterity.ir.kernel.faults import require
from posterity.ir.kernel.staging import Cell, loop, loop_between, loop_down, maximum, minimum, select, total, when
from posterity.maths.elementary import exp, log


class _Ranges:
    """Consecutive ranges over some items. If all are of one length, their loops have a constant count."""

    def __init__(self, starts: Array, longest: Value, items: Value):
        self.starts, self.longest, self.count = starts, longest, starts.shape[0] - 1
        self.even = (self.count * longest == items).constant

    def start(self, number: Value) -> Value:
        return number * self.longest if self.even else self.starts[number]

    def length(self, number: Value) -> Value:
        # The limit changes nothing, but it lets the compiler judge the cost of the loop.
        return self.longest if self.even else minimum(self.starts[number + 1] - self.starts[number], self.longest)

    def over(self, number: Value) -> Iterator[Value]:
        start = self.start(number)
        return (start + step for step in loop(self.length(number)))


class _Circuit:
    def __init__(self, weights: Array, sums: tuple[Any, ...]):
        batches, most_sums, cells, most_cells, terms, most_terms, self.sources = sums
        self.terms = _Ranges(terms, most_terms, self.sources.shape[0])
        self.cells = _Ranges(cells, most_cells, self.terms.count)
        self.batches = _Ranges(batches, most_sums, self.cells.count)
        self.weights, self.first_sum = weights.copy(), weights.shape[0]
        self.values = empty((self.first_sum + self.cells.count,))
        self.shares = empty((self.terms.count,))  # Of each cell: its weight, as a multiple of the largest in its sum.
        self.masses = empty((self.cells.count,))  # Of each sum: the total of its shares.

    def add_up(self) -> None:
        """The exponentials and logarithms of a batch have loops to themselves, so that they run in vector lanes."""
        self.values[: self.first_sum] = self.weights
        sums = self.values[self.first_sum :]
        for batch in loop(self.batches.count):
            for number in self.batches.over(batch):
                self._scale(number)
            start = self.batches.start(batch)
            first, last = self.cells.start(start), self.cells.start(start + self.batches.length(batch))
            for step in loop(minimum(last - first, self.batches.longest * self.cells.longest)):
                self.shares[first + step] = exp(self.shares[first + step])
            for number in self.batches.over(batch):
                mass = Cell(0.0)
                for cell in self.cells.over(number):
                    mass.set(mass.value + self.shares[cell])
                self.masses[number] = mass.value
            for number in self.batches.over(batch):
                sums[number] = sums[number] + log(self.masses[number])

    def _scale(self, number: Value) -> None:
        largest = Cell(-math.inf)
        for cell in self.cells.over(number):
            weight = Cell(0.0)
            for term in self.terms.over(cell):
                weight.set(weight.value + self.values[self.sources[term]])
            self.shares[cell] = weight.value
            largest.set(maximum(weight.value, largest.value))
        shift = select(largest.value > -math.inf, largest.value, 0.0)
        for cell in self.cells.over(number):
            self.shares[cell] = self.shares[cell] - shift
        self.values[self.first_sum + number] = shift

    def pass_back(self, adjoints: Stored) -> None:
        """The derivative of a sum by a cell is that cell's probability."""
        for number in loop_down(self.cells.count):
            mass = self.masses[number]
            scale = select(mass > 0, adjoints[self.first_sum + number] / mass, 0.0)
            for cell in self.cells.over(number):
                part = scale * self.shares[cell]
                for term in self.terms.over(cell):
                    adjoints[self.sources[term]] = adjoints[self.sources[term]] + part

    def pick(self, number: Value) -> Value:
        """One of a sum's cells, by its probability, counted from the sum's first."""
        left, chosen = Cell(random("standard_uniform") * self.masses[number]), Cell(0)
        for cell in self.cells.over(number):
            share = self.shares[cell]
            chosen.set(select((left.value >= 0) & (share > 0), cell - self.cells.start(number), chosen.value))
            left.set(left.value - share)
        return chosen.value


def sum_product(weights: Array, roots: Array, copies: Array, *sums: Any) -> Value:
    """The total of the sums `roots`, each taken `copies` times."""
    circuit, result = _Circuit(weights, sums), empty((1,))

    def reverse() -> None:
        with when(has_adjoint(circuit.weights)):
            adjoints = zeros(circuit.values.shape)
            for root in loop(roots.shape[0]):
                adjoints[circuit.first_sum + roots[root]] = adjoint(result)[0] * copies[root]
            circuit.pass_back(adjoints)
            adjoint(circuit.weights).add(slice(None), adjoints[: circuit.first_sum])

    with differentiated_by(reverse):
        circuit.add_up()
        result[0] = total(roots.shape[0], lambda root: copies[root] * circuit.values[circuit.first_sum + roots[root]])
    require(result[0] > -math.inf, "no values of the discrete unknowns make the data possible")
    return result[0]


def sum_product_states(
    weights: Array, order: Array, first: Array, parents: Array, parent: Array, stride: Array, *sums: Any
) -> Stored:
    """A joint draw of every variable's state, from 0.

    In the given order, variable `v` picks a cell of one sum: `first[v]`, plus the state of each `parent` from
    `parents[v]` up to `parents[v + 1]` times its `stride`.
    """
    circuit, states = _Circuit(weights, sums), empty(order.shape, INT)
    circuit.add_up()
    for position in loop(order.shape[0]):
        variable = order[position]
        number = Cell(first[variable])
        for link in loop_between(parents[variable], parents[variable + 1]) if parent.shape[0].constant else ():
            number.set(number.value + states[parent[link]] * stride[link])
        states[variable] = circuit.pick(number.value)
    return states


ENTRIES = {"sum_product": sum_product, "sum_product_states": sum_product_states}
