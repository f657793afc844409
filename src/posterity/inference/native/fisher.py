"""Fits the metric that makes the posterior look most like a standard normal, by Fisher divergence.

After Seyboldt, Carlson and Carpenter's adaptation in nutpie. Directions come from one part of the draws and their
variances from the rest, so a direction that is only noise gets a variance near 1 and is left out.
"""

import math

from numba import from_dtype

from posterity.inference.native.layout import DENSE, METRIC_FIT
from posterity.inference.native.matrices import (
    Matrix,
    cross_product,
    eigenvectors,
    factorise,
    orthonormalise,
    product,
    row_of,
    solve_upper,
    some_rows,
    transposed,
    vector,
    zeros,
)
from posterity.inference.native.vectors import add_multiple, multiply
from posterity.runtime.routines import (
    DOUBLES,
    Pointer,
    Record,
    as_blocks,
    as_integers,
    block_of,
    exported,
    inlined,
    routine,
    shifted,
)

SMALLEST_SCALE, LARGEST_SCALE = 1e-100, 1e100
RIDGE = 1e-9
HELD_OUT_SHARE = 0.3
FEWEST_HELD_OUT = 4
LEAST_GAIN = 1.05

# Nanoseconds, as measured on one machine. Only their ratios to a gradient's cost matter.
PRODUCT_NANOSECONDS_A_BLOCK = 0.4
DIRECTION_NANOSECONDS = 4.0


@routine
def centred(memory: Pointer, fit: Record, draws: Pointer, width: int) -> Matrix:
    """Each draw less its chain's mean, so that chains in different modes agree on the scales."""
    result, means = zeros(memory, fit.draws * fit.chains, fit.dimension), zeros(memory, fit.chains, fit.dimension)
    for i in range(result.rows):
        source, x = shifted(draws, i * width), row_of(result, i)
        first = shifted(draws, i % fit.chains * width)  # Without it, a constant would keep its rounding errors.
        for j in range(fit.dimension):
            x[j] = source[j] - first[j]
        add_multiple(row_of(means, i % fit.chains), 1 / fit.draws, x, result.blocks)
    for i in range(result.rows):
        add_multiple(row_of(result, i), -1.0, row_of(means, i % fit.chains), result.blocks)
    return result


@routine
def mean_squares(memory: Pointer, matrix: Matrix) -> Pointer:
    """Of each column."""
    squares = vector(memory, matrix.columns)
    for i in range(matrix.rows):
        for k in range(matrix.blocks):
            x = as_blocks(row_of(matrix, i))[k]
            as_blocks(squares)[k] += x * x
    multiply(squares, 1 / matrix.rows, matrix.blocks)
    return squares


@routine
def scale_columns(matrix: Matrix, scales: Pointer) -> None:
    for i in range(matrix.rows):
        for k in range(matrix.blocks):
            as_blocks(row_of(matrix, i))[k] *= as_blocks(scales)[k]


@routine
def fit_scales(fit: Record, x_variances: Pointer, g_variances: Pointer, scales: Pointer) -> None:
    """A coordinate that did not move keeps its scale."""
    fit.roughness = -1.0
    for i in range(fit.dimension):
        x_sd, g_sd = math.sqrt(x_variances[i]), math.sqrt(g_variances[i])
        scale = math.sqrt(x_sd / g_sd)
        # A gradient says nothing of the scale if it never changes, as under a flat or an exponential density.
        # Nor does it see an edge beyond which the density is zero.
        if not scale < (x_sd if fit.walled else math.inf):
            scale = x_sd
        if scale > 0:
            scales[i] = min(max(scale, SMALLEST_SCALE), LARGEST_SCALE)
        fit.roughness += x_sd * g_sd / fit.dimension


