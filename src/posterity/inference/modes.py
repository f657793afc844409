"""The search for modes: chains climb from their starts, and scouts look far out for what they missed."""

import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from posterity.inference.chains import Chains
from posterity.inference.metric import Metric
from posterity.inference.sampler import EachChain
from posterity.inference.starts import find_start
from posterity.inference.summed_modes import has_state_peaks, state_peaks

CLIMB_ITERATIONS, SCOUT_ITERATIONS = 1000, 150
ROUGH_TOLERANCE, SECOND_TOLERANCE, FINE_TOLERANCE = 0.01, 1e-5, 1e-9

MOST_SCATTERED_DIMENSIONS = 50
MOST_JUMPING_DIMENSIONS = 150  # A jump costs its square.
MOST_MODES = 12

# With so many distinct peaks, the search goes on until as many starts have reached the best as there are peaks.
RUGGED_PEAKS, DOUBTFUL_PEAKS, SAME_HEIGHT = 3, 5, 0.05
MOST_FURTHER_CLIMBS, CLIMBS_IN_DOUBT, FURTHER_NANOSECONDS = 90, 600, 1e9
REDRAWN_SHARE = 0.3

OUTLIER_MARGIN = 12.0
LEAST_WEIGHT = 1e-4  # A lighter mode is left out.
WEIGHT_FOR_A_CHAIN = 0.02


@dataclass(eq=False, slots=True)
class Peak:
    """Where a climb ended."""

    position: NDArray
    scale: NDArray
    log_density: float
    rough_mass: float  # The log of the mass around it, if its coordinates were independent.
    at_mode: bool


@dataclass(frozen=True, eq=False)
class Mode:
    """A peak, with the normal that fits there. `factor` times its transpose is the covariance."""

    peak: Peak
    factor: NDArray
    log_volume: float

    @property
    def log_mass(self) -> float:
        return self.peak.log_density + self.log_volume

    def rows(self) -> NDArray:
        """As `native.jumps` reads them."""
        volume = np.full(len(self.factor), self.log_volume)
        return np.vstack([self.peak.position, volume, self.factor, np.linalg.inv(self.factor)])


