"""A model's arrays behave as NumPy's: each expression is run both ways."""

import itertools
import math
import random
from collections import deque

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage, special

import posterity
from posterity import functions
from posterity.compiler.model import compile_model
from posterity.distributions import Flat
from posterity.inference.draws import Draws

RANDOM = np.random.default_rng(1)
V, M, T = RANDOM.uniform(0.5, 2, 4), RANDOM.uniform(0.5, 2, (3, 4)), RANDOM.uniform(0.5, 2, (2, 3, 4))
G = np.array([2, 0, 0, 1, 2])
TABLE = np.array([0.1, 0.2, 0.7])
FRAME = pd.DataFrame({"weight": [1.5, 2, 3, 4]})

GROUPS = {
    "arithmetic": """
        v + m; m * v[:3, None]; 2 ** v / v ** 2 - (-v); v // 0.3; v % 0.3; -g // 2; -g % 2; g ** 2; abs(1 - m)
        np.where((v > 1) & ~(m < 1) | (m > 1.9), v, 0); np.maximum(m, v); np.clip(v, 1, 1.5); np.sign(v - 1)
        np.log1p(np.exp(v)); np.arctan2(v, 2); np.logaddexp(v, m); special.expit(v); special.gammaln(m)
        (v > 1) * 2 + (v > 1.5); (3 * v).astype(int); TABLE[g] * v[0]; np.arange(4) * v; v + [1, 2, 3, 4]
    """,
    "indexing": """
        v[-1]; v[::-1]; v[1:-1]; v[3:0:-2]; v[g]; m[g]; m[:, g]; m[g, 1]; m[g, g]; m[g[:, None], g[:2]]; m[1]
        m[-1, ::2]
        t[..., 0]; t[1, :, g]; t[:, g, g]; t[g[1:4], :, g[1:4]]; t[None, 0, ..., None]; v[[0, -1]]; v[g[:4] > 0]
        m[g[:3] == 0]; v[g[0]]; v[5:].sum(); m[:, 1:3][2]
    """,
    "shapes": """
        m.T; t.transpose(2, 0, 1); t.reshape(6, -1); m.ravel(); np.concatenate([m, m[:, :1]], axis=1); np.append(v, 1)
        np.stack([v, 2 * v], axis=1); np.array([[v[0], 1], [2, v[1]]]); np.column_stack([v, m.T]); np.vstack([m, v])
        np.hstack([0, v]); np.repeat(v, 2); np.tile(v, (2, 1)); np.roll(v, 1); np.flip(m, 1); np.diag(v); np.diag(m)
        np.broadcast_to(v, (2, 4)); np.zeros_like(v) + np.ones(4)
    """,
    "reductions": """
        t.sum(); t.sum(1); t.mean(axis=(0, 2)); m.max(0, keepdims=True); m.min(); v.prod(); m.std(axis=1, ddof=1)
        v.var()
        np.cumsum(m, axis=0); m.cumsum(); np.sort(m); np.diff(m); (m > 1).any(axis=0); (v > 0).all(); sum(v)
        np.linalg.norm(v); m @ v; v @ v; m @ m.T; np.outer(v, g); np.linalg.cholesky(m @ m.T); np.linalg.det(m @ m.T)
        np.linalg.solve(m @ m.T, v[:3]); np.linalg.inv(m @ m.T); np.median(g) * v; np.bincount(g) * v[0]; g.argmax() + v
    """,
    "masks": """
        v[np.where(g[:4] > 0, True, False)]; v[(g[:4] > 0) * (g[1:] < 2)]; v[np.maximum(g[:4] > 1, g[1:] > 0)]
        v[np.broadcast_to(g[:4] > 0, (2, 4))[0]]; v[(g[:4] > 0) ^ (g[1:] > 0)]; v * ((g[:4] > 0) + (g[:4] > 1))
        v[np.concatenate([g[:2] > 0, g[3:] > 0])]; v[np.stack([g[:4] > 1, g[1:] > 1]).max(0)]; v[np.diff(g > 0)]
        np.isnan(np.maximum(np.where(g > 0, g, np.nan), 0)) * v[0]; np.count_nonzero(m > 1, axis=0)
    """,
    "composed": """
        np.cumprod(m, axis=1); np.einsum("ij,kij->kj", m, t); np.einsum("j,ij", v, m); t @ v; t @ m.T; v[:3] @ t
        np.polyval(v, g); np.interp(m, [0.7, 1, 1.8], v[:3]); np.average(v, weights=m[0]); np.subtract.outer(v, g)
        np.logaddexp.reduce(m); np.tril(m); np.triu(m, 1); np.swapaxes(t, 0, 2); np.take(m, g, axis=1); np.pad(m, 1)
        np.convolve(v, g); np.convolve(g, v[:2], "same"); np.convolve(g, v[:3], "valid"); np.diff(v, 2); np.diag(v, -1)
        np.select([v < 1, v > 1.5], [v, -v], 3); np.bincount(g[:4], weights=v); m.reshape(2, 6, order="F")
        np.sum([v, v], axis=0); np.exp([v[0], 1]); np.linalg.norm(m, axis=1); special.betainc(2, v, 0.3)
        FRAME.weight * v; {0: 1.0, 2: 3.0}[g[0]] * v; v * isinstance(g, np.ndarray); v * np.isscalar(g[0])
    """,
}


