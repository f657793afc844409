"""A guess at the time of a sweep, from its plan. It is usually within a factor of three."""

from posterity.analysis.graph.blankets import Reach
from posterity.compiler.gibbs.plan import Update
from posterity.ir.nodes import Assign, Block
from posterity.ir.traversal import walk

# In nanoseconds, fitted to the classic BUGS examples.
PER_NODE, PER_ELEMENT = 0.06, 0.3
PER_LOG_DENSITY, PER_SHORT_LOOP = 3.0, 14.0
PER_DRAW, PER_STATE, PER_SLICE = 9.0, 8.0, 60.0
SLICE_EVALUATIONS = 3.7


def _pass_cost(reach: Reach, units: int, weighs: bool) -> float:
    """Of going once through a reach for every unit."""
    site, visits = reach.site, reach.visits(units)
    opaque = isinstance(site.statement, Block)
    places = [*site.reads.values(), *site.writes.values()]
    elements = sum(place.members.sizes.mean() for place in places if place.exact or opaque)
    each = PER_NODE * sum(1 for _ in walk(site.statement)) + PER_ELEMENT * elements
    if not weighs or isinstance(site.statement, Assign):
        return visits * each
    return visits * (each + PER_LOG_DENSITY * (elements if opaque else 1)) + units * PER_SHORT_LOOP


def sweep_nanoseconds(updates: list[Update]) -> float:
    total = 0.0
    for update in updates:
        count, width = update.units.count, update.units.width
        once = sum(_pass_cost(reach, count, weighs=not update.conjugacy) for reach in update.blanket)
        if update.conjugacy:
            total += (once + count * PER_DRAW * width) * (1 + width / 8) / 2 + count * PER_DRAW
        elif update.method == "enumeration":
            total += (once + count * PER_STATE) * (update.support.high - update.support.low + 1).mean() ** width
        else:
            total += (once * SLICE_EVALUATIONS + count * PER_SLICE) * width
    return float(total)
