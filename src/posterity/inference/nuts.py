"""The default sampler: NUTS on the coordinates that have a gradient, with a sweep over the rest between transitions."""

import numpy as np
from numpy.typing import NDArray

from posterity.compiler.target import Target
from posterity.inference.chains import Chains
from posterity.inference.metric import Metric
from posterity.inference.native.layout import STATISTICS
from posterity.inference.sampler import EachChain, Sampler, State
from posterity.inference.settings import Settings
from posterity.inference.starts import find_start
from posterity.inference.warmup import Warmup

TARGET_ACCEPT = 0.8


class Nuts(Sampler):
    name = "nuts"
    statistics = STATISTICS

    def __init__(self, target: Target, settings: Settings):
        super().__init__(target, settings)
        self.chains = Chains(self)

    @property
    def evaluations(self) -> int:
        return int(self.chains.records["evaluations"].sum())

    def warm_up(self, each_chain: EachChain) -> None:
        chains = self.chains
        scales = chains.use_own_scales(np.ones(chains.dimension))

        def start(chain: int) -> None:
            entry, generator, sweep = chains.entries[chain], chains.generators[chain], chains.sweeps[chain]
            chains.place(chain, find_start(self.target, entry, self.settings, chain, generator, True, sweep))
            chains.climb(chain, 0 if self.settings.warmup == 0 else 1000, 0.01, True)

        each_chain(start)
        chains.use_metric(Metric.diagonal(np.exp(np.log(scales).mean(axis=0))))
        Warmup(chains, each_chain, self.settings.target_accept or TARGET_ACCEPT).run(self.settings.warmup)

    def draw(self, chain: int, positions: NDArray, statistics: NDArray) -> None:
        self.chains.advance(chain, self.settings.thin, positions, statistics, None)

    def tuning(self) -> dict[str, object]:
        return {"metric": str(self.chains.metric), "step_size": self.chains.records["step_size"].tolist()}

    def state(self) -> State:
        metric = self.chains.metric
        return self.chains.state() | {"scale": metric.scale, "rank": np.array([metric.rank]), "factor": metric.factor}

    def restore(self, state: State) -> None:
        self.chains.use_metric(Metric(state["scale"], int(state["rank"][0]), state["factor"]))
        self.chains.restore(state)
