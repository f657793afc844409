"""A slow, plain evaluator of programs, which shares nothing with the compiler.

Reals are complex numbers, so that a tiny imaginary step gives an exact derivative.
"""

import math
import operator

import numpy as np

from posterity.ir import nodes as ir

STEP = 1e-40


def _comparison(compare):
    return lambda a, b: int(compare(np.real(a), np.real(b)))


def _largest(x):
    return x.ravel()[np.argmax(x.real)]


FUNCTIONS = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negate": operator.neg,
    "int_divide": lambda a, b: math.trunc(a / b),
    "modulo": lambda a, b: int(math.fmod(a, b)),
    "pow": lambda a, b: (a + 0j) ** b,
    "less": _comparison(operator.lt),
    "less_equal": _comparison(operator.le),
    "greater": _comparison(operator.gt),
    "greater_equal": _comparison(operator.ge),
    "equal": _comparison(operator.eq),
    "not_equal": _comparison(operator.ne),
    "logical_not": lambda a: int(not a),
    "to_real": lambda x: x + 0j,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "sin": np.sin,
    "tanh": np.tanh,
    "square": np.square,
    "inv_logit": lambda x: 1 / (1 + np.exp(-x)),
    "sum": np.sum,
    "max": _largest,
    "log_sum_exp": lambda x: np.log(np.sum(np.exp(x - _largest(x).real))) + _largest(x).real,
    "cumulative_sum": np.cumsum,
    "reverse": np.flip,
    "softmax": lambda x: np.exp(x - _largest(x).real) / np.sum(np.exp(x - _largest(x).real)),
    "matmul": np.matmul,
    "dot_product": np.matmul,
    "transpose": np.transpose,
    "length": lambda x, axis: np.shape(x)[axis],
    "fill": lambda value, *sizes: np.full(sizes, value),
    "rep_vector": lambda value, size: np.full(size, value),
    "rep_matrix": lambda value, *sizes: np.full(sizes, value),
    "stack": lambda *items: np.array(items),
}
LOG_DENSITIES = {
    "normal": lambda y, mean, sd: -0.5 * ((y - mean) / sd) ** 2 - np.log(sd + 0j) - 0.5 * math.log(2 * math.pi),
    "bernoulli_logit": lambda y, odds: y * odds - np.log(1 + np.exp(odds)),
}


class Exit(Exception):
    def __init__(self, statement, values=()):
        self.statement, self.values = statement, values


class Evaluator:
    def __init__(self, program, position):
        self.functions = {function.name: function for function in program.functions}
        self.position = list(position)
        self.target = 0j

    def subscript(self, node, scope):
        """NumPy indices that pick what the node does, from the variable at its root."""
        shape = np.shape(self.value(node.base, scope))
        lists, kept = [], []
        for axis, size in enumerate(shape):
            index = node.indices[axis] if axis < len(node.indices) else ir.Slice()
            if isinstance(index, ir.Slice):
                low = 1 if index.low is None else self.value(index.low, scope)
                picked = np.arange(low, (size if index.high is None else self.value(index.high, scope)) + 1)
            else:
                picked = np.asarray(self.value(index, scope))
            assert ((picked >= 1) & (picked <= size)).all()
            lists.append(picked.reshape(-1) - 1)
            kept += picked.shape
        return np.ix_(*lists), kept

    def value(self, node, scope):
        match node:
            case ir.Literal():
                return node.value
            case ir.Name():
                return scope[node.name][()]
            case ir.Index():
                indices, shape = self.subscript(node, scope)
                return self.value(node.base, scope)[indices].reshape(shape)[()]
            case ir.Call():
                return FUNCTIONS[node.function](*(self.value(each, scope) for each in node.arguments))
            case ir.Conditional():
                return self.value(node.if_true if self.value(node.condition, scope) else node.if_false, scope)
            case ir.Density() | ir.Factor():
                operands = [self.value(each, scope) for each in (node.value, *node.law.arguments)]
                return np.sum(LOG_DENSITIES[node.law.family](*operands))
            case ir.CurrentTarget():
                return self.target
            case ir.Scoped():
                inner = dict(scope)
                self.run(node.body, inner)
                return self.value(node.result, inner)
            case ir.Apply():
                function = self.functions[node.function]
                pairs = zip(function.parameters, node.arguments, strict=True)
                try:
                    self.run(function.body, {name.name: np.array(self.value(each, scope)) for name, each in pairs})
                except Exit as exit:
                    return exit.values[0] if exit.values else None
                return None
        raise NotImplementedError(node)

    def assign(self, place, value, scope):
        if isinstance(place, ir.Name):
            scope[place.name][...] = value
            return
        whole, (indices, _) = np.array(self.value(place.base, scope)), self.subscript(place, scope)
        whole[indices] = np.reshape(value, whole[indices].shape)
        self.assign(place.base, whole, scope)

    def turn(self, body, scope):
        """Run a loop's body, and say whether the loop goes on."""
        try:
            self.run(body, scope)
        except Exit as exit:
            if isinstance(exit.statement, ir.Return):
                raise
            return isinstance(exit.statement, ir.Continue)
        return True

    def run(self, body, scope):
        for node in body:
            match node:
                case ir.Declare(variable):
                    shape = [self.value(size, scope) for size in variable.shape]
                    empty = np.zeros(shape, int) if variable.type.element == "int" else np.full(shape, np.nan + 0j)
                    if node.value:
                        empty[...] = self.value(node.value, scope)
                    scope[variable.name] = empty
                case ir.Unpack():
                    scope[node.names[0].name] = np.array(self.value(node.value, scope))
                case ir.Unknown(place, None):
                    variable = scope[place.name]
                    variable.flat = [self.position.pop(0) for _ in range(variable.size)]
                case ir.Assign():
                    self.assign(node.place, np.array(self.value(node.value, scope)), scope)
                case ir.Factor():
                    term = self.value(node, scope)
                    self.target += term
                case ir.Term():
                    term = np.sum(self.value(node.value, scope))
                    self.target += term
                case ir.For():
                    for counter in range(self.value(node.low, scope), self.value(node.high, scope) + 1):
                        if not self.turn(node.body, {**scope, node.counter: np.array(counter)}):
                            break
                case ir.While():
                    while self.value(node.condition, scope) and self.turn(node.body, dict(scope)):
                        pass
                case ir.If():
                    self.run(node.then if self.value(node.condition, scope) else node.otherwise, dict(scope))
                case ir.Block():
                    self.run(node.body, dict(scope))
                case ir.Break() | ir.Continue():
                    raise Exit(node)
                case ir.Return():
                    raise Exit(node, [np.array(self.value(each, scope))[()] for each in node.values])
                case ir.Evaluate():
                    self.value(node.call, scope)
                case _:
                    raise NotImplementedError(node)


def log_density_and_slope(program, data, position, direction):
    """The log density, and its derivative along a direction."""
    evaluator = Evaluator(program, position + 1j * STEP * direction)
    scope = {name: np.asarray(value) for name, value in data.items()}
    for section in (program.setup, program.definitions, program.model):
        evaluator.run(section, scope)
    return evaluator.target.real, evaluator.target.imag / STEP
