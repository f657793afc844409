"""Sums over discrete unknowns, in logs, from the index tables of `analysis.graph.elimination`.

The *values* are the log weights, and then one *sum* after another. Sum `s` is the log-sum-exp of the cells from
`cells[s]` up to `cells[s + 1]`. Cell `c` adds up the values that `sources` names from `terms[c]` up to `terms[c + 1]`.
The sums from `levels[l]` up to `levels[l + 1]` read only earlier ones. All indices count from 0, and are trusted.
"""

import math
from collections.abc import Iterator

from posterity.ir.kernel.arrays import Array, Stored, empty, zeros
from posterity.ir.kernel.calls import adjoint, differentiated_by, has_adjoint, random
from posterity.ir.kernel.code import INT, Value
from posterity.ir.kernel.faults import require
from posterity.ir.kernel.staging import Cell, loop, loop_between, loop_down, maximum, select, total, when
from posterity.maths.elementary import exp, log


class _Circuit:
    def __init__(self, weights: Array, levels: Array, cells: Array, terms: Array, sources: Array):
        self.weights, self.levels, self.cells, self.terms, self.sources = weights.copy(), levels, cells, terms, sources
        self.first_sum, self.sums = weights.shape[0], cells.shape[0] - 1
        self.values = empty((self.first_sum + self.sums,))
        self.shares = empty((terms.shape[0] - 1,))  # Of each cell: its weight, as a multiple of the largest in its sum.
        self.masses = empty((self.sums,))  # Of each sum: the total of its shares.

    def add_up(self) -> None:
        """The exponentials and logarithms of a level have loops to themselves, so that they run in vector lanes."""
        self.values[: self.first_sum] = self.weights
        for level in loop(self.levels.shape[0] - 1):
            start, stop = self.levels[level], self.levels[level + 1]
            for number in loop_between(start, stop):
                self._scale(number)
            for cell in loop_between(self.cells[start], self.cells[stop]):
                self.shares[cell] = exp(self.shares[cell])
            for number in loop_between(start, stop):
                mass = Cell(0.0)
                for cell in self._cells(number):
                    mass.set(mass.value + self.shares[cell])
                self.masses[number] = mass.value
            sums = self.values[self.first_sum :]
            for number in loop_between(start, stop):
                sums[number] = sums[number] + log(self.masses[number])

    def _cells(self, number: Value) -> Iterator[Value]:
        return loop_between(self.cells[number], self.cells[number + 1])

    def _scale(self, number: Value) -> None:
        largest = Cell(-math.inf)
        for cell in self._cells(number):
            weight = Cell(0.0)
            for term in loop_between(self.terms[cell], self.terms[cell + 1]):
                weight.set(weight.value + self.values[self.sources[term]])
            self.shares[cell] = weight.value
            largest.set(maximum(weight.value, largest.value))
        shift = select(largest.value > -math.inf, largest.value, 0.0)
        for cell in self._cells(number):
            self.shares[cell] = self.shares[cell] - shift
        self.values[self.first_sum + number] = shift

    def pass_back(self, adjoints: Stored) -> None:
        """The derivative of a sum by a cell is that cell's probability."""
        for number in loop_down(self.sums):
            mass = self.masses[number]
            scale = select(mass > 0, adjoints[self.first_sum + number] / mass, 0.0)
            for cell in self._cells(number):
                part = scale * self.shares[cell]
                for term in loop_between(self.terms[cell], self.terms[cell + 1]):
                    adjoints[self.sources[term]] = adjoints[self.sources[term]] + part

    def pick(self, number: Value) -> Value:
        """One of a sum's cells, by its probability, counted from the sum's first."""
        left, chosen = Cell(random("standard_uniform") * self.masses[number]), Cell(0)
        for cell in self._cells(number):
            share = self.shares[cell]
            chosen.set(select((left.value >= 0) & (share > 0), cell - self.cells[number], chosen.value))
            left.set(left.value - share)
        return chosen.value


def sum_product(
    weights: Array, levels: Array, cells: Array, terms: Array, sources: Array, roots: Array, copies: Array
) -> Value:
    """The total of the sums `roots`, each taken `copies` times."""
    circuit, result = _Circuit(weights, levels, cells, terms, sources), empty((1,))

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
    weights: Array, levels: Array, cells: Array, terms: Array, sources: Array,
    order: Array, first: Array, parents: Array, parent: Array, stride: Array,
) -> Stored:  # fmt: skip
    """A joint draw of every variable's state, from 0.

    In the given order, variable `v` picks a cell of one sum: `first[v]`, plus the state of each `parent` from
    `parents[v]` up to `parents[v + 1]` times its `stride`.
    """
    circuit, states = _Circuit(weights, levels, cells, terms, sources), empty(order.shape, INT)
    circuit.add_up()
    for position in loop(order.shape[0]):
        variable = order[position]
        number = Cell(first[variable])
        for link in loop_between(parents[variable], parents[variable + 1]):
            number.set(number.value + states[parent[link]] * stride[link])
        states[variable] = circuit.pick(number.value)
    return states


ENTRIES = {"sum_product": sum_product, "sum_product_states": sum_product_states}
