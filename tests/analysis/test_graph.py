"""The element-level graph: index tables, and Markov blankets against what a change really affects."""

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from posterity.analysis.graph.blankets import Blankets, Units
from posterity.analysis.graph.dependencies import build_graph
from posterity.ir.lists import Lists, as_nest, components, distinct
from posterity.ir.nodes import Factor
from posterity.ir.traversal import root
from tests.compiler.gibbs.models import translated


def observed_rounds(text, data, name):
    """For each element of an unknown, the rounds of the factor of `y` that are in its blanket."""
    translation = translated(text, data)[2]
    graph = build_graph(translation.program, translation.data)
    count = graph.blank(name).size
    blanket = Blankets(graph).of(Units(((name, np.arange(count)[:, None]),)))
    factors = [reach for reach in blanket if isinstance(reach.site.statement, Factor)]
    (reach,) = [reach for reach in factors if root(reach.site.statement.value).name == "y"]
    return reach, [
        (reach.rounds if reach.starts is None else reach.lists[unit]).tolist() for unit in range(min(count, 9))
    ]


@pytest.mark.parametrize(
    ("mean", "expected"),
    [
        ("u[group[i]]", [[1], [0, 2], [3], []]),
        ("sum(u[1:i])", [[0, 1, 2, 3], [1, 2, 3], [2, 3], [3]]),
        ("sum(u[group[1:2]]) * u[i]", [[0, 1, 2, 3], [0, 1, 2, 3], [2], [3]]),
        ("running[5 - i]", [[0, 1, 2, 3], [0, 1, 2], [0, 1], [0]]),
        ("u[pick]", [[0, 1, 2, 3]] * 4),
    ],
)
def test_blankets(mean, expected):
    text = f"""
        pick ~ dcat(group); running[1] <- u[1]
        for (i in 2:4) {{ running[i] <- running[i - 1] + u[i] }}
        for (i in 1:4) {{ u[i] ~ dnorm(0, 1); x[i] ~ dnorm(u[i], 1); y[i] ~ dnorm({mean}, 1) }}
    """
    assert observed_rounds(text, {"group": [2, 1, 2, 3], "x": np.ones(4), "y": np.ones(4)}, "u")[1] == expected


@pytest.mark.parametrize("mean", ["u[i] - mean(u[])", "sum(u[1:i])", "running[i]"])
def test_memory_stays_linear_where_everything_touches_everything(mean):
    text = f"""
        running[1] <- u[1]; for (i in 2:N) {{ running[i] <- running[i - 1] + u[i] }}
        for (i in 1:N) {{ u[i] ~ dnorm(0, 1); y[i] ~ dnorm({mean}, 1) }}
    """
    reach, _ = observed_rounds(text, {"N": 2500, "y": np.zeros(2500)}, "u")
    assert reach.starts is None and len(reach.rounds) == 2500


@pytest.mark.parametrize("seed", range(5))
def test_bulk_operations(seed):
    generator = np.random.default_rng(seed)
    left, right = generator.integers(200, size=(2, 150))
    expected = connected_components(coo_array((np.ones(150), (left, right)), shape=(200, 200)), directed=False)[1]
    assert np.array_equal(np.unique(components(200, left, right), return_inverse=True)[1], expected)

    columns = [
        generator.integers(3, size=50),
        generator.integers(2, size=50) * 1e18,
        generator.integers(2, size=50) << 61,
    ]
    first, kinds = distinct(columns, 50)
    rows = list(zip(*columns, strict=True))
    assert first[kinds].tolist() == [rows.index(row) for row in rows]

    lists = Lists.grouped(generator.integers(40, size=60), generator.integers(2, size=60), 40)
    plain = [lists[row].tolist() for row in range(40)]
    assert lists.classes().tolist() == [plain.index(items) for items in plain]


def test_nests_are_recognised_and_nothing_else_is():
    table = np.array([(2 * i + j, 7 - k, 5) for i in range(3) for j in range(4) for k in range(2)])
    nest = as_nest(table)
    assert np.array_equal(nest.first + np.array(list(np.ndindex(nest.counts))) @ nest.steps, table)
    for row in range(len(table)):
        assert as_nest(table + (np.arange(len(table)) == row)[:, None]) is None
