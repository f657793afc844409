"""The linear algebra of a metric's fit. A small fit takes less time in all than one call to NumPy's would.

A routine that returns a matrix takes it from `memory`: aligned doubles, of which the first counts those in use.
"""

import math
from typing import NamedTuple

from posterity.inference.native.layout import BLOCK_DOUBLES
from posterity.inference.native.vectors import add_multiple, dot, multiply
from posterity.runtime.routines import Pointer, as_blocks, block_of, inlined, routine, shifted

EPSILON = 2.0**-52
MOST_SWEEPS = 30  # For each eigenvalue. Two are typical.


class Matrix(NamedTuple):
    """Each row is padded with zeros to `blocks` cache lines."""

    elements: Pointer
    rows: int
    columns: int
    blocks: int


@inlined
def row_of(matrix: Matrix, i: int) -> Pointer:
    return shifted(matrix.elements, i * matrix.blocks * BLOCK_DOUBLES)


@inlined
def some_rows(matrix: Matrix, first: int, stop: int) -> Matrix:
    return Matrix(row_of(matrix, first), stop - first, matrix.columns, matrix.blocks)


@routine
def zeros(memory: Pointer, rows: int, columns: int) -> Matrix:
    blocks = (columns + BLOCK_DOUBLES - 1) // BLOCK_DOUBLES
    elements = shifted(memory, BLOCK_DOUBLES + int(memory[0]))
    memory[0] += rows * blocks * BLOCK_DOUBLES
    for i in range(rows * blocks):
        as_blocks(elements)[i] = block_of(0.0)
    return Matrix(elements, rows, columns, blocks)


@inlined
def vector(memory: Pointer, size: int) -> Pointer:
    return zeros(memory, 1, size).elements


@routine
def transposed(memory: Pointer, matrix: Matrix) -> Matrix:
    result = zeros(memory, matrix.columns, matrix.rows)
    for i in range(matrix.rows):
        for j in range(matrix.columns):
            row_of(result, j)[i] = row_of(matrix, i)[j]
    return result


@routine
def _combine(weights: Pointer, down: int, across: int, matrix: Matrix, result: Matrix) -> Matrix:
    """Row i of the result weighs row j of the matrix by `weights[i * down + j * across]`.

    It works on four rows by two blocks, which stay in registers. At an edge the last row or block is done again.
    """
    for left in range(0, matrix.blocks, 2):
        right = min(left + 1, matrix.blocks - 1)
        for a in range(0, result.rows, 4):
            b, c, d = min(a + 1, result.rows - 1), min(a + 2, result.rows - 1), min(a + 3, result.rows - 1)
            a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = block_of(0.0)
            for j in range(matrix.rows):
                x0, x1 = as_blocks(row_of(matrix, j))[left], as_blocks(row_of(matrix, j))[right]
                w = shifted(weights, j * across)
                a0, a1 = a0 + w[a * down] * x0, a1 + w[a * down] * x1
                b0, b1 = b0 + w[b * down] * x0, b1 + w[b * down] * x1
                c0, c1 = c0 + w[c * down] * x0, c1 + w[c * down] * x1
                d0, d1 = d0 + w[d * down] * x0, d1 + w[d * down] * x1
            out, blocks = as_blocks(result.elements), matrix.blocks
            out[a * blocks + left], out[a * blocks + right] = a0, a1
            out[b * blocks + left], out[b * blocks + right] = b0, b1
            out[c * blocks + left], out[c * blocks + right] = c0, c1
            out[d * blocks + left], out[d * blocks + right] = d0, d1
    return result


@routine
def product(memory: Pointer, a: Matrix, b: Matrix) -> Matrix:
    return _combine(a.elements, a.blocks * BLOCK_DOUBLES, 1, b, zeros(memory, a.rows, b.columns))


@routine
def cross_product(memory: Pointer, a: Matrix, b: Matrix) -> Matrix:
    """The transpose of `a`, times `b`."""
    return _combine(a.elements, 1, a.blocks * BLOCK_DOUBLES, b, zeros(memory, a.columns, b.columns))


@routine
def orthonormalise(matrix: Matrix) -> Matrix:
    """The rows, in place, by Gram and Schmidt's method twice over. Any that depend on earlier ones are left out."""
    rank, blocks = 0, matrix.blocks
    for i in range(matrix.rows):
        x = row_of(matrix, i)
        least = EPSILON**1.5 * dot(x, x, blocks)
        for _ in range(2):
            for j in range(rank):
                add_multiple(x, -dot(x, row_of(matrix, j), blocks), row_of(matrix, j), blocks)
        squares, kept = dot(x, x, blocks), as_blocks(row_of(matrix, rank))
        if squares > least:
            for k in range(blocks):
                kept[k] = as_blocks(x)[k] * (1 / math.sqrt(squares))
            rank += 1
    return some_rows(matrix, 0, rank)