def evaluated(function, g=G):
    """What `function(v, m, t, g)` returns when the first three are unknowns."""

    @posterity.model
    def model(g):
        v = ~Flat(size=4)
        m = ~Flat(size=(3, 4))
        t = ~Flat(size=(2, 3, 4))
        return function(v, m, t, g)

    translation = model.prepare({"g": g})[0].translation
    target = compile_model(translation.program, translation.data)
    row = target.write(np.concatenate([V, M.ravel(), T.ravel()])[None], RANDOM)
    return Draws(target.outputs, row[None])


@pytest.mark.parametrize("group", GROUPS)
def test_expressions(group):
    texts = [text.strip() for line in GROUPS[group].strip().splitlines() for text in line.split(";")]
    function = eval("lambda v, m, t, g: dict(" + ", ".join(f"e{at}={text}" for at, text in enumerate(texts)) + ")")
    found = evaluated(function)
    for text, (name, expected) in zip(texts, function(V, M, T, G).items(), strict=True):
        assert found[name][0, 0].shape == np.shape(expected), text
        assert np.allclose(found[name][0, 0], expected, rtol=1e-9), text


def carried(v, m, t, g):
    total, previous, state = 0, 1, np.zeros(4)
    for i in range(3):
        previous, total = total, total + previous * v[i]
        state = 0.5 * state + m[i]
    for at, (row, weight) in enumerate(zip(m, g[:3], strict=True), 1):
        for value in row:
            total = 0.9 * total + at * weight * value
    return {"total": total, "previous": previous, "state": state}


def filled(v, m, t, g):
    out, widened = np.zeros((3, 4)), 0.0
    out[:, 0] = v[:3]
    for i in range(3):
        for j in range(1, 4):
            before = out[i, j - 1]
            out[i, j - 1] = 7
            out[i, j] = before + m[i, j]
        widened = widened + v
    out[0] += 1
    return {"out": out, "widened": widened}


def stepped(v, m, t, g):
    windows, total = np.empty(3), 0.0
    for i in range(2, 5):
        windows[i - 2] = v[i - 2 : i] @ m[0, :2]
    for i in range(3, -1, -2):
        for j in range(i):
            total += m[j, i]
    for j in range(3):
        for i in range(g[j], g[j] + 2):
            total += v[i]
    return {"windows": windows, "total": total}


