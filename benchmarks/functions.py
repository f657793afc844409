"""CPU time of a gradient through matrix functions and solvers, beside stanli's, and how far the two gradients differ.

python benchmarks/functions.py [WORD ...]    # only the models whose names hold one of the words
"""

import sys
import time

import numpy as np
import stanli

from posterity.compiler.model import compile_model
from posterity.errors import Source
from posterity.languages.stan import read

ORDERS = (4, 16, 64, 200)
ROUNDS = 8
SECONDS_PER_ROUND = 0.03

OF_MATRICES = {
    "product": "A * S",
    "cholesky": "cholesky_decompose(S)",
    "triangular solve": "mdivide_left_tri_low(S, A)",
    "inverse": "inverse(S)",
    "eigenvalues": "eigenvalues_sym(S)",
    "exponential": "matrix_exp(A)",
}
MATRIX_MODEL = """
parameters {{ vector[{n} * {n}] a; }}
model {{
  matrix[{n}, {n}] A = to_matrix(a, {n}, {n});
  matrix[{n}, {n}] S = add_diag(A + A', {n});
  target += sum(square({expression} + 1));
}}"""
DOSING_MODEL = """
functions {{
  vector rates(real t, vector y, vector k) {{
    return [-k[1] * y[1], k[1] * y[1] - (k[2] + k[3]) * y[2] + k[4] * y[3], k[3] * y[2] - k[4] * y[3]]';
  }}
}}
parameters {{ vector[4] p; }}
model {{
  array[6] vector[3] y = {solver}(rates, [100, 0, 0]', 0, {{0.5, 1, 2, 4, 8, 24}}, [3, 0.2, 1, 1]' .* exp(p));
  target += log(y[:, 2]);
}}"""
MODELS = {
    **{
        f"{name}, order {n}": MATRIX_MODEL.format(n=n, expression=expression)
        for name, expression in OF_MATRICES.items()
        for n in ORDERS
    },
    **{solver: DOSING_MODEL.format(solver=solver) for solver in ("ode_rk45", "ode_bdf")},
}


def microseconds(function, *arguments):
    """The best of several rounds. It includes a few microseconds of Python."""
    best = np.inf
    for _ in range(ROUNDS):
        calls, start = 0, time.thread_time()
        while (spent := time.thread_time() - start) < SECONDS_PER_ROUND:
            function(*arguments)
            calls += 1
        best = min(best, spent / calls)
    return 1e6 * best


def main(words):
    print(f"{'':28}{'ours, us':>12}{'stanli, us':>12}{'difference':>12}")
    for name, text in MODELS.items():
        if words and not any(word in name for word in words):
            continue
        ours, peer = compile_model(read(Source(name, text)).program, {}), stanli.Model(stan_code=text, data={})
        position, gradient = 0.3 * np.random.default_rng(0).normal(size=ours.dimension), np.zeros(ours.dimension)
        our_time = microseconds(ours.gradient_entry(), position, gradient, np.zeros(1))
        peer_time = microseconds(peer.log_prob_grad, position)
        difference = np.linalg.norm(gradient - peer.log_prob_grad(position)[1]) / np.linalg.norm(gradient)
        print(f"{name:28}{our_time:12.1f}{peer_time:12.1f}{difference:12.0e}")


if __name__ == "__main__":
    main(sys.argv[1:])
