"""Moves top-level statements of a program's definitions without changing what they compute."""

from collections import defaultdict
from collections.abc import Iterable

from posterity.compiler.binding import declared_names
from posterity.ir import nodes as ir
from posterity.ir.traversal import assigned_names, mentioned_names, walk


class Order:
    """Which top-level statements of the definitions must precede which."""

    def __init__(self, definitions: ir.Body):
        self.before: list[set[int]] = []
        self.writers: dict[str, list[int]] = defaultdict(list)
        self.parents: dict[str, set[str]] = defaultdict(set)
        readers: dict[str, list[int]] = defaultdict(list)
        last_free: set[int] = set()
        for top, statement in enumerate(definitions):
            written = assigned_names(statement) | set(declared_names((statement,)))
            read = mentioned_names(statement) - written
            # Two statements that only fill a variable from the sampler have distinct parts of it.
            fills = not any(isinstance(node, ir.Assign | ir.Declare | ir.Unpack) for node in walk(statement))
            self.before.append({other for name in read | written for other in self.writers[name]})
            if not fills:
                self.before[top].update(other for name in written for other in readers[name])
            # Results follow the order of the declarations, so none overtakes one that waits for nothing.
            if isinstance(statement, ir.Declare):
                free = not self.before[top]
                self.before[top] |= last_free
                last_free = {top} if free else last_free
            for name in written:
                self.writers[name].append(top)
                self.parents[name] |= read
            for name in read:
                readers[name].append(top)

    def descendants(self, names: Iterable[str]) -> set[str]:
        found = set(names)
        while more := {name for name, parents in self.parents.items() if parents & found} - found:
            found |= more
        return found

    def put_after(self, top: int, names: set[str]) -> bool:
        """Make a statement follow all that write these names, unless one of them must follow it."""
        wanted = {writer for name in names for writer in self.writers[name]}
        seen, pending = set(wanted), list(wanted)
        while pending:
            new = self.before[pending.pop()] - seen
            seen |= new
            pending += new
        if top not in seen:
            self.before[top] |= wanted
        return top not in seen

    def sorted(self, wanted: range) -> list[int]:
        """These and all that must precede them, as near to the original order as the dependencies allow."""
        done: dict[int, None] = {}
        pending = list(reversed(wanted))
        while pending:
            waiting = sorted(self.before[pending[-1]] - done.keys(), reverse=True)
            pending += waiting
            if not waiting:
                done[pending.pop()] = None
        return list(done)