def written_out(v, m, t, g):
    parts, weights, counts, total = [], [1, 10, 100], {"rounds": 0}, 0
    for i in range(3):
        parts.append(v[i] ** 2)
    for i in range(3):
        total += weights[i] * v[i]
    for i in range(5):
        if g[i] == 1:
            break
        total += v[: i + 1].sum()
    for _ in range(4):
        counts["rounds"] += 1
    for code in sorted(g):
        total = 0.5 * total + code
    for k in range(2):
        last = v[k]
    return {"total": sum(parts) + total + sum(v[i] for i in range(4)) + counts["rounds"] + last + k}


def in_place(v, m, t, g):
    def add(total, term):
        total += term

    first, second, third = v * 2, np.zeros(4), np.ones(4)
    alias = first
    add(first, 1)
    for i in range(3):
        add(second, m[i])
        third *= m[i]
    return {"alias": alias, "second": second, "third": third}


def copied_data(v, m, t, g):
    scaled = g.copy() * 1.0
    scaled[scaled > 1] = 5
    running = scaled * 1
    for i in range(1, 5):
        running[i] = running[i - 1] + v[0]
    return {"both": running + (2 if scaled[0] == 5 else 3)}


def changed_by_numpy(v, m, t, g):
    counts, totals, square, ordered, filled, picked = np.zeros(3), np.zeros(3), np.ones((4, 4)), g * 1, v * 1, m[g]
    np.add.at(counts, g, 1)
    np.add.at(totals, g[:4], v)
    np.fill_diagonal(square, 0)
    square[g[:2], g[3:]] = v[:2]
    ordered.sort()
    np.multiply(v, 2, out=filled)
    alias = np.asarray(filled)
    alias **= 2
    filled[filled > 4] = 0
    picked[0] -= 1
    return {"counts": counts, "totals": totals, "square": square, "sorted": ordered, "filled": filled, "part": picked}


def with_hidden_state(v, m, t, g):
    def bump():
        nonlocal calls
        calls += 1
        return calls

    numbers, queue, nested, generator = itertools.count(), deque([4, 5, 6]), {"a": [0]}, np.random.default_rng(0)
    calls, previous, totals = 0, None, np.zeros(6)
    for i in range(3):
        totals[0] += v[i] * next(numbers)
    for i in range(3):
        totals[1] += v[i] * queue.popleft()
    for i in range(3):
        nested["a"][0] += 1
        totals[2] += v[i] * nested["a"][0]
    for i in range(3):
        totals[3] += v[i] * generator.normal()
    for i in range(3):
        totals[4] += v[i] * bump()
    for i in range(3):
        if previous is not None:
            totals[5] += previous * v[i]
        previous = v[i]
    return {"totals": totals}


def with_two_names(v, m, t, g):
    first, old, new, factorial = np.zeros(4), np.ones(4), np.zeros(4), 1
    alias = first
    for i in range(3):
        first += m[i]
    for i in range(3):
        old = new
        new[i] = v[i] + old[0]
    new[3] = 5
    for i in range(1, 30):
        factorial = factorial * i
    return {"alias": alias, "old": old, "factorial": v * factorial / 1e30}


PROCEDURES = [carried, filled, stepped, written_out, in_place, copied_data, changed_by_numpy, with_hidden_state]


@pytest.mark.parametrize("function", [*PROCEDURES, with_two_names])
def test_loops_mean_what_they_mean_in_python(function):
    found = evaluated(function)
    for name, expected in function(V, M, T, G).items():
        assert np.allclose(found[name][0, 0], expected), name


def random_procedure(generator):
    """Loops in which arrays are shared, swapped, replaced and changed in place."""

    def block(counters):
        for _ in range(generator.randint(2, 3)):
            (a, b), at = generator.sample("abc", 2), generator.choice([*counters, "0"])
            if len(counters) < 2 and generator.random() < 0.4:
                counter = "ij"[len(counters)]
                yield f"for {counter} in {generator.choice(['range(3)', 'g[:3]', f'range({at})'])}:"
                yield from (f"    {line}" for line in block([*counters, counter]))
            else:
                lines = [
                    f"{a} = {b}",
                    f"{a}, {b} = {b}, {a}",
                    f"{a} = {b} / 2",
                    f"{a} += {b}",
                    f"{a}[{at}] = {b}.sum()",
                ]
                yield generator.choice(lines)

    lines = ["a, b, c = v * 1, m[0] * 1, m[1] * 1", *block([]), "return {'all': np.stack([a, b, c])}"]
    return "def procedure(v, m, t, g):\n" + "".join(f"    {line}\n" for line in lines)


