"""The posterior after each observation."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np

from posterity.api.result import Result, plain
from posterity.api.study import Study
from posterity.api.summary import SHORT_ROWS
from posterity.errors import UsageError
from posterity.report.digits import NO_FIGURE
from posterity.report.table import Table

if TYPE_CHECKING:
    from posterity.api.study import Posterior

MOST_STEPS = 1000  # A longer history is written at this many of its steps.
MOST_TERMS = 20_000_000  # Each step goes over the observations again.
MOST_COLUMNS = 8


class History(Result, Sequence):
    """`history[0]` is the prior, and `history[k]` the posterior after `k` observations. Each is solved on demand."""

    def __init__(self, study: Study):
        study.split.require_clear()
        self.study = study
        position = study.posterior.draw(1, np.random.default_rng(0))[0]
        counts = {batch: batch.count(position) for batch in set(study.batches)}
        self._ends = list(accumulate(counts[batch] for batch in study.batches))

    def __len__(self) -> int:
        return self._ends[-1] + 1

    def __getitem__(self, step: Any) -> Any:
        chosen = range(len(self))[step]
        if isinstance(chosen, range):
            return [self[one] for one in chosen]
        if chosen in (0, len(self) - 1):
            return self.study.posterior if chosen else self.study.prior
        at = bisect_left(self._ends, chosen)
        likelihoods = [batch.likelihood for batch in self.study.batches[: at + (chosen == self._ends[at])]]
        if chosen < self._ends[at]:
            likelihoods.append(self.study.batches[at].first(chosen - (self._ends[at - 1] if at else 0)))
        return self.study.given(likelihoods)

    def steps(self, most: int = MOST_STEPS) -> list[int]:
        """All of the steps or, of a long history, the first ones and then ever fewer."""
        most = min(most, max(MOST_TERMS // len(self), SHORT_ROWS))
        if len(self) <= most:
            return list(range(len(self)))
        later = np.geomspace(most // 3, len(self) - 1, most - most // 3).round().astype(int)
        return sorted({*range(most // 3), *later.tolist()})

    def _solved(self, steps: Iterable[int]) -> Iterator[tuple[int, Posterior | None]]:
        """One at a time, since a grid is large."""
        for step in steps:
            try:
                yield step, self[step]
            except UsageError:  # Under a flat prior, the first few are improper.
                yield step, None

    def to_json(self) -> dict[str, Any]:
        def entry(posterior: Posterior) -> dict[str, Any]:
            rows = zip(posterior.coordinates.labels, *posterior.figures, strict=True)
            figures = {
                label: dict(zip(("mean", "sd", "hdi_low", "hdi_high"), row, strict=True)) for label, *row in rows
            }
            return {**posterior.to_json(), "variables": figures}

        solved = self._solved(self.steps())
        return plain({"history": [{"observations": step, **(entry(one) if one else {})} for step, one in solved]})

    def _table(self, most: int) -> list[Table | str]:
        header = list(_cells(self.study.posterior))
        rows = [
            [f"{step:,}", *((_cells(one) if one else {}).get(name, NO_FIGURE) for name in header)]
            for step, one in self._solved(self.steps(most))
        ]
        table = Table(["observations", *header], rows, left=0)
        return [table] if len(rows) == len(self) else [table, f"These are {len(rows):,} of the {len(self):,} steps."]

    def blocks(self) -> list[Table | str]:
        return self._table(2 * SHORT_ROWS)

    def all_blocks(self) -> list[Table | str]:
        return self._table(MOST_STEPS)


def _cells(posterior: Any) -> dict[str, str]:
    labels, cells = posterior.coordinates.labels, {}
    if not hasattr(posterior, "masses"):
        if len(labels) <= 2 or len(posterior.blocks) == 1 == len(posterior.statements()):
            cells["posterior"] = str(posterior)
    elif len(labels) == 1 and len(values := posterior.values[labels[0]]) <= MOST_COLUMNS:
        return {
            f"P({labels[0]} = {value:g})": f"{mass:.6f}" for value, mass in zip(values, posterior.masses, strict=True)
        }
    for label, mean, sd in list(zip(labels, *posterior.figures[:2], strict=True))[: MOST_COLUMNS // 2]:
        cells |= {f"{label} mean": f"{mean:.6g}", f"{label} sd": f"{sd:.6g}"}
    return cells
