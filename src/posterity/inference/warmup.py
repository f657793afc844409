"""Warm-up: rounds of transitions, after each of which all chains share a new metric and step size."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from posterity.compiler.passes.centring import centring_of, relearn_centring
from posterity.inference.chains import Chains
from posterity.inference.convergence import rough_rhat
from posterity.inference.metric import Metric, affordable_directions, fit_metric, step_nanoseconds
from posterity.inference.native.layout import DENSE, STATISTICS
from posterity.inference.sampler import EachChain
from posterity.inference.settings import DEFAULT_DRAWS

COLUMN = {name: column for column, name in enumerate(STATISTICS)}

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
FITTING_SHARE = 0.04  # Of the time that the kept draws are expected to take.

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
CHANCE_EXCESS, GLIDE_POWER, SCALE_POWER = 1.3, 0.6, 0.4


@dataclass(frozen=True)
class Round:
    """Arrays of shape (chain, draw, ...)."""

    positions: NDArray
    gradients: NDArray
    statistics: NDArray
    steps: float  # The mean number of gradients in a transition.


class Warmup:
    def __init__(self, chains: Chains, each_chain: EachChain, target_accept: float, several_modes: bool):
        self.chains, self.each_chain, self.several_modes = chains, each_chain, several_modes
        self.sampler, self.settings = chains.sampler, chains.sampler.settings
        self.step_cost = step_nanoseconds(chains.dimension, self.sampler.target.gradient_cost)
        # The draws that the next metric comes from.
        self.positions = np.empty((chains.count, 0, chains.size))
        self.gradients = np.empty((chains.count, 0, chains.dimension))
        self.roughness = math.inf
        self.searched = {DENSE: chains.dimension}.get(chains.metric.rank, 4 * chains.metric.rank)
        self.walled = False  # Whether trajectories have often run into zero density.
        self.target_accept = target_accept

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
            self.remember(last, 0 if number < 2 or moved else last.positions.shape[1])
            moved |= number > 0 and self.recentre() and number < CENTRED_ROUND
            if number >= STIFF_ROUND:
                self.learn_stiffness(most=1.0)  # More would be due to the old metric's faults.
            self.refit(last.steps)
            if length is None and number > 1 and not moved and self.settled(last, earlier_steps):
                left = 0
            size, number, earlier_steps = int(size * GROWTH), number + 1, last.steps
        records["max_depth"] = self.settings.max_depth
        self.tune_trajectories(step_round + left)

    def run_again(self, positions: NDArray, steps: float, only_to_recentre: bool) -> bool:
        """Learn from a troubled run's own draws, which end where the chains stand. False if nothing was changed."""
        chains = self.chains
        rows = max(16, min(300, MOST_RECORDED // (chains.count * chains.size)))
        self.positions = positions[:, :: -max(1, positions.shape[1] // rows)][:, ::-1].copy()
        self.find_gradients()
        if not self.recentre() and only_to_recentre:
            return False
        self.begin()
        self.refit(steps)
        self.tune_trajectories(STEP_ROUND_AGAIN)
        return True

    def round(self, transitions: int, search: bool) -> Round:
        chains, records = self.chains, self.chains.records
        thin = min(1 + transitions * chains.count * chains.size // MOST_RECORDED, max(1, transitions // FEWEST_ROWS))
        rows, spare = divmod(transitions, thin)
        widths = (chains.size, len(STATISTICS), chains.dimension)
        positions, statistics, gradients = (np.empty((chains.count, rows, width)) for width in widths)
        records["learning_rate"], records["error_products"], records["error_squares"] = 1, 0, 0

        def work(chain: int) -> None:
            if search:
                chains.find_step(chain)
            if spare:
                chains.advance(chain, spare, positions[chain, :1], statistics[chain], None)
            chains.advance(chain, thin, positions[chain], statistics[chain], gradients[chain])

        blocked = records["blocked"].sum()
        self.each_chain(work)
        self.walled = records["blocked"].sum() - blocked > WALLED_SHARE * transitions * chains.count
        records["learning_rate"] = 0
        self.sampler.warmed += transitions
        steps = statistics[:, :, COLUMN["n_steps"]].sum() / max(1, chains.count * rows * thin)
        return Round(positions, gradients, statistics, float(steps))

    def gather_stragglers(self, last: Round) -> bool:
        """Move any chain that is frozen, or whose surroundings hold next to no mass, to where the best one is."""
        chains, step_sizes = self.chains, self.chains.records["step_size"]
        log_densities = last.statistics[:, last.statistics.shape[1] // 2 :, COLUMN["lp"]].mean(axis=1)
        margin = LOST_MARGIN + LOST_MARGIN_SPREADS * math.sqrt(chains.size)
        frozen = step_sizes < FROZEN_STEP_RATIO * step_sizes.max()
        if np.ptp(log_densities) < margin and not frozen.any():
            return False
        # A funnel's neck is high but narrow, so each chain's volume counts as well as its height.
        spreads = last.positions[:, :, : chains.dimension].std(axis=1)
        widths = np.log(np.fmin(spreads, np.sqrt(spreads / last.gradients.std(axis=1))))
        masses = log_densities + np.maximum(widths, widths.max(axis=0) - 40).sum(axis=1)
        best = int(np.argmax(masses))
        light = masses < masses[best] - margin
        lost = light & (frozen | (log_densities < log_densities[best] - margin))
        for chain in np.flatnonzero(lost).tolist():
            last.positions[chain], last.gradients[chain] = last.positions[best], last.gradients[best]
            chains.place(chain, last.positions[best, -1])
            step_sizes[chain] = step_sizes[best]
        return bool(lost.any())

    def remember(self, last: Round, earlier_rows: int) -> None:
        first = max(0, self.positions.shape[1] - earlier_rows)
        self.positions = np.concatenate([self.positions[:, first:], last.positions], axis=1)
        self.gradients = np.concatenate([self.gradients[:, first:], last.gradients], axis=1)

    def recentre(self) -> bool:
        chains, sampler = self.chains, self.sampler
        positions, gradients = self.positions.reshape(-1, chains.size), self.gradients.reshape(-1, chains.dimension)
        if self.several_modes or not (learnt := relearn_centring(sampler.target, positions, gradients)):
            return False
        sampler.target, self.positions = learnt[0], learnt[1].reshape(self.positions.shape)
        chains.connect()
        self.find_gradients()
        return True

    def find_gradients(self) -> None:
        """At the remembered draws. Each chain ends at its last one."""
        self.gradients = np.empty((*self.positions.shape[:2], self.chains.dimension))

        def work(chain: int) -> None:
            self.gradients[chain] = self.chains.gradients_at(chain, self.positions[chain])

        self.each_chain(work)

    def refit(self, steps: float) -> None:
        chains, choice = self.chains, self.settings.metric
        searched = {"diagonal": 0, "dense": chains.dimension}.get(choice)
        if searched is None:
            allowed = FITTING_SHARE * DEFAULT_DRAWS * chains.count * steps * self.step_cost
            searched = affordable_directions(chains.dimension, chains.count * self.positions.shape[1], allowed)
            # Steps that are few because the last search was wide are no reason to narrow the next.
            self.searched = searched = max(searched, self.searched if chains.metric.rank else 0)
        free = self.positions[:, :, : chains.dimension]
        fit = fit_metric(
            free, self.gradients, chains.metric.scale, searched, self.step_cost, choice == "dense", self.walled
        )
        chains.use_metric(fit.metric)
        self.roughness = fit.roughness

    def settled(self, last: Round, earlier_steps: float) -> bool:
        chains = self.chains
        wanted = FEWEST_DRAWS + DRAWS_FOR_ROUGHNESS * max(0, self.roughness) + DRAWS_FOR_DIMENSION * chains.dimension
        wanted += DRAWS_FOR_CENTRING * (centring_of(self.sampler.target).size > 0)
        if not chains.count * self.positions.shape[1] >= min(ENOUGH_DRAWS, wanted, MOST_RECORDED / chains.size):
            return False
        if last.steps < SETTLED_SHRINKING * earlier_steps:
            return False
        return (
            self.several_modes
            or rough_rhat(last.positions[:, :, : chains.dimension]) < SETTLED_RHAT + math.log(chains.dimension) / 50
        )

    def tune_trajectories(self, transitions: int) -> None:
        """Under the final metric, settle the integrator's stiffness, the length of a glide and the step size."""
        chains, records = self.chains, self.chains.records
        if chains.metric.rank == 0:
            chains.use_metric(Metric.diagonal(chains.metric.scale * self.excess_variances() ** SCALE_POWER))
        trees = self.round(transitions // 3, search=True)
        self.learn_stiffness(LARGEST_STIFFNESS)
        self.plan_glides(trees)
        records["target_accept"], records["tolerance"] = self.target_accept, TOLERANCE
        tree_steps = records["step_size"].copy()
        last = self.round(transitions - transitions // 3, search=False)
        if (
            np.log(records["step_size"] / tree_steps).mean() < math.log(LEAST_STEP_RATIO)
            and records["tree_period"][0] > 1
        ):
            records["step_size"], records["tree_period"] = tree_steps, 1
            return
        if last.steps:
            late = np.log(last.statistics[:, last.statistics.shape[1] // 3 :, COLUMN["step_size"]]).mean(axis=1)
            alike = np.abs(late - np.sort(late)[len(late) // 2]) < math.log(3)
            records["step_size"] = np.exp(np.where(alike, late[alike].mean(), late))

    def learn_stiffness(self, most: float) -> None:
        records = self.chains.records
        stiffness = records["error_products"].sum() / records["error_squares"].sum()
        records["stiffness"] = min(stiffness, most) if stiffness > 0 else 0.0

    def plan_glides(self, last: Round) -> None:
        """Make them long enough for the widest coordinate, and not much shorter than the trees of a round."""
        records, depths = self.chains.records, last.statistics[:, :, COLUMN["tree_depth"]]
        if self.positions.shape[1] < FEWEST_ROWS or self.walled or not depths.any():
            return
        if self.chains.dimension <= FEW_DIMENSIONS and not self.roughness < TOO_ROUGH_TO_GLIDE:
            return
        tree_time = float(((2**depths - 1) * last.statistics[:, :, COLUMN["step_size"]]).mean())
        time = max(GLIDE_ANGLE * self.excess_variances().max() ** GLIDE_POWER, GLIDE_SHARE_OF_TREE * tree_time)
        records["glide_time"] = time = min(time, max(GLIDE_ANGLE, LONGEST_GLIDE_IN_TREES * tree_time))
        records["glide_jitter"] = min(LEAST_JITTER + JITTER_GROWTH * (time - GLIDE_ANGLE), MOST_JITTER)
        rough = self.roughness > ROUGH or tree_time > ROUGH_TREE_TIME or self.sampler.target.held
        records["tree_period"] = ROUGH_TREE_PERIOD if rough else TREE_PERIOD

    def excess_variances(self) -> NDArray:
        """How much further each coordinate ranges than the metric expects."""
        chains = self.chains
        # Between sweeps, only the conditional spread can be crossed.
        if self.positions.shape[1] < FEWEST_ROWS or self.sampler.target.held:
            return np.ones(chains.dimension)
        ratios = self.positions.var(axis=1).mean(axis=0) / chains.metric.variances()
        return np.fmin(np.fmax(1, ratios / CHANCE_EXCESS), 100)