@routine
def add_leading_axes(memory: Pointer, draws: Matrix, result: Matrix) -> None:
    """Rows that roughly span the first principal axes, by subspace iteration from evenly spaced draws."""
    axes = zeros(memory, result.rows, draws.columns)
    for i in range(axes.rows):
        add_multiple(row_of(axes, i), 1.0, row_of(draws, i * (draws.rows - 1) // max(1, axes.rows - 1)), axes.blocks)
    for _ in range(2):
        axes = cross_product(memory, product(memory, draws, transposed(memory, orthonormalise(axes))), draws)
    add_multiple(result.elements, 1.0, axes.elements, axes.rows * axes.blocks)


@routine
def scatter(memory: Pointer, draws: Matrix) -> Matrix:
    """With a mean of 1 on its diagonal, and a ridge."""
    result, trace = cross_product(memory, draws, draws), 0.0
    for i in range(result.rows):
        trace += row_of(result, i)[i]
    multiply(result.elements, result.rows / trace, result.rows * result.blocks)
    for i in range(result.rows):
        row_of(result, i)[i] += RIDGE
    return result


@routine
def fisher_directions(memory: Pointer, x: Matrix, g: Matrix) -> Matrix:
    """Rows that are the eigenvectors of the M for which M cov(g) M = cov(x)."""
    root, values = scatter(memory, g), vector(memory, x.columns)
    factorise(root)
    between = product(memory, product(memory, root, scatter(memory, x)), transposed(memory, root))
    vectors = eigenvectors(memory, between, values)
    for i in range(vectors.rows):
        multiply(row_of(vectors, i), math.sqrt(math.sqrt(abs(values[i]))), vectors.blocks)
    half = transposed(memory, vectors)
    solve_upper(root, half)
    return eigenvectors(memory, product(memory, half, transposed(memory, half)), values)


@routine
def find_directions(memory: Pointer, x: Matrix, g: Matrix, searched: int) -> Matrix:
    """Among all directions or, if there are too many, within the most promising subspace."""
    if min(searched, x.rows - FEWEST_HELD_OUT) >= x.columns:
        return fisher_directions(memory, x, g)
    half = max(1, min(searched, x.rows // 2) // 2)
    basis = zeros(memory, 2 * half, x.columns)
    add_leading_axes(memory, x, some_rows(basis, 0, half))
    add_leading_axes(memory, g, some_rows(basis, half, 2 * half))
    basis = orthonormalise(basis)
    columns = transposed(memory, basis)
    return product(memory, fisher_directions(memory, product(memory, x, columns), product(memory, g, columns)), basis)


@routine
def ascending_order(memory: Pointer, keys: Pointer, count: int) -> Pointer:
    order = as_integers(vector(memory, count))
    for i in range(count):
        place = i
        while place and keys[order[place - 1]] > keys[i]:
            order[place], place = order[place - 1], place - 1
        order[place] = i
    return order


@inlined
def dense_nanoseconds(metric: Matrix) -> float:
    fits = metric.columns + 3 <= metric.rows  # `rotate` reads four rows at a time.
    return (
        2 * (DIRECTION_NANOSECONDS + PRODUCT_NANOSECONDS_A_BLOCK * metric.columns * metric.blocks) if fits else math.inf
    )


@inlined
def low_rank_nanoseconds(metric: Matrix, rank: int) -> float:
    fits = 2 * rank <= metric.rows
    return 2 * rank * (DIRECTION_NANOSECONDS + 3 * PRODUCT_NANOSECONDS_A_BLOCK * metric.blocks) if fits else math.inf


@routine
def best_rank(
    memory: Pointer, fit: Record, factor: Matrix, count: int, order: Pointer, x_variances: Pointer, g_variances: Pointer
) -> int:
    """How many directions, in this order, save more steps than they cost. If any do, it also sets the roughness."""
    whitened = vector(memory, count)
    for i in range(count):
        whitened[i] = math.sqrt(x_variances[i] * g_variances[i])
    typical, others = whitened[ascending_order(memory, whitened, count)[count // 2]], fit.dimension - count
    # Energy errors add as the fourth power of the frequencies, and the widest directions set a trajectory's length.
    errors, widths = vector(memory, count + 1), vector(memory, count + 1)
    for rank in range(count - 1, -1, -1):
        errors[rank] = errors[rank + 1] + g_variances[order[rank]] ** 2
        widths[rank] = widths[rank + 1] + x_variances[order[rank]] ** 4
    total, squares, fourths = others * typical, others * typical**2, others * typical**4
    best, least_cost = 0, math.inf
    for rank in range(count + 1):
        steps = math.sqrt(math.sqrt((errors[rank] + squares) * math.sqrt(widths[rank] + fourths)))
        cost = steps * (fit.step_cost + min(low_rank_nanoseconds(factor, rank), dense_nanoseconds(factor)))
        if cost < least_cost or fit.keep_all:
            best, least_cost = rank, cost if rank else cost / LEAST_GAIN
        if rank < count:
            value = whitened[order[rank]]
            total, squares, fourths = total + value, squares + value**2, fourths + value**4
    if best:
        fit.roughness = total / fit.dimension - 1
    return best


@routine
def fit_factor(memory: Pointer, fit: Record, x: Matrix, g: Matrix, factor: Matrix, stretches: Pointer) -> None:
    """From scaled draws. It adds to `stretches` what the factor adds to each coordinate's variance."""
    trained = int((1 - HELD_OUT_SHARE) * x.rows)
    if x.rows - trained < FEWEST_HELD_OUT:
        return
    directions = find_directions(memory, some_rows(x, 0, trained), some_rows(g, 0, trained), fit.searched)
    columns, count = transposed(memory, directions), directions.rows
    if not count:
        return
    x_variances = mean_squares(memory, product(memory, some_rows(x, trained, x.rows), columns))
    g_variances = mean_squares(memory, product(memory, some_rows(g, trained, g.rows), columns))
    keys = vector(memory, count)
    for i in range(count):
        keys[i] = -abs(math.log(x_variances[i] / g_variances[i]))
        if not keys[i] > -math.inf:
            return
    order = ascending_order(memory, keys, count)
    rank = best_rank(memory, fit, factor, count, order, x_variances, g_variances)
    dense = dense_nanoseconds(factor) < low_rank_nanoseconds(factor, rank)
    fit.rank = DENSE if dense else rank
    for i in range((fit.dimension + 3) * factor.blocks if dense else 2 * rank * factor.blocks):
        as_blocks(factor.elements)[i] = block_of(0.0)
    for i in range(fit.dimension * dense):
        row_of(factor, i)[i] = 1.0
    for k in range(rank):
        direction, variance = row_of(directions, order[k]), math.sqrt(x_variances[order[k]] / g_variances[order[k]])
        stretch = math.sqrt(variance) - 1
        for i in range(fit.dimension):
            stretches[i] += (variance - 1) * direction[i] ** 2
            if dense:
                add_multiple(row_of(factor, i), stretch * direction[i], direction, factor.blocks)
            else:
                row_of(factor, 2 * k)[i], row_of(factor, 2 * k + 1)[i] = direction[i], stretch * direction[i]


@exported(from_dtype(METRIC_FIT), DOUBLES, DOUBLES, DOUBLES, DOUBLES, DOUBLES)
def fit_metric(
    fit: Record, positions: Pointer, gradients: Pointer, memory: Pointer, metric: Pointer, excess: Pointer
) -> int:
    """From arrays of shape (draw, chain, coordinate). `excess` gets each variance over the metric's."""
    memory[0], fit.rank = 0.0, 0
    x, g = centred(memory, fit, positions, fit.size), centred(memory, fit, gradients, fit.dimension)
    x_variances, inverses, stretches = mean_squares(memory, x), vector(memory, x.columns), vector(memory, x.columns)
    fit_scales(fit, x_variances, mean_squares(memory, g), metric)
    if min(fit.searched, fit.dimension) > 1 and (fit.keep_all or not fit.walled):
        for i in range(fit.dimension):
            inverses[i] = 1 / metric[i]
        scale_columns(x, inverses)
        scale_columns(g, metric)
        factor = some_rows(Matrix(metric, 1 + fit.room, x.columns, x.blocks), 1, 1 + fit.room)
        fit_factor(memory, fit, x, g, factor, stretches)
    for i in range(fit.dimension):
        excess[i] = x_variances[i] / (metric[i] ** 2 * (1 + stretches[i]))
    return 0
