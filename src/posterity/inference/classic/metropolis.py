"""Random-walk Metropolis, with a width that the user fixes or with steps that are learnt during the burn-in."""

import numpy as np
from numpy.typing import NDArray

from posterity.compiler.target import Target
from posterity.errors import PosterityWarning, UsageError
from posterity.inference.classic.other_modes import missed_mode_doubt, mode_weights, other_modes
from posterity.inference.draws import Draws
from posterity.inference.memory import check_memory
from posterity.inference.modes import MOST_MODES, Mode
from posterity.inference.native.walker import POSITION, PROPOSAL, ROW_COUNT, WALKER, WIDTHS
from posterity.inference.sampler import EachChain, Sampler, State, random_stream
from posterity.inference.settings import Settings
from posterity.inference.starts import find_start
from posterity.runtime.precompiled import load_routines

FIXED_BURN_IN = 1000
SINGLE_STEPS = 60  # At a gain of 1, enough for each width to change by a factor of 1e11.
MOST_DENSE = 100  # With more reals than this, their correlations cannot be learnt in reasonable time.
FEWEST_WINDOWS, MOST_WINDOWS = 3, 14
WINDOW_GROWTH = 1.5
SETTLED_RATIO = 2.0  # Of the variances that two windows in a row find, in any direction.
RUNAWAY = 1e50
RUNAWAY_LOG = 600  # For a coordinate that is a logarithm, which overflows soon after.
FEWEST_LEAPS, MOST_LEAPS = 0.3, 0.8  # As shares of all steps.
WIDE_SHARE = 0.25  # Of the leaps.

# Outside these acceptance rates, a random walk has less than about half of its best efficiency.
LOW_RATE, HIGH_RATE = 0.1, 0.8

# For a picture of the walk, the first chain's first proposals are kept, unless the states are large.
NOTED_PROPOSALS, MOST_NOTED_SIZE = 200, 50

SAVED_FIELDS = ("stream", "log_density", "scale", "leap_share", "leap_count", "evaluations")


