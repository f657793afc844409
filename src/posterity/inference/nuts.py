"""The default sampler: NUTS on the coordinates that have a gradient, with a sweep over the rest between transitions."""

import numpy as np
from numpy.typing import NDArray

from posterity.compiler.passes.centring import centring_of, has_centring, with_centring
from posterity.compiler.target import Target
from posterity.errors import PosterityWarning
from posterity.inference.centring import centring_routines
from posterity.inference.chains import Chains
from posterity.inference.convergence import BATCHES, batch_figures, slowest_first
from posterity.inference.draws import Draws
from posterity.inference.improper import Propriety
from posterity.inference.metric import Metric, fitting_routines
from posterity.inference.modes import Survey
from posterity.inference.native.layout import BLOCKED_POSITION, STATISTICS
from posterity.inference.sampler import EachChain, Sampler, State
from posterity.inference.settings import DEFAULT_DRAWS, Settings
from posterity.inference.shape import SEARCH_DOUBT, blocked_doubt, joined_modes, modes_doubt, relabelling_doubt
from posterity.inference.stopping import GOOD_ESS, shortfall
from posterity.inference.summary import Summariser
from posterity.inference.warmup import STEP_ROUND_AGAIN, Warmup

COLUMN = {name: column for column, name in enumerate(STATISTICS)}

TARGET_ACCEPT = 0.9