class Survey:
    """Puts the chains at their starts. Afterwards `modes` lists those to jump between, if there are several."""

    def __init__(self, chains: Chains):
        self.chains, self.target = chains, chains.sampler.target
        self.scales = chains.use_own_scales(np.ones(chains.dimension))
        self.modes: list[Mode] = []
        self._all_peaks: list[list[Peak]] = [[] for _ in range(chains.count)]
        self._margin = OUTLIER_MARGIN + math.sqrt(chains.dimension)
        self.relabelled: list[tuple[int, int]] = []  # Coordinates that swap in a copy of a mode that was left out.
        self.unsure = False  # Whether the best peak was so hard to find that there may be a better one.

    def run(self, each_chain: EachChain) -> None:
        chains, settings = self.chains, self.chains.sampler.settings
        iterations = 0 if settings.warmup == 0 else CLIMB_ITERATIONS
        found: dict[int, Peak] = {}
        exploring = chains.records["exploring"]

        def start(chain: int) -> None:
            entry, generator, sweep = chains.entries[chain], chains.generators[chain], chains.sweeps[chain]
            position = find_start(self.target, entry, settings, chain, generator, True, sweep)
            exploring[chain] = 1
            found[chain] = self._climb(chain, position, 1.0, iterations, ROUGH_TOLERANCE)

        each_chain(start)
        peaks = [found[chain] for chain in range(chains.count)]
        if iterations and not self.target.held:
            heights = [peak.log_density for peak in peaks]
            if max(heights) - min(heights) > self._margin:  # Some stopped short, so all may have.
                peaks = [self._climb(0, peak.position, 1.0, iterations, SECOND_TOLERANCE) for peak in peaks]
            peaks = self._without_outliers(self._explore(peaks))
        exploring[:] = 0
        for chain, peak in enumerate(peaks):
            chains.place(chain, peak.position)
        chains.use_metric(Metric(np.exp(sum(np.log(peak.scale) for peak in peaks) / len(peaks))))

    def _climb(self, chain: int, start: NDArray, scale: NDArray | float, iterations: int, tolerance: float) -> Peak:
        chains = self.chains
        chains.positions[chain], self.scales[chain] = start, scale
        at_mode = chains.climb(chain, iterations, tolerance, tolerance > FINE_TOLERANCE)
        log_density, mass = chains.log_densities.item(chain), chains.records["energy"].item(chain)
        peak = Peak(chains.positions[chain].copy(), self.scales[chain].copy(), log_density, mass, at_mode)
        self._all_peaks[chain].append(peak)
        return peak

    def _explore(self, peaks: list[Peak]) -> list[Peak]:
        """Where each chain should start, given where it climbed to."""
        chains = self.chains
        home = max(peaks, key=lambda peak: (peak.at_mode, peak.log_density))
        scattered = home.at_mode and chains.dimension <= MOST_SCATTERED_DIMENSIONS
        starts = state_peaks(chains, home.position, self.scales[0])
        starts += [(start, np.ones(chains.dimension)) for start in chains.scout(home.position, home.scale, scattered)]
        scouts = [self._climb(0, *start, SCOUT_ITERATIONS, ROUGH_TOLERANCE) for start in starts]
        if chains.dimension <= MOST_JUMPING_DIMENSIONS:
            scouts += self._search_further(peaks, scouts)
        if home.at_mode and (chains.dimension <= MOST_JUMPING_DIMENSIONS or has_state_peaks(chains)):
            mode_of = self._find_modes([peak for peak in peaks + scouts if peak.at_mode])
            if len(modes := list(dict.fromkeys(mode_of.values()))) > 1:
                self._choose_modes(modes)
                return self._share_out(peaks, [mode_of.get(peak) for peak in peaks])
        # No jump can weigh these. If a chain starts at one, R-hat will tell whether it matters.
        spare = chains.count - 1
        for scout in scouts:
            weighty = scout.rough_mass > home.rough_mass - self._margin / 2
            high = scout.log_density > home.log_density - self._margin
            if spare and weighty and high and all(self._valley_between(peak, scout) for peak in peaks):
                peaks[spare], spare = scout, spare - 1
        return peaks

    def _search_further(self, peaks: list[Peak], scouts: list[Peak]) -> list[Peak]:
        """If there are many peaks, climb from more starts, and from changes to the best. Returns the weighty peaks."""
        chains, found, independent = self.chains, list[Peak](), peaks.copy()
        stopped_short: list[Peak] = []
        distinct = [best := max(peaks + scouts, key=lambda peak: peak.rough_mass)]

        def note(peak: Peak) -> None:
            if peak.at_mode and not any(self._alike(other, peak) for other in distinct):
                distinct.append(peak)

        for peak in (peak for climbed in self._all_peaks for peak in climbed):
            note(peak)
        if len(distinct) < RUGGED_PEAKS:
            return []
        last_evaluation = chains.records["evaluations"][0] + FURTHER_NANOSECONDS / self.target.gradient_cost
        hits = sum(self._alike(best, peak) for peak in independent)

        def seldom_reached() -> bool:
            """In a hierarchy, climbs that end in the same bulk may differ much in height, or stop short of a mode."""
            ends = independent + stopped_short
            gaps = [min(best.log_density - end.log_density, best.rough_mass - end.rough_mass) for end in ends]
            return sum(gap < self._margin / 2 for gap in gaps) < 2

        for attempt in range(CLIMBS_IN_DOUBT):
            if hits >= len(distinct) or chains.records["evaluations"][0] > last_evaluation:
                break
            if attempt >= MOST_FURTHER_CLIMBS and not seldom_reached():
                break
            if chains.place(0, start := self._further_start(attempt % 3, best)) == -np.inf:
                continue
            peak = self._climb(0, start, 1.0, SCOUT_ITERATIONS, ROUGH_TOLERANCE)
            if not peak.at_mode:  # So many climbs would find any spike or endless rise, as of an empty component.
                self._all_peaks[0].pop()
                stopped_short += [peak] if attempt % 3 else []
                continue
            found.append(peak)
            note(peak)
            if peak.rough_mass > best.rough_mass and not self._alike(best, peak):
                best, hits = peak, sum(self._alike(peak, other) for other in independent)
            if attempt % 3:
                independent.append(peak)
                hits += self._alike(best, peak)
        traps = sum(self._far_below(peak, best) and self._valley_between(peak, best) for peak in distinct)
        self.unsure = seldom_reached() and traps >= DOUBTFUL_PEAKS
        return [peak for peak in found if peak.rough_mass > best.rough_mass - self._margin]

    def _further_start(self, kind: int, best: Peak) -> NDArray:
        """The best with some coordinates drawn afresh, a start like a chain's, or a wider one."""
        generator, size = self.chains.generators[0], self.chains.dimension
        start = generator.uniform(-1, 1, size) * (3.0, 2.0, np.where(self.target.bounded, 3.0, 30.0))[kind]
        kept = (kind == 0) & (generator.random(size) > REDRAWN_SHARE)
        return np.where(kept, best.position + generator.normal(0, 0.5, size), start)

    def _alike(self, first: Peak, second: Peak) -> bool:
        """Whether they are on one hill, or may be copies with other labels."""
        gap = abs(first.log_density - second.log_density)
        return gap < SAME_HEIGHT or (gap < self._margin and not self._valley_between(first, second))

    def _find_modes(self, summits: list[Peak]) -> dict[Peak, Mode]:
        """The mode above each summit, where a normal fits one, unless all are on one hill."""
        hills: list[list[Peak]] = []
        for peak in sorted(summits, key=lambda peak: -peak.log_density):
            self._add_to_hill(hills, peak)
        if len(hills) == 1:
            return {}
        # A curved ridge also has valleys between its points, but finer climbs along it meet.
        tops: list[list[Peak]] = []
        top_of: dict[Peak, Peak] = {}
        for hill in hills:
            top = self._climb(0, hill[0].position, hill[0].scale, CLIMB_ITERATIONS, FINE_TOLERANCE)
            top_of |= dict.fromkeys(hill, self._add_to_hill(tops, top))
        mode_at = {top: self._fit_normal(top) for top, *_ in tops}
        return {peak: mode for peak in summits if (mode := mode_at[top_of[peak]])}

    def _without_outliers(self, peaks: list[Peak]) -> list[Peak]:
        """A chain whose peak is far below the best of all, in height and in rough mass, starts at the best instead."""
        best = max((peak for found in self._all_peaks for peak in found), key=lambda peak: peak.rough_mass)
        highest = max((peak for found in self._all_peaks for peak in found), key=lambda peak: peak.log_density)
        if len(self.modes) > 1 and not all(self._far_below(mode.peak, best) for mode in self.modes):
            return peaks
        self.modes = []
        return [next((other for other in (best, highest) if self._far_below(peak, other)), peak) for peak in peaks]

    def _far_below(self, peak: Peak, other: Peak) -> bool:
        return min(other.rough_mass - peak.rough_mass, other.log_density - peak.log_density) > self._margin

    def _add_to_hill(self, hills: list[list[Peak]], peak: Peak) -> Peak:
        """Group a peak with those that no valley parts it from. Returns the group's first."""
        for hill in hills:
            if not self._valley_between(hill[0], peak):
                hill.append(peak)
                return hill[0]
        hills.append([peak])
        return peak

    def _valley_between(self, first: Peak, second: Peak) -> bool:
        lower_height = min(first.log_density, second.log_density)
        return self.chains.valley_between(first.position, first.scale, second.position, lower_height)

    def _fit_normal(self, peak: Peak) -> Mode | None:
        """None on a ridge or a saddle."""
        chains, step, columns = self.chains, 0.05, []
        for move in np.diag(step * peak.scale):
            gradients = []
            for position in (peak.position - move, peak.position + move):
                if chains.place(0, position) == -np.inf:
                    return None
                gradients.append(chains.gradients[0] * peak.scale)
            columns.append((gradients[0] - gradients[1]) / (2 * step))
        precision = np.array(columns)
        if not np.isfinite(precision).all():
            return None
        values, vectors = np.linalg.eigh((precision + precision.T) / 2)
        if not values[0] > 1e-9 * abs(values[-1]):
            return None
        # The symmetric root does not turn a point, so skews that modes share stay matched in a jump.
        factor = peak.scale[:, None] * (vectors / np.sqrt(values)) @ vectors.T
        return Mode(peak, factor, float(np.log(peak.scale).sum() - 0.5 * np.log(values).sum()))

    def _choose_modes(self, modes: list[Mode]) -> None:
        least = max(mode.log_mass for mode in modes) + np.log(LEAST_WEIGHT)
        for mode in modes:
            if mode.log_mass > least:
                swapped = [pair for kept in self.modes for pair in _swapped(kept.peak, mode.peak)]
                self.relabelled = sorted({*self.relabelled, *swapped})
                if not swapped:
                    self.modes.append(mode)
        self.modes = sorted(self.modes, key=lambda mode: -mode.log_mass)[:MOST_MODES]

    def _share_out(self, peaks: list[Peak], own: list[Mode | None]) -> list[Peak]:
        """Move chains out of modes that were left out, and into weighty ones that have none."""
        best = self.modes[0]
        placed = [mode if mode is None or mode in self.modes else best for mode in own]
        for mode in self.modes:
            if mode not in placed and mode.log_mass > best.log_mass + np.log(WEIGHT_FOR_A_CHAIN):
                spare = [chain for chain, other in enumerate(placed) if other and placed.count(other) > 1]
                if spare:
                    placed[spare[-1]] = mode
        return [peak if mode is None else mode.peak for peak, mode in zip(peaks, placed, strict=True)]


def _swapped(first: Peak, second: Peak) -> list[tuple[int, int]]:
    """If two modes are equally high and differ by a change of labels, the pairs of coordinates that trade values."""
    if abs(first.log_density - second.log_density) > 1e-5:
        return []
    same = np.abs(first.position[:, None] - second.position) < 0.02 * first.scale[:, None]
    moved = np.flatnonzero(~same.diagonal())
    return [(i, j) for i, j in combinations(moved.tolist(), 2) if same[i, j] or same[j, i]]