def test_arrays_with_several_names_in_random_loops():
    generator = random.Random(1)
    for text in (random_procedure(generator) for _ in range(60)):
        exec(text, names := {"np": np})
        procedure = names["procedure"]
        assert np.allclose(evaluated(procedure)["all"][0, 0], procedure(V, M, T, G)["all"]), text


def test_usual_recurrences_stay_loops():
    def recurrences(v, m, t, g):
        old, new, total, previous, state = v * 1, v * 0, np.zeros(4), v, v
        for _ in range(6000):
            new[:] = np.cos(old)
            old, new = new, old
        for _ in range(6000):
            for k in range(2):
                total += m[k]
            total *= 0.5
        for _ in range(6000):
            previous, state = state, np.cos(state + previous)
            previous = state
        return {"sum": old + total + state}

    assert np.allclose(evaluated(recurrences)["sum"][0, 0], recurrences(V, M, T, G)["sum"])


def test_floats_that_are_whole_numbers_behave_as_floats_and_serve_as_integers():
    def function(v, m, t, x):
        return {
            "power": v[0] * x * x * x * x,
            "product": x.prod(),
            "steps": np.piecewise(x, [x < 2e5], [0.5, 0.25]),
            "smoothed": ndimage.gaussian_filter1d(x, 1),
        }

    x = np.array([3e5, 1e5, 4e5, 2e5])
    found = evaluated(function, x)
    for name, expected in function(V, M, T, x).items():
        assert np.allclose(found[name][0, 0], expected, rtol=1e-12), name
    as_codes = evaluated(lambda v, m, t, g: {"sum": np.bincount(g) @ v[:3] + v[g].sum()}, G.astype(float))
    assert as_codes["sum"][0, 0] == pytest.approx(2 * V[G].sum())


def test_a_refusal_is_not_lost_to_the_models_own_except():
    def function(v, m, t, g):
        try:
            return {"value": math.exp(v[0])}
        except Exception:
            return {"value": 0}

    with pytest.raises(posterity.Error, match="cannot depend on an unknown"):
        evaluated(function)


def test_library_functions_and_solvers():
    def function(v, m, t, g):
        return {
            "softmax": functions.softmax(v),
            "logsumexp": functions.logsumexp(m, axis=1),
            "ode": functions.ode_rk45(lambda time, y: -v[0] * y, [1.0, 2.0], 0, [0.5, 1.0]),
            "integral": functions.integrate(lambda x: np.exp(v[1] * x), 0, 1),
        }

    found = evaluated(function)
    assert np.allclose(found["softmax"], special.softmax(V))
    assert np.allclose(found["logsumexp"], special.logsumexp(M, axis=1))
    assert np.allclose(found["ode"], np.outer(np.exp(-V[0] * np.array([0.5, 1])), [1, 2]), rtol=1e-4)
    assert np.allclose(found["integral"], np.expm1(V[1]) / V[1])


def changed_through_a_view(v, m, t, g):
    whole = m * 2
    row = whole[0]
    row += 1
    return {"total": whole.sum()}


def view_of_what_changed(v, m, t, g):
    whole = m * 2
    column = whole.T[0]
    whole[0] = v
    return {"total": column.sum()}


def unknown_changed_by_a_helper(v, m, t, g):
    def centre(values):
        values -= values.mean()

    centre(v)
    return {"total": v.sum()}


@pytest.mark.parametrize("function", [changed_through_a_view, view_of_what_changed, unknown_changed_by_a_helper])
def test_what_would_rely_on_shared_memory_is_refused(function):
    with pytest.raises(posterity.Error, match=r"\.copy\(\)"):
        evaluated(function)
