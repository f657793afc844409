"""Matrices in compressed rows: the values `w`, their columns `v`, and where each row starts `u`, counting from 1."""

from posterity.ir.kernel.arrays import Array, Stored, empty, zeros
from posterity.ir.kernel.code import INT, Value
from posterity.ir.kernel.faults import require
from posterity.ir.kernel.staging import Cell, loop, loop_between, maximum, to_int, total, when
from posterity.maths.functions.operands import checked_shape, checked_size, sum_over


def _checked(name: str, rows: Value, columns: Value, w: Array, v: Array, u: Array) -> tuple[Stored, Stored, Stored]:
    w, v, u = w.stored(), v.stored(), u.stored()
    message, count = f"the sizes in {name} do not match", w.shape[0]
    require(v.shape[0] == count, message, "there are ", count, " values and ", v.shape[0], " columns", fatal=True)
    cause = (rows, " rows need ", rows + 1, " starts, and there are ", u.shape[0])
    require(u.shape[0] == rows + 1, message, *cause, fatal=True)
    message = f"the row starts of {name} must rise from 1 to one more than the number of values"
    extent = ("they run from ", u[0], " to ", u[rows], ", for ", count, " values")
    require((u[0] == 1) & (u[rows] == count + 1), message, *extent, fatal=True)
    for i in loop(rows):
        require(u[i] <= u[i + 1], message, u[i + 1], " follows ", u[i], fatal=True)
    for k in loop(count):
        inside = (v[k] >= 1) & (v[k] <= columns)
        require(inside, f"a column in {name} is out of range", "it is ", v[k], " of ", columns, fatal=True)
    return w, v, u


def csr_matrix_times_vector(rows: Value, columns: Value, w: Array, v: Array, u: Array, b: Array) -> Array:
    name = "csr_matrix_times_vector"
    rows, columns, b = checked_size(rows, name), checked_size(columns, name), b.stored()
    cause = ("the matrix has ", columns, " columns and the vector has size ", b.shape[0])
    require(b.shape[0] == columns, f"the sizes in {name} do not match", *cause, fatal=True)
    w, v, u = _checked(name, rows, columns, w, v, u)
    return Array((rows,), lambda i: total(u[i + 1] - u[i], lambda k: w[u[i] - 1 + k] * b[v[u[i] - 1 + k] - 1]))


def csr_to_dense_matrix(rows: Value, columns: Value, w: Array, v: Array, u: Array) -> Stored:
    name = "csr_to_dense_matrix"
    rows, columns = checked_shape((rows, columns), name)
    w, v, u = _checked(name, rows, columns, w, v, u)
    result = zeros((rows, columns))
    for i in loop(rows):
        for k in loop_between(u[i] - 1, u[i + 1] - 1):
            result[i, v[k] - 1] = w[k]
    return result


def csr_extract(matrix: Array) -> tuple[Stored, Stored, Stored]:
    matrix, (rows, columns) = matrix.stored(), matrix.shape
    count = maximum(sum_over(matrix.shape, lambda i, j: to_int(matrix[i, j] != 0), INT), 0)
    w, v, u, filled = empty((count,)), empty((count,), INT), empty((rows + 1,), INT), Cell(0)
    u[0] = 1
    for i in loop(rows):
        for j in loop(columns):
            with when(matrix[i, j] != 0):
                w[filled.value], v[filled.value] = matrix[i, j], j + 1
                filled.set(filled.value + 1)
        u[i + 1] = filled.value + 1
    return w, v, u


ENTRIES = {
    "csr_matrix_times_vector": csr_matrix_times_vector,
    "csr_to_dense_matrix": csr_to_dense_matrix,
    "csr_extract": csr_extract,
    "csr_extract_w": lambda matrix: csr_extract(matrix)[0],
    "csr_extract_v": lambda matrix: csr_extract(matrix)[1],
    "csr_extract_u": lambda matrix: csr_extract(matrix)[2],
}