@routine
def factorise(matrix: Matrix) -> None:
    """Replace a matrix by its upper Cholesky factor, which has NaNs unless the matrix is positive definite."""
    for i in range(matrix.rows):
        x = row_of(matrix, i)
        for j in range(i):
            add_multiple(x, -row_of(matrix, j)[i], row_of(matrix, j), matrix.blocks)
        multiply(x, 1 / math.sqrt(x[i]), matrix.blocks)
        for j in range(i):
            x[j] = 0.0


@routine
def solve_upper(upper: Matrix, right: Matrix) -> None:
    """Replace `right` by the inverse of `upper` times it."""
    for i in range(upper.rows - 1, -1, -1):
        for j in range(i + 1, upper.rows):
            add_multiple(row_of(right, i), -row_of(upper, i)[j], row_of(right, j), right.blocks)
        multiply(row_of(right, i), 1 / row_of(upper, i)[i], right.blocks)


@routine
def _make_tridiagonal(memory: Pointer, matrix: Matrix, vectors: Matrix, beside: Pointer) -> None:
    """By Householder's reflections, which are applied to `vectors` too. `beside` gets the off-diagonal."""
    size, blocks = matrix.rows, matrix.blocks
    normal, image, moved = vector(memory, size), vector(memory, size), vector(memory, size)
    for i in range(size - 1):
        for j in range(size):
            normal[j], image[j], moved[j] = row_of(matrix, i)[j] * (j > i), 0.0, 0.0
        beside[i] = -math.copysign(math.sqrt(dot(normal, normal, blocks)), normal[i + 1])
        if beside[i] == 0:
            continue
        normal[i + 1] -= beside[i]
        multiply(normal, math.sqrt(2 / dot(normal, normal, blocks)), blocks)
        for j in range(i + 1, size):
            add_multiple(image, normal[j], row_of(matrix, j), blocks)
            add_multiple(moved, normal[j], row_of(vectors, j), blocks)
        add_multiple(image, -0.5 * dot(normal, image, blocks), normal, blocks)
        for j in range(i + 1, size):
            add_multiple(row_of(matrix, j), -normal[j], image, blocks)
            add_multiple(row_of(matrix, j), -image[j], normal, blocks)
            add_multiple(row_of(vectors, j), -normal[j], moved, blocks)


@routine
def _sweep(values: Pointer, beside: Pointer, first: int, last: int, vectors: Matrix) -> None:
    """One implicit QR step, with Wilkinson's shift, on a part of a tridiagonal matrix."""
    half, edge = 0.5 * (values[last - 1] - values[last]), beside[last - 1]
    shift = values[last] - edge * edge / (half + math.copysign(math.sqrt(half * half + edge * edge), half))
    lead, bulge = values[first] - shift, beside[first]
    for i in range(first, last):
        radius = math.sqrt(lead * lead + bulge * bulge)
        cos, sin = lead / radius, bulge / radius
        if i > first:
            beside[i - 1] = radius
        turn = sin * (values[i + 1] - values[i]) + 2 * cos * beside[i]
        values[i], values[i + 1] = values[i] + sin * turn, values[i + 1] - sin * turn
        beside[i] = lead = cos * turn - beside[i]
        bulge, beside[i + 1] = sin * beside[i + 1], cos * beside[i + 1]
        x, y = as_blocks(row_of(vectors, i)), as_blocks(row_of(vectors, i + 1))
        for k in range(vectors.blocks):
            x[k], y[k] = cos * x[k] + sin * y[k], cos * y[k] - sin * x[k]


@routine
def eigenvectors(memory: Pointer, matrix: Matrix, values: Pointer) -> Matrix:
    """As rows, in no order, of a symmetric matrix, which is spoilt. Their eigenvalues go to `values`."""
    size = matrix.rows
    vectors, beside = zeros(memory, size, size), vector(memory, size)
    for i in range(size):
        row_of(vectors, i)[i] = 1.0
    _make_tridiagonal(memory, matrix, vectors, beside)
    for i in range(size):
        values[i] = row_of(matrix, i)[i]
    for last in range(size - 1, 0, -1):
        for _ in range(MOST_SWEEPS):
            first = last
            while first and abs(beside[first - 1]) > EPSILON * (abs(values[first - 1]) + abs(values[first])):
                first -= 1
            if first == last:
                break
            _sweep(values, beside, first, last, vectors)
    return vectors
