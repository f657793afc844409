"""Warm-up: rounds of transitions, after each of which all chains share a new metric and step size."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from posterity.compiler.passes.centring import Parents, has_centring
from posterity.inference.centring import relearn_centring
from posterity.inference.chains import Chains
from posterity.inference.convergence import rough_rhat
from posterity.inference.metric import MetricFitter, affordable_directions, step_nanoseconds
from posterity.inference.native.layout import DENSE, ROUND
from posterity.inference.sampler import EachChain
from posterity.inference.settings import DEFAULT_DRAWS
from posterity.runtime.workspace import array_address

# Rounds grow, and so does the depth of their trees: deep ones are wasted while the metric is poor.
FIRST_ROUND = 32  # Transitions over all chains.
GROWTH = 1.6
FIRST_DEPTH = 3
FEWEST_ROWS = 8  # Of each chain.
LONGEST_WARMUP = 1000
CENTRED_ROUND = 4  # From here on a new centring is a small change.
STIFF_ROUND = 1  # From here on the integrator is fitted too.
STEP_ROUND = 120  # Transitions over all chains.
STEP_ROUND_AGAIN = 100  # Transitions of each chain.
MOST_RECORDED = 4_000_000  # Values in a round. Beyond that it is thinned.
FITTING_SHARE = 0.01  # For each fit, of the time that the kept draws are expected to take.

# Warm-up ends when the metric rests on enough draws, trees have stopped shrinking and the chains roughly agree.
FEWEST_DRAWS, DRAWS_FOR_ROUGHNESS, DRAWS_FOR_DIMENSION, ENOUGH_DRAWS = 130, 600, 2, 600
DRAWS_FOR_CENTRING = 250
SETTLED_SHRINKING = 0.6
SETTLED_RHAT = 1.2

# A chain is lost if it is this far below the best in log density: a constant, and so many square roots of the size.
LOST_MARGIN, LOST_MARGIN_SPREADS = 15.0, 3.0
FROZEN_STEP_RATIO = 1e-3

LARGEST_STEP = 1.5
EARLY_TOLERANCE, TOLERANCE = 4.0, 1.2  # For the energy error of one step.
WALLED_SHARE = 0.1
LARGEST_STIFFNESS = 2.0

# A glide turns a standard normal through this angle. Further would help the mean, at the cost of the tails.
GLIDE_ANGLE = 2.25
# Longer glides vary more in length, or coordinates that come round to minus themselves would keep their size.
LEAST_JITTER, JITTER_GROWTH, MOST_JITTER = 0.3, 0.25, 0.6
GLIDE_SHARE_OF_TREE, LONGEST_GLIDE_IN_TREES = 0.4, 1.5
TREE_PERIOD, ROUGH_TREE_PERIOD = 16, 3
ROUGH_TREE_TIME = 12.0
# A chain that strays into a heavy tail comes back slowly by glides, since only a tree lengthens to suit it.
# With few unknowns trees are cheap, so a rough posterior gets nothing else.
ROUGH, TOO_ROUGH_TO_GLIDE, FEW_DIMENSIONS = 0.12, 0.2, 8
LEAST_STEP_RATIO = 0.2  # If glides need a smaller step than this, beside trees, no step will make them work.
# Where a coordinate's variance exceeds the metric's by more than chance, glides lengthen and its scale grows.
CHANCE_EXCESS, MOST_EXCESS, GLIDE_POWER, SCALE_POWER = 1.3, 100.0, 0.6, 0.4

Figures = tuple[float, ...]


class Round(NamedTuple):
    """Draws of shape (draw, chain, coordinate), then each chain's figures as `layout.ROUND` lists them."""

    positions: NDArray
    gradients: NDArray
    steps: Figures
    log_densities: Figures
    tree_times: Figures
    log_steps: Figures
    step_sizes: Figures
    blocked: Figures
    error_products: Figures
    error_squares: Figures


