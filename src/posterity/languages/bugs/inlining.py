"""Which deterministic nodes are written into their readers.

BUGS names every step, as in `mu[i] <- ...; y[i] ~ dnorm(mu[i], tau)`. Put together, the two make one loop whose
gradient needs no stored array, and a link stands where the passes can see it.
"""

from __future__ import annotations

from collections import defaultdict

from numpy.typing import NDArray

from posterity.languages.bugs.arrays import Nodes
from posterity.languages.bugs.families import family_of
from posterity.languages.bugs.ranges import TESTS
from posterity.languages.bugs.syntax import Call, Counter, Expression, Variable, children, loops_used, walk
from posterity.languages.bugs.traits import Traits, reads

CHEAP_FUNCTIONS = ("+", "-", "*", "min", "max", *TESTS)
# In nodes of the expression, once what it reads is written in too.
LARGEST_CHEAP, DEEPEST = 12, 40


def choose_inlined(traits: Traits, needed: NDArray) -> set[Nodes]:
    graph = traits.graph
    times_read: dict[Nodes, int] = defaultdict(int)
    stored = set(graph.remainders)
    for reader in graph.layout.nodes:
        if count := int(needed[reader.batch.vertices].sum()):
            for variable in reads(*reader.relation.inputs):
                reading = graph.readings[variable]
                single = len(reading.owners) == 1 and reading.definite and set(graph.extents[variable]) <= {1}
                for source in reading.sources:
                    times_read[source] += count
                    if not single:
                        stored.add(source)

    depths: dict[Nodes, int] = {}  # Of each relation that is inlined.
    sizes: dict[Nodes, float] = {}
    discrete: set[Nodes] = set()

    def measure(expression: Expression) -> tuple[int, float]:
        """The depth and the cost of an expression. Only arithmetic on single numbers has a finite cost."""
        parts = [measure(part) for part in children(expression)]
        if isinstance(expression, Variable) and expression in graph.readings:
            parts += [(depths[n], sizes[n]) for n in graph.readings[expression].sources if n in depths]
        costly = isinstance(expression, Call) and expression.name not in CHEAP_FUNCTIONS
        costly |= not set(graph.extents.get(expression, ())) <= {1}
        return 1 + max((d for d, _ in parts), default=0), float("inf") if costly else 1 + sum(s for _, s in parts)

    for nodes, *others in traits.groups:
        if nodes.relation.stochastic:
            discrete.update([nodes] * family_of(nodes.relation).discrete)
            continue
        discrete.update([nodes] * any(parent in discrete for parent in traits.parents[nodes]))
        if (
            others
            or nodes in traits.parents[nodes]
            or nodes in stored
            or not times_read[nodes]
            or not _invertible(nodes)
        ):
            continue
        depth, size = measure(nodes.relation.value)
        once = times_read[nodes] <= needed[nodes.batch.vertices].sum()
        cheap = size <= LARGEST_CHEAP and (nodes in discrete or isinstance(nodes.relation.value, Variable))
        if depth <= DEEPEST and (once or cheap):
            depths[nodes], sizes[nodes] = depth, size
    return set(depths)


def _invertible(nodes: Nodes) -> bool:
    """Whether each node is one number, and its indices tell the values of the counters."""
    relation = nodes.relation
    counters = {index.loop for index in relation.target.indices if isinstance(index, Counter)}
    scalar = all(not shape for _, _, shape in nodes.groups)
    single_numbers = not any(isinstance(node, Call) and node.name == ":" for node in walk(relation.target))
    return scalar and single_numbers and loops_used(relation.value) <= counters
