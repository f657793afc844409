"""A log density that is a sum of targets, such as a prior and the likelihoods of several batches of data."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from posterity.compiler.target import Entry, Target
from posterity.errors import Error
from posterity.runtime.precompiled import load_routines
from posterity.runtime.workspace import Status

PIECE_ROWS = 512  # Between pieces, Ctrl-C gets through.


class Joint:
    """A target that is given several times counts as often, and is evaluated once."""

    def __init__(self, targets: Iterable[Target]):
        self.counts = Counter(targets)
        self._entries: dict[Target, Entry] = {}

    @property
    def cost(self) -> float:
        """A guess at the nanoseconds that one value takes."""
        return sum(target.density_cost for target in self.counts)

    def values(self, positions: NDArray) -> NDArray:
        """At each row; minus infinity where the density is zero."""
        evaluate_rows = load_routines("posterity.inference.native.densities").evaluate_rows
        positions = np.ascontiguousarray(positions, float)
        total, part = np.zeros(len(positions)), np.empty(len(positions))
        for target, count in self.counts.items():
            entry = target.density_entry()
            for first in range(0, len(positions), PIECE_ROWS):
                rows = positions[first : first + PIECE_ROWS]
                done = evaluate_rows(
                    entry.address, entry.workspace.address, rows, rows.shape[1], len(rows), part[first:]
                )
                if done < len(rows):
                    raise target.explain(rows[done])
            total += count * np.where(part < np.inf, part, -np.inf)  # A pole lies on a bound, and has no mass.
        return total

    def value_and_gradient(self, position: NDArray) -> tuple[float, NDArray]:
        """Raises the reason where the density is zero."""
        position = np.ascontiguousarray(position, float)
        total, gradient, result = 0.0, np.zeros(len(position)), np.zeros(1)
        for target, count in self.counts.items():
            if target not in self._entries:
                self._entries[target] = target.gradient_entry()
            part = np.zeros(len(position))
            if self._entries[target](position, part, result) != Status.OK or not np.isfinite(result[0] + part.sum()):
                raise target.explain(position)
            total, gradient = total + count * result[0], gradient + count * part
        return total, gradient

    def explain(self, position: NDArray) -> Error:
        """Why the density is zero here."""
        zero = [target for target in self.counts if Joint([target]).values(position[None])[0] == -np.inf]
        return (zero or list(self.counts))[0].explain(position)