class BurningIn(Sampler):
    """What Metropolis samplers share: the trace of the burn-in, and what it shows."""

    name = "metropolis"
    statistics = {"lp": float, "acceptance_rate": float}

    def __init__(self, target: Target, settings: Settings):
        super().__init__(target, settings)
        self.size = target.dimension + target.held
        if not self.size:
            raise UsageError("Metropolis has nothing to move: no unknown of the model bears on an observation")
        self.generators = [random_stream(settings.seed, 1, chain) for chain in range(settings.chains)]
        self.entries = [target.density_entry() for _ in self.generators]
        self.burn_in = np.empty((settings.chains, 0, self.size))
        self.burn_in_statistics = np.empty((settings.chains, 0, len(self.statistics)))
        # Each row is a position, the proposal from it, and whether that was accepted; NaN until it is filled.
        self.proposals = np.full((NOTED_PROPOSALS * (self.size <= MOST_NOTED_SIZE), 2 * self.size + 1), np.nan)
        self.modes: list[Mode] = []

    def advance(self, chain: int, thin: int, positions: NDArray, statistics: NDArray) -> None:
        raise NotImplementedError

    def draw(self, chain: int, positions: NDArray, statistics: NDArray) -> None:
        self.advance(chain, self.settings.thin, positions, statistics)

    def start(self, chain: int) -> tuple[NDArray, float]:
        entry, results = self.entries[chain], np.zeros(1)
        position = find_start(self.target, entry, self.settings, chain, self.generators[chain], gradient=False)
        entry(position, None, results)
        return position, float(results[0])

    def burn(self, steps: int, each_chain: EachChain) -> NDArray:
        """Take more steps of burn-in, and return them with shape (chain, step, coordinate)."""
        chains = self.settings.chains
        check_memory(chains, self.warmed + steps, 2 * (self.size + len(self.statistics)))
        positions, statistics = np.empty((chains, steps, self.size)), np.empty((chains, steps, len(self.statistics)))
        each_chain(lambda chain: self.advance(chain, 1, positions[chain], statistics[chain]))
        self.burn_in = np.concatenate([self.burn_in, positions], axis=1)
        self.burn_in_statistics = np.concatenate([self.burn_in_statistics, statistics], axis=1)
        self.warmed += steps
        return positions

    def burn_in_needed(self, draws: Draws) -> int:
        """The steps that the slowest chain took to reach a log density that is usual for the later draws."""
        kept = draws.statistics["lp"]
        usual = np.quantile(kept[:, draws.length // 2 :], 0.1)
        reached = np.concatenate([self.burn_in_statistics[:, :, 0], kept], axis=1) >= usual
        first = int(np.where(reached.any(axis=1), reached.argmax(axis=1), reached.shape[1]).max())
        return first if first <= self.warmed else self.warmed + (first - self.warmed) * self.settings.thin

    def doubts(self, draws: Draws) -> list[PosterityWarning]:
        assert draws.positions is not None
        modes = self.modes or other_modes(self.target, draws.positions, self.settings.seed)
        missed = missed_mode_doubt(self.target, draws, modes) if modes else None
        return [*([missed] if missed else []), *self._burn_in_doubts(draws), *self._standstill(draws.positions)]

    def _standstill(self, positions: NDArray) -> list[PosterityWarning]:
        """Chains that share a start and never leave it agree perfectly, which no test of convergence can see."""
        reals = positions[:, :, : self.target.dimension]
        if reals.shape[1] < 2 or not (reals == reals[0, 0]).all(axis=(0, 1)).any():
            return []
        message = (
            "An unknown never moved from its start, so its figures mean nothing. If it takes only whole numbers, "
            "say so with discrete=; if the proposal is your own, see that it changes every unknown."
        )
        return [PosterityWarning("not_converged", message)]

    def _burn_in_doubts(self, draws: Draws) -> list[PosterityWarning]:
        kept, needed = draws.statistics["lp"], self.burn_in_needed(draws)
        if needed <= self.warmed or kept[:, 0].min() >= kept[:, draws.length // 2 :].min() - 1:
            return []
        message = (
            f"The chains took {needed:,} steps to reach the posterior, and the burn-in was {self.warmed:,}, "
            "so the first draws show the start rather than the answer. Give a longer burn-in with --warmup."
        )
        return [PosterityWarning("burn_in", message)]

    def state(self) -> State:
        return {
            "burn_in": self.burn_in,
            "burn_in_statistics": self.burn_in_statistics,
            "proposals": self.proposals.copy(),
        }

    def restore(self, state: State) -> None:
        self.burn_in, self.burn_in_statistics = state["burn_in"], state["burn_in_statistics"]
        self.proposals[:] = state["proposals"]


class Metropolis(BurningIn):
    """`widths` fixes the sd of each coordinate's step. With `leaps`, some proposals come from a fitted distribution."""

    def __init__(self, target: Target, settings: Settings, widths: NDArray | None = None, leaps: bool = False):
        super().__init__(target, settings)
        self.widths, self.dimension = widths, target.dimension
        self.leaps = leaps and widths is None and 1 <= self.dimension <= MOST_DENSE
        self.routines = load_routines("posterity.inference.native.metropolis")
        self.walkers = walkers = np.zeros(settings.chains, WALKER)
        memory = np.zeros((settings.chains, ROW_COUNT * self.size + 16))
        self.rows = memory[:, : ROW_COUNT * self.size].reshape(settings.chains, ROW_COUNT, self.size)
        self.rows[:, WIDTHS] = 1 if widths is None else widths
        self.dense = widths is None and 1 <= self.dimension <= MOST_DENSE
        self.factor = np.eye(self.dense * self.dimension)
        self.leap_factor = np.zeros(((MOST_MODES + 2) * self.leaps, *self.factor.shape))
        self.leap_centre = np.zeros((MOST_MODES + 2, self.dimension + 2))
        walkers["rows"] = [rows.ctypes.data for rows in self.rows]
        walkers["entry"] = [entry.address for entry in self.entries]
        walkers["workspace"] = [entry.workspace.address for entry in self.entries]
        walkers["stream"] = [generator.bit_generator.random_raw(4) for generator in self.generators]
        walkers["dimension"], walkers["size"], walkers["scale"] = self.dimension, self.size, 1
        walkers["factor"] = self.factor.ctypes.data * self.dense
        walkers["leap_factor"], walkers["leap_centre"] = self.leap_factor.ctypes.data, self.leap_centre.ctypes.data
        walkers["target_rate"] = 0.234 + 0.206 / max(self.dimension, 1)  # 0.44 in one dimension, 0.234 in many.

    @property
    def evaluations(self) -> int:
        return int(self.walkers["evaluations"].sum())

    def advance(self, chain: int, thin: int, positions: NDArray, statistics: NDArray) -> None:
        status = self.routines.advance(self.walkers[chain:].ctypes.data, len(positions), thin, positions, statistics)
        self.check(status, self.rows[chain, PROPOSAL].copy())

    def warm_up(self, each_chain: EachChain) -> None:
        def place(chain: int) -> None:
            self.rows[chain, [POSITION, PROPOSAL]], self.walkers["log_density"][chain] = self.start(chain)

        each_chain(place)
        total = self.settings.warmup
        if self.widths is not None:
            self._note_proposals()
            self.burn(FIXED_BURN_IN if total is None else total, each_chain)
            return
        self._find_widths(SINGLE_STEPS if total is None else min(total // 3, 2 * SINGLE_STEPS), each_chain)
        window = 50 + 10 * min(self.dimension, MOST_DENSE)
        for number in range(1, MOST_WINDOWS + 1 if total is None else total + 1):
            left = np.inf if total is None else total - self.warmed
            settled = self._learn(int(left if left < (1 + WINDOW_GROWTH) * window else window), each_chain)
            if self.warmed == total or (settled and total is None and number >= FEWEST_WINDOWS):
                break
            window = int(window * WINDOW_GROWTH)
        self.walkers["gain"] = 0
        if self.leaps and self.walkers["leap_count"].all():
            self._leap_between_modes(self.burn_in[:, -self.warmed // 3 :])
        self._note_proposals()

    def _note_proposals(self) -> None:
        self.walkers["log"][0], self.walkers["log_room"][0] = self.proposals.ctypes.data, len(self.proposals)

    def _leap_between_modes(self, draws: NDArray) -> None:
        self.modes = other_modes(self.target, draws, self.settings.seed)
        if not self.modes:
            return
        weights = np.sqrt(mode_weights(self.modes))  # The masses are rough, so light modes get more than their share.
        parts = [
            (mode.peak.position, np.linalg.cholesky(mode.factor @ mode.factor.T), weight)
            for mode, weight in zip(self.modes, weights / weights.sum(), strict=True)
        ]
        self._leap_from(self._parts_around(draws) + parts)  # The first parts stay, in case these are points of a ridge.
        self.walkers["leap_share"] = MOST_LEAPS

    def _parts_around(self, draws: NDArray) -> list[tuple[NDArray, NDArray, float]]:
        """The wider part reaches tails that the burn-in did not see, where a chain would otherwise go too seldom."""
        centre, wider = draws.mean(axis=(0, 1)), 1 + 3 / np.sqrt(self.dimension)
        return [(centre, self.factor, 1 - WIDE_SHARE), (centre, wider * self.factor, WIDE_SHARE)]

    def _leap_from(self, parts: list[tuple[NDArray, NDArray, float]]) -> None:
        """Each part of the mixture is a centre, a lower triangle and a weight."""
        total = sum(weight for _, _, weight in parts)
        for at, (centre, factor, weight) in enumerate(parts):
            self.leap_factor[at] = factor
            self.leap_centre[at] = *centre, weight / total, np.log(weight) - np.log(factor.diagonal()).sum()
        self.walkers["leap_count"] = len(parts)

    def _find_widths(self, steps: int, each_chain: EachChain) -> None:
        """Coordinates step one by one, so that each finds its own scale however different they are."""
        walkers, dimension = self.walkers, self.dimension
        walkers["one_by_one"] = 1
        for gain, share in ((1.0, steps - steps // 3), (0.3, steps // 3)):
            walkers["gain"] = gain
            self.burn(share, each_chain)
        walkers["one_by_one"], walkers["scale"] = 0, 1 / np.sqrt(max(dimension, 1))
        self.rows[:, WIDTHS] = np.exp(np.log(self.rows[:, WIDTHS]).mean(axis=0))
        if self.dense:
            self.factor[:] = np.diag(self.rows[0, WIDTHS, :dimension]) / 2.38
            walkers["scale"] *= 2.38

    def _learn(self, steps: int, each_chain: EachChain) -> bool:
        """One window, after which the steps take the shape of its draws. True once that shape has stopped changing."""
        walkers, dimension = self.walkers, self.dimension
        walkers["gain"], walkers["leaps"], walkers["leaps_taken"] = min(0.3, 20 / max(steps, 1)), 0, 0
        moves = walkers["moves"].sum()
        draws = self.burn(steps, each_chain)[:, :, :dimension]
        moves = walkers["moves"].sum() - moves
        if not dimension or steps < 10 or not (abs(draws) < RUNAWAY).all():
            return True
        deviations = (draws - draws.mean(axis=1, keepdims=True)).reshape(-1, dimension)
        lp = self.burn_in_statistics[:, -steps:, 0]
        climbing = (lp[:, steps // 2 :].mean(axis=1) - lp[:, : steps // 2].mean(axis=1)).max() > 2 + np.sqrt(dimension)
        # The present shape counts for a few moves, so that a window in which little moved cannot flatten it.
        trust = moves / (moves + 2 * dimension + 5)
        stride = np.exp(np.log(walkers["scale"]).mean()) * np.sqrt(dimension) / 2.38
        if self.dense:
            white = np.linalg.solve(self.factor * stride, deviations.T)
            change = trust * (white @ white.T) / len(deviations) + (1 - trust) * np.eye(dimension)
            self.factor[:] = stride * self.factor @ np.linalg.cholesky(change + 1e-12 * np.diag(change.diagonal()))
            ratios = np.linalg.eigvalsh(change) * stride**2
            self._fit_leaps(draws)
        else:
            widths = self.rows[0, WIDTHS, :dimension] * stride
            change = trust * (deviations / widths).var(axis=0) + 1 - trust
            self.rows[:, WIDTHS, :dimension] = widths * np.sqrt(change)
            ratios = change * stride**2
        settled = not climbing and ratios.min() * SETTLED_RATIO > 1 and ratios.max() < SETTLED_RATIO
        walkers["scale"] = (stride if settled else min(stride, 1)) * 2.38 / np.sqrt(dimension)
        return bool(settled)

    def _fit_leaps(self, draws: NDArray) -> None:
        """Leap as often as leaps have been succeeding. Some steps are always walks, which cope with any tail."""
        if self.leaps:
            tried, taken = self.walkers["leaps"].sum(), self.walkers["leaps_taken"].sum()
            self.walkers["leap_share"] = np.clip(2 * taken / max(tried, 1), FEWEST_LEAPS, MOST_LEAPS)
            self._leap_from(self._parts_around(draws))

    def doubts(self, draws: Draws) -> list[PosterityWarning]:
        doubts, rate = super().doubts(draws), float(draws.statistics["acceptance_rate"].mean())
        assert draws.positions is not None
        furthest = abs(draws.positions[:, :, : self.dimension]).max(axis=(0, 1))
        on_log_scale = self.target.bounded if self.widths is None else False
        if not (furthest < np.where(on_log_scale, RUNAWAY_LOG, RUNAWAY)).all():
            message = "The chains ran off towards infinity or a bound, so the density seems to have no finite integral."
            doubts.append(PosterityWarning("improper", f"{message} Give every unknown a proper prior or bounds."))
        if self.widths is not None and self.dimension and not LOW_RATE <= rate <= HIGH_RATE:
            fault = "wide, so the chains stand still" if rate < LOW_RATE else "narrow, so the chains crawl"
            message = (
                f"{rate:.1%} of proposals were accepted: they are too {fault}. "
                f"Aim at about {self.walkers['target_rate'][0]:.0%}, or leave the width out to have it tuned."
            )
            doubts.append(PosterityWarning("acceptance", message))
        return doubts

    def tuning(self) -> dict[str, object]:
        widths = self.rows[0, WIDTHS].copy()
        if self.dense:
            widths[: self.dimension] = np.linalg.norm(self.factor, axis=1)
        widths[: self.dimension] *= self.walkers["scale"][0]
        return {"width": widths.tolist(), "leap_share": float(self.walkers["leap_share"][0])}

    def _arrays(self) -> State:
        shapes = {"factor": self.factor, "leap_factor": self.leap_factor, "leap_centre": self.leap_centre}
        return {name: self.walkers[name] for name in SAVED_FIELDS} | {"rows": self.rows} | shapes

    def state(self) -> State:
        return super().state() | {name: array.copy() for name, array in self._arrays().items()}

    def restore(self, state: State) -> None:
        super().restore(state)
        if self.widths is not None and not (state["rows"][:, WIDTHS] == self.widths).all():
            raise UsageError("the saved run cannot be resumed with another width")
        for name, array in self._arrays().items():
            array[:] = state[name]
        # A damaged file must not send a leap past the end of its arrays.
        self.walkers["leap_count"] = np.clip(self.walkers["leap_count"], 0, len(self.leap_factor))
        self.walkers["leap_share"] *= self.walkers["leap_count"] > 0