MOST_MENDS = 3
LAST_MEND = 4 * DEFAULT_DRAWS  # Later, the draws that would be lost are worth more than a better tuning.
MIXING_CHECKS = (DEFAULT_DRAWS // 4, DEFAULT_DRAWS, LAST_MEND)
LAGGARDS = 6
EASY_STEPS = 3.0  # With fewer gradients in a transition, the posterior is nearly normal.
SLOW_ENOUGH_TO_RECENTRE, SLOW_ENOUGH_TO_RETUNE = 1.0, 4.0
CLEARLY_QUICK = 0.5  # A slowness by the moments of batches, which are too rough to say more than this.
TOLERATED_STRAIN = 0.02  # Steps divided in more than two, for each transition. Tails beyond them are seldom reached.
TOLERATED_BLOCKING = 0.01


class Nuts(Sampler):
    name = "nuts"
    statistics = STATISTICS

    def __init__(self, target: Target, settings: Settings):
        super().__init__(target, settings)
        self.chains = Chains(self)
        self.target_accept = settings.target_accept or TARGET_ACCEPT
        self.mends = 0
        self.mode_groups = np.zeros(0, np.int64)
        self.relabelled = np.zeros((0, 2), np.int64)
        self.unsure_of_best = False
        self.propriety = Propriety(self)
        fitting_routines()  # Compile now, in the caller's thread.
        if has_centring(target):
            centring_routines()

    @property
    def evaluations(self) -> int:
        return int(self.chains.records["evaluations"].sum())

    def warm_up(self, each_chain: EachChain) -> None:
        survey = Survey(self.chains)
        survey.run(each_chain)
        self.relabelled = np.array(survey.relabelled, np.int64).reshape(-1, 2)
        several, self.unsure_of_best = len(survey.modes) > 1, survey.unsure
        warmup = Warmup(self.chains, each_chain, self.target_accept, several)
        warmup.run(self.settings.warmup)
        self._begin_draws(np.array([mode.rows() for mode in survey.modes if several]))
        self.mode_groups = joined_modes(warmup.positions.swapaxes(0, 1), self.chains.modes)

    def _begin_draws(self, modes: NDArray) -> None:
        records = self.chains.records
        self.chains.end_tuning()
        if len(modes):  # Jumps stay off during warm-up, where they would pass for spread within a mode.
            self.chains.use_modes(modes)
            records["step_size"] = records["step_size"].min()

    def draw(self, chain: int, positions: NDArray, statistics: NDArray) -> None:
        self.chains.advance(chain, self.settings.thin, positions, statistics)

    def mend(self, positions: NDArray, statistics: NDArray, each_chain: EachChain) -> bool:
        """Divergences call for a smaller step. They, and slow mixing, call for a new centring and metric."""
        chains, length, modes = self.chains, positions.shape[1], self.chains.modes
        if self.mends >= MOST_MENDS or length > LAST_MEND or self.settings.warmup == 0:
            return False
        strained = sum(chains.records["strained"].tolist()) / sum(chains.records["transitions"].tolist())
        diverged = np.count_nonzero(statistics[:, :, COLUMN["diverging"]]) > 0
        diverged |= strained > TOLERATED_STRAIN and self.mends < MOST_MENDS - 1
        if not diverged and (len(modes) or length not in MIXING_CHECKS):
            return False
        steps = np.add.reduce(statistics[:, :, COLUMN["n_steps"]], None) / (chains.count * length * self.settings.thin)
        slowness = 0.0
        may_retune = length >= DEFAULT_DRAWS and not self.mends
        if not diverged:
            if steps < EASY_STEPS or not (may_retune or has_centring(self.target)):
                return False
            if (slowness := _slowness(positions[:, :, : chains.dimension])) < SLOW_ENOUGH_TO_RECENTRE:
                return False
        if self.propriety.doubt(positions):
            return False
        target_accept = 1 - (1 - self.target_accept) / 3 if diverged else self.target_accept
        warmup = Warmup(chains, each_chain, target_accept, several_modes=len(modes) > 0)
        chains.use_modes(np.empty(0))
        if len(modes):
            warmup.begin()
            warmup.tune_trajectories(STEP_ROUND_AGAIN)
        else:
            retune = diverged or (may_retune and slowness > SLOW_ENOUGH_TO_RETUNE)
            if not warmup.run_again(positions, steps, only_to_recentre=not retune):
                return False
        self.mends, self.target_accept = self.mends + 1, target_accept
        self._begin_draws(modes)
        return True

    def futile(self, draws: Draws) -> bool:
        return draws.positions is not None and self.propriety.doubt(draws.positions) is not None

    def doubts(self, draws: Draws) -> list[PosterityWarning]:
        chains, positions = self.chains, draws.positions
        assert positions is not None
        if improper := self.propriety.doubt(positions):
            return [improper]
        doubts = [
            modes_doubt(self.target, positions, chains.modes, self.mode_groups),
            relabelling_doubt(self.target, positions, self.relabelled),
            SEARCH_DOUBT if self.unsure_of_best else None,
        ]
        if draws.length > 1 and (positions[:, 0, : chains.dimension] == positions[:, -1, : chains.dimension]).all():
            message = "The chains never moved. Check the model's density near the starting values, or give others."
            doubts.append(PosterityWarning("not_converged", message))
        blocked = chains.records["blocked"]
        if (share := blocked.sum() / max(1, chains.records["transitions"].sum())) > TOLERATED_BLOCKING:
            chain = int(np.argmax(blocked))
            position = positions[chain, -1].copy()
            position[: chains.dimension] = chains.rows[chain, BLOCKED_POSITION, : chains.dimension]
            doubts.append(blocked_doubt(self.target, share, position))
        return [doubt for doubt in doubts if doubt]

    def tuning(self) -> dict[str, object]:
        return {
            "metric": str(self.chains.metric),
            "step_size": self.chains.records["step_size"].tolist(),
            "target_accept": self.target_accept,
            "modes": max(1, len(self.chains.modes)),
            "restarts": self.mends,
        }

    def state(self) -> State:
        chains, metric = self.chains, self.chains.metric
        return chains.state() | {
            "scale": metric.scale.copy(),
            "factor": metric.factor.copy(),
            "numbers": np.array([metric.rank, self.mends, self.target_accept]),
            "modes": chains.modes,
            "mode_groups": self.mode_groups,
            "relabelled": self.relabelled,
            "unsure_of_best": np.array([self.unsure_of_best], np.int64),
            "centring": centring_of(self.target),
            "blocked_positions": chains.rows[:, BLOCKED_POSITION].copy(),
        }

    def restore(self, state: State) -> None:
        chains = self.chains
        rank, mends, self.target_accept = state["numbers"].tolist()
        self.mends, self.relabelled = int(mends), np.array(state["relabelled"], np.int64)
        self.unsure_of_best = bool(state["unsure_of_best"][0])
        if len(state["scale"]) != chains.dimension:
            raise ValueError("its metric has the wrong size")
        self.target = with_centring(self.target, state["centring"])
        chains.connect()
        chains.use_metric(Metric.of(state["scale"], int(rank), state["factor"]))
        chains.use_modes(state["modes"])
        self.mode_groups = np.array(state["mode_groups"], np.int64)
        chains.rows[:, BLOCKED_POSITION] = state["blocked_positions"]
        chains.restore(state)


def _slowness(positions: NDArray) -> float:
    """About how many times the default number of draws four chains would need, by a few coordinates."""
    chains, length, _ = positions.shape
    figures, weight = batch_figures(positions), length / DEFAULT_DRAWS * min(1, chains / 4)
    rough = weight * GOOD_ESS * np.fmax.reduce(np.fmax(figures[0] / (chains * BATCHES), 2 * figures[1] ** 2), initial=0)
    if rough < CLEARLY_QUICK:
        return float(rough)
    laggards = slowest_first(figures)[:LAGGARDS]
    summary = Summariser(Draws.from_arrays({"x": positions[:, :, laggards]}), threads=1)(np.arange(len(laggards)))
    return weight * shortfall(summary, None)
