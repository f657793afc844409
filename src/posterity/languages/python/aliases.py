"""Arrays with several names, in a loop that is recorded once.

Such a loop gives each name a variable of its own, where Python may have one array under several. That does no harm
until one is changed in place. So arrays that may be one are made twins: a change of one supersedes the others, and a
use of a superseded array has the loop written out.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from posterity.languages.python.frames import Site
from posterity.languages.python.trace import current
from posterity.languages.python.values import Traced


def _family(arrays: Iterable[Traced]) -> dict[int, Traced]:
    return {id(one): one for array in arrays for one in (array, *array.twins)}


def _overlap(arrays: list[Traced]) -> bool:
    return len(_family(arrays)) < sum(len(_family([array])) for array in arrays)


def _state(array: Traced) -> tuple[int, Site | None]:
    return array.changes, array.superseded_in


class Aliases:
    """Made before the round, from the values with which the names that it assigns to start."""

    def __init__(self, site: Site, starts: dict[str, Any]):
        self.site = site
        self.starts = {name: start for name, start in starts.items() if isinstance(start, Traced) and start.shape}
        self.before = {key: (one.reads, _state(one)) for key, one in _family(self.starts.values()).items()}

    def settle(self, entries: dict[str, Traced], finals: dict[str, Any], cells: dict[str, Traced]) -> None:
        """The names held `entries` as the round began and `finals` as it ended, and will hold `cells` afterwards."""
        trace, scope = current(), current().scopes[-1]
        arrays = [name for name in entries if entries[name].shape]
        finals = {name: final for name, final in finals.items() if isinstance(final, Traced) and final.shape}
        for names in _linked({name: [self.starts.get(name), entries[name], finals.get(name)] for name in arrays}):
            starts = [self.starts[name] for name in names if name in self.starts]
            ends = [finals[name] for name in names if name in finals]
            borrowed = [one for one in _family(ends).values() if one.scope is not scope and one.scope in trace.scopes]
            originals, shared = _family(starts), bool(borrowed) or _overlap(starts) or _overlap(ends)
            changed = any(_state(entries[name]) != (0, None) for name in names)
            is_plain = len(starts) == len(names) and not any(start.view_of for start in starts)
            seen = any(one.reads != self.before[key][0] for key, one in originals.items())
            touched = any(_state(one) != self.before[key][1] for key, one in originals.items())
            touched |= any(_state(one) != (0, None) for one in borrowed)
            if touched or (changed and (shared or seen or not is_plain)):
                trace.unroll([self.site], f"it changes {min(names)}, which may have another name")
            for original in originals.values() if changed else ():
                original.superseded_in = self.site
            handed_on = _family(ends).keys() & {id(entries[name]) for name in names}
            kept = starts if handed_on or scope.rounds is None else []
            if kept or shared:
                twins = list(_family([*kept, *borrowed, *(cells[name] for name in names)]).values())
                for twin in twins:
                    twin.twins, twin.twinned_in = twins, self.site


def _linked(values: dict[str, list[Traced | None]]) -> Iterator[set[str]]:
    """The names, in groups among which an array may pass."""
    held = {name: _family(one for one in values[name] if one is not None).keys() for name in values}
    left = set(held)
    while left:
        group = {min(left)}
        while more := {name for name in left - group if any(held[name] & held[other] for other in group)}:
            group |= more
        left -= group
        yield group