class Warmup:
    def __init__(self, chains: Chains, each_chain: EachChain, target_accept: float, several_modes: bool):
        self.chains, self.each_chain, self.several_modes = chains, each_chain, several_modes
        self.sampler, self.settings = chains.sampler, chains.sampler.settings
        self.step_cost = step_nanoseconds(chains.dimension, self.sampler.target.gradient_cost)
        self.fitter = MetricFitter(chains.dimension, self.step_cost)
        # The draws that the next metric comes from, which end at row `_used` of `_recorded`.
        self.positions = np.empty((0, chains.count, chains.size))
        self.gradients = np.empty((0, chains.count, chains.dimension))
        self._recorded, self._used = (self.positions, self.gradients), 0
        self.walled = False  # Whether trajectories have often run into zero density.
        self.target_accept = target_accept
        self.parents = Parents(self.sampler.target) if has_centring(self.sampler.target) else None
        self._figures = np.empty(chains.count, ROUND)

    def begin(self) -> None:
        records = self.chains.records
        records["target_accept"] = self.target_accept**2  # Learning the metric needs less care than keeping draws.
        records["largest_step"], records["tolerance"], records["tree_period"] = LARGEST_STEP, EARLY_TOLERANCE, 1

    def run(self, length: int | None) -> None:
        """For `length` transitions, or until more would gain little."""
        chains, records = self.chains, self.chains.records
        self.begin()
        records["step_size"] = 0.5
        step_round = max(20, STEP_ROUND // chains.count) if length is None else length - int(0.8 * length)
        left = (LONGEST_WARMUP if length is None else length) - step_round
        size, number, earlier_steps = max(FEWEST_ROWS, FIRST_ROUND // chains.count), 0, math.inf
        while left >= 4:
            size = size if left > size * (1 + GROWTH) else left
            records["max_depth"] = min(FIRST_DEPTH + number, self.settings.max_depth)
            last = self.round(size, search=True)
            left -= size
            moved = number > 0 and self.gather_stragglers(last)
            self.remember(last, keep_earlier=number > 1 and not moved)
            moved |= number > 0 and self.recentre() and number < CENTRED_ROUND
            if number >= STIFF_ROUND:
                self.learn_stiffness(last, most=1.0)  # More would be due to the old metric's faults.
            self.refit(steps := _mean(last.steps))
            if length is None and number > 1 and not moved and self.settled(last, earlier_steps):
                left = 0
            size, number, earlier_steps = int(size * GROWTH), number + 1, steps
        records["max_depth"] = self.settings.max_depth
        self.tune_trajectories(step_round + left)

    def run_again(self, positions: NDArray, steps: float, only_to_recentre: bool) -> bool:
        """Learn from a troubled run's own draws, which end where the chains stand. False if nothing was changed."""
        chains = self.chains
        rows = max(16, min(300, MOST_RECORDED // (chains.count * chains.size)))
        self.positions = positions.swapaxes(0, 1)[:: -max(1, positions.shape[1] // rows)][::-1].copy()
        self.gradients = np.empty((*self.positions.shape[:2], chains.dimension))
        self.find_gradients()
        if not self.recentre() and only_to_recentre:
            return False
        self.begin()
        self.refit(steps)
        self.tune_trajectories(STEP_ROUND_AGAIN)
        return True

    def round(self, transitions: int, search: bool) -> Round:
        chains, figures = self.chains, array_address(self._figures)
        thin = min(1 + transitions * chains.count * chains.size // MOST_RECORDED, max(1, transitions // FEWEST_ROWS))
        rows = transitions // thin
        positions, gradients = self._next_rows(rows)

        def work(chain: int) -> None:
            records = (chains.addresses[chain], figures + chain * ROUND.itemsize)
            chains.check(chain, chains.routines.warm_up(*records, transitions, rows, search, positions, gradients))

        self.each_chain(work)
        self.sampler.warmed += transitions
        done = Round(positions, gradients, *zip(*self._figures.tolist(), strict=True))
        self.walled = _mean(done.blocked) > WALLED_SHARE * transitions
        return done

    def _next_rows(self, rows: int) -> tuple[NDArray, NDArray]:
        """Rounds follow each other in the same arrays while there is room, since touching new memory is slow."""
        if self._used + rows > len(self._recorded[0]):
            self._used = kept = min(rows, len(self.positions))
            room = max(kept + rows, min(LONGEST_WARMUP, 3 * MOST_RECORDED // (self.chains.count * self.chains.size)))
            positions, gradients = (np.empty((room, *old.shape[1:])) for old in self._recorded)
            positions[:kept], gradients[:kept] = self.positions[-rows:], self.gradients[-rows:]
            self._recorded = positions, gradients
        part = slice(self._used, self._used + rows)
        return self._recorded[0][part], self._recorded[1][part]

    def gather_stragglers(self, last: Round) -> bool:
        """Move any chain that is frozen, or whose surroundings hold next to no mass, to where the best one is."""
        chains, step_sizes = self.chains, self.chains.records["step_size"]
        margin = LOST_MARGIN + LOST_MARGIN_SPREADS * math.sqrt(chains.size)
        frozen_step = FROZEN_STEP_RATIO * max(last.step_sizes)
        if max(last.log_densities) - min(last.log_densities) < margin and min(last.step_sizes) >= frozen_step:
            return False
        # A funnel's neck is high but narrow, so each chain's volume counts as well as its height.
        log_densities, spreads = np.array(last.log_densities), last.positions[:, :, : chains.dimension].std(axis=0)
        widths = np.log(np.fmin(spreads, np.sqrt(spreads / last.gradients.std(axis=0))))
        masses = log_densities + np.maximum(widths, widths.max(axis=0) - 40).sum(axis=1)
        best = int(np.argmax(masses))
        light = masses < masses[best] - margin
        lost = light & ((step_sizes < frozen_step) | (log_densities < log_densities[best] - margin))
        for chain in np.flatnonzero(lost).tolist():
            last.positions[:, chain], last.gradients[:, chain] = last.positions[:, best], last.gradients[:, best]
            chains.place(chain, last.positions[-1, best])
            step_sizes[chain] = step_sizes[best]
        return bool(lost.any())

    def remember(self, last: Round, keep_earlier: bool) -> None:
        """The last round's draws and perhaps as many from before it."""
        rows = len(last.positions)
        part = slice(self._used - keep_earlier * min(rows, len(self.positions)), self._used + rows)
        self.positions, self.gradients, self._used = self._recorded[0][part], self._recorded[1][part], part.stop

    def recentre(self) -> bool:
        if self.several_modes or not self.parents:
            return False
        chains, sampler = self.chains, self.sampler
        positions, gradients = self.positions.reshape(-1, chains.size), self.gradients.reshape(-1, chains.dimension)
        if not (better := relearn_centring(sampler.target, self.parents, positions, gradients)):
            return False
        sampler.target = better
        chains.connect()
        self.find_gradients()
        return True

    def find_gradients(self) -> None:
        """At the remembered draws. Each chain ends at its last one."""
        self.each_chain(lambda chain: self.chains.find_gradients(chain, self.positions, self.gradients))

    def refit(self, steps: float) -> None:
        chains, choice = self.chains, self.settings.metric
        searched = {"diagonal": 0, "dense": chains.dimension}.get(choice)
        if searched is None:
            allowed = FITTING_SHARE * DEFAULT_DRAWS * chains.count * steps * self.step_cost
            searched = affordable_directions(chains.dimension, chains.count * len(self.positions), allowed)
            # Steps that are few because the last search was wide are no reason to narrow the next.
            rank = chains.dimension if chains.metric.rank == DENSE else chains.metric.rank
            searched = min(max(searched, 2 * rank), chains.dimension)
        keep_all = choice == "dense"
        chains.use_metric(self.fitter(chains.metric, self.positions, self.gradients, searched, keep_all, self.walled))

    def settled(self, last: Round, earlier_steps: float) -> bool:
        chains = self.chains
        wanted = FEWEST_DRAWS + DRAWS_FOR_ROUGHNESS * max(0, self.fitter.roughness)
        wanted += DRAWS_FOR_DIMENSION * chains.dimension + DRAWS_FOR_CENTRING * bool(self.parents)
        if not chains.count * len(self.positions) >= min(ENOUGH_DRAWS, wanted, MOST_RECORDED / chains.size):
            return False
        if _mean(last.steps) < SETTLED_SHRINKING * earlier_steps:
            return False
        rhat = rough_rhat(last.positions.swapaxes(0, 1)[:, :, : chains.dimension])
        return self.several_modes or rhat < SETTLED_RHAT + math.log(chains.dimension) / 50

    def tune_trajectories(self, transitions: int) -> None:
        """Under the final metric, settle the integrator's stiffness, the length of a glide and the step size."""
        records, metric = self.chains.records, self.chains.metric
        if metric.rank == 0 and self.widest_excess() > 1:
            growth = np.fmin(np.fmax(1, self.fitter.excess / CHANCE_EXCESS), MOST_EXCESS) ** SCALE_POWER
            metric.scale *= growth
            self.fitter.excess /= growth**2
        trees = self.round(transitions // 3, search=True)
        self.learn_stiffness(trees, LARGEST_STIFFNESS)
        gliding = self.plan_glides(_mean(trees.tree_times))
        records["target_accept"], records["tolerance"] = self.target_accept, TOLERANCE
        last = self.round(transitions - transitions // 3, search=False)
        ratios = [new / old for new, old in zip(last.step_sizes, trees.step_sizes, strict=True)]
        if gliding and math.prod(ratio ** (1 / len(ratios)) for ratio in ratios) < LEAST_STEP_RATIO:
            records["step_size"], records["tree_period"] = trees.step_sizes, 1
        elif transitions:
            middle = sorted(last.log_steps)[len(last.log_steps) // 2]
            alike = [step for step in last.log_steps if abs(step - middle) < math.log(3)]
            records["step_size"] = [math.exp(_mean(alike) if step in alike else step) for step in last.log_steps]

    def learn_stiffness(self, last: Round, most: float) -> None:
        products, squares = sum(last.error_products), sum(last.error_squares)
        self.chains.records["stiffness"] = min(products / squares, most) if products > 0 and squares > 0 else 0.0

    def plan_glides(self, tree_time: float) -> bool:
        """Long enough for the widest coordinate, and not much shorter than trees. False if they do not suit."""
        records, roughness = self.chains.records, self.fitter.roughness
        if len(self.positions) < FEWEST_ROWS or self.walled or not tree_time:
            return False
        if self.chains.dimension <= FEW_DIMENSIONS and not roughness < TOO_ROUGH_TO_GLIDE:
            return False
        time = max(GLIDE_ANGLE * self.widest_excess() ** GLIDE_POWER, GLIDE_SHARE_OF_TREE * tree_time)
        records["glide_time"] = time = min(time, max(GLIDE_ANGLE, LONGEST_GLIDE_IN_TREES * tree_time))
        records["glide_jitter"] = min(LEAST_JITTER + JITTER_GROWTH * (time - GLIDE_ANGLE), MOST_JITTER)
        rough = roughness > ROUGH or tree_time > ROUGH_TREE_TIME or self.sampler.target.held
        records["tree_period"] = ROUGH_TREE_PERIOD if rough else TREE_PERIOD
        return True

    def widest_excess(self) -> float:
        """How much further a coordinate ranges than the metric expects, in variance and beyond chance."""
        # Between sweeps, only the conditional spread can be crossed.
        if len(self.positions) < FEWEST_ROWS or self.sampler.target.held:
            return 1.0
        return min(float(np.fmax.reduce(self.fitter.excess, initial=CHANCE_EXCESS)) / CHANCE_EXCESS, MOST_EXCESS)


def _mean(figures: Sequence[float]) -> float:
    return sum(figures) / len(figures)
