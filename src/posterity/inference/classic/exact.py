"""The posterior of a conjugate model. The analysis gives its families, and the gradient their parameters.

The parameters enter the gradient linearly, so a few points settle them, whatever loops and indices the model has.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.conjugate_models import Conjugacy, NotConjugate
from posterity.errors import PosterityWarning
from posterity.inference.classic.marginals import Beta, Figures, Gamma, Marginal, Normal, StudentT, fine_nodes, special
from posterity.inference.coordinates import Coordinates
from posterity.inference.joint import Joint

MOST_NORMALS = 2000  # Their covariance is a dense matrix.
MOST_PASSES = 12
STRIDE = 1024.0  # The gradient of a normal is linear, and a long stride keeps rounding small.
CHECKED_POINTS = 4
MOST_LISTED = 6


class Improper(NotConjugate):
    def __init__(self, labels: Sequence[str]):
        super().__init__(f"the posterior of {', '.join(labels[:MOST_LISTED])} is improper")
        self.fix = "give it a proper prior, or more data"


@dataclass(frozen=True, eq=False)
class Independent:
    """Coordinates that each have a beta or a gamma distribution."""

    places: NDArray[np.intp]
    marginal: Any

    def draw(self, positions: NDArray, generator: np.random.Generator) -> None:
        law, shape = self.marginal, (len(positions), len(self.places))
        if isinstance(law, Beta):
            positions[:, self.places] = generator.beta(law.a, law.b, shape)
        else:
            drawn = np.maximum(generator.gamma(law.shape, 1, shape) / law.rate, np.finfo(float).tiny)
            positions[:, self.places] = drawn ** (1 / law.exponent)

    def centre(self) -> NDArray:
        law = self.marginal
        return law.moments()[0] if isinstance(law, Beta) else (law.shape / law.rate) ** (1 / law.exponent)

    def log_density(self, position: NDArray) -> float:
        return self.marginal.log_pdf(position[self.places]).sum()


@dataclass(frozen=True, eq=False)
class Dirichlet:
    places: NDArray[np.intp]
    concentrations: NDArray

    @property
    def marginal(self) -> Beta:
        return Beta(self.concentrations, self.concentrations.sum() - self.concentrations)

    def draw(self, positions: NDArray, generator: np.random.Generator) -> None:
        positions[:, self.places] = generator.dirichlet(self.concentrations, len(positions))

    def centre(self) -> NDArray:
        return self.concentrations / self.concentrations.sum()

    def log_density(self, position: NDArray) -> float:
        constant = math.lgamma(self.concentrations.sum()) - special().gammaln(self.concentrations).sum()
        return constant + (self.concentrations - 1) @ np.log(position[self.places])


@dataclass(frozen=True, eq=False)
class Gaussian:
    """`mean + factor z / sqrt(t)`, where `t` is 1 or else the gamma-distributed power of the coordinate `scale`."""

    places: NDArray[np.intp]
    mean: NDArray
    factor: NDArray
    log_determinant: float
    scale: int | None = None
    scale_law: Any = None

    @property
    def marginal(self) -> Marginal:
        spread, law = np.linalg.norm(self.factor, axis=1), self.scale_law
        if law is None:
            return Normal(self.mean, spread)
        return StudentT(2 * law.shape, self.mean, spread * np.sqrt(law.rate / law.shape))

    def _precision(self, positions: NDArray) -> Any:
        return 1.0 if self.scale is None else positions[..., [self.scale]] ** self.scale_law.exponent

    def draw(self, positions: NDArray, generator: np.random.Generator) -> None:
        noise = generator.standard_normal((len(positions), len(self.places))) / np.sqrt(self._precision(positions))
        positions[:, self.places] = self.mean + noise @ self.factor.T

    def centre(self) -> NDArray:
        return self.mean

    def log_density(self, position: NDArray) -> float:
        precision, noise = (
            np.sum(self._precision(position)),
            np.linalg.solve(self.factor, position[self.places] - self.mean),
        )
        return 0.5 * (len(noise) * np.log(precision / (2 * np.pi)) - precision * noise @ noise) - self.log_determinant


Block = Independent | Dirichlet | Gaussian


class Conjugate:
    """A posterior in closed form. `log_mass` is the log of the integral of the density that it was found from."""

    doubts: Sequence[PosterityWarning] = ()

    def __init__(self, coordinates: Coordinates, blocks: list[Block]):
        self.coordinates, self.blocks, self.log_mass = coordinates, blocks, math.nan

    def marginal(self, label: str | None = None) -> Marginal:
        """The distribution of one unknown, such as `theta` or `beta[2]`. A model of one unknown needs no label."""
        place = self.coordinates.place_of(label)
        block = next(block for block in self.blocks if place in block.places)
        return block.marginal[int(np.flatnonzero(block.places == place)[0])]

    def draw(self, count: int, generator: np.random.Generator) -> NDArray:
        positions = np.empty((count, len(self.coordinates)))
        for block in self.blocks:  # A scale comes before the normals that it scales.
            block.draw(positions, generator)
        return positions

    @cached_property
    def figures(self) -> Figures:
        figures = np.empty((4, len(self.coordinates)))
        for block in self.blocks:
            law = block.marginal
            if isinstance(law, Beta | Gamma):  # Many groups often share a few results, and intervals take a search.
                _, first, back = np.unique(
                    list(law.parameters.values())[:2], axis=1, return_index=True, return_inverse=True
                )
                figures[:, block.places] = np.array([*law[first].moments(), *law[first].hdi()])[:, back.ravel()]
            else:
                figures[:, block.places] = *law.moments(), *law.hdi()
        return figures[0], figures[1], figures[2], figures[3]

    def nodes(self, most: int) -> tuple[NDArray, NDArray] | None:
        """Weighted positions that integrate any function of the unknowns, if there are few enough of those."""
        if len(self.coordinates) != 1:
            return None
        values, weights = fine_nodes(self.marginal().quantile, most)
        return values[:, None], weights

    def statements(self, most: int | None = None) -> list[str]:
        """Such as `theta ~ Beta(5, 7)`, in the model's order."""
        labels, found = self.coordinates.labels, {}
        for block in self.blocks:
            if isinstance(block, Dirichlet):
                first, last = (labels[place] for place in block.places[[0, -1]])
                whole = np.count_nonzero(self.coordinates.variables == first.partition("[")[0]) == len(block.places)
                name = first.partition("[")[0] if whole else f"({first} to {last})"
                found[block.places[0]] = f"{name} ~ Dirichlet({', '.join(f'{a:.10g}' for a in block.concentrations)})"
            else:
                law = block.marginal
                found |= {place: law[at].statement(labels[place]) for at, place in enumerate(block.places[:most])}
        return [found[place] for place in sorted(found)][:most]

    def __str__(self) -> str:
        statements = self.statements(MOST_LISTED + 1)
        return ", ".join([*statements[:MOST_LISTED], *["..."] * (len(statements) > MOST_LISTED)])

    def __repr__(self) -> str:
        return str(self)

    def to_json(self) -> dict[str, Any]:
        return {"posterior": self.statements()}


@np.errstate(all="ignore")
def solve_conjugate(joint: Joint, coordinates: Coordinates, structure: Conjugacy) -> Conjugate:
    families = np.array([structure.families[name] for name in coordinates.variables])
    if np.count_nonzero(families == "normal") > MOST_NORMALS:
        raise NotConjugate(f"it has more than {MOST_NORMALS:,} jointly normal unknowns")
    probe = _Probe(
        joint, coordinates, np.select([families == "normal", families == "beta"], [0, 0.5], 1 / coordinates.rows)
    )
    blocks: list[Block] = []
    if (families == "beta").any():
        blocks.append(probe.betas(np.flatnonzero(families == "beta")))
    if (families == "dirichlet").any():
        blocks += probe.dirichlets(np.flatnonzero(families == "dirichlet"))
    normals = {
        scale: probe.gaussian(np.flatnonzero(np.isin(coordinates.variables, _scaled_by(structure, scale))))
        for scale in dict.fromkeys(structure.scales.values())
    }
    for name, exponent in structure.exponents.items():
        places, scaled = np.flatnonzero(coordinates.variables == name), normals.get(name)
        blocks.append(gammas := probe.gammas(places, exponent, len(scaled.places) if scaled else 0))
        if scaled:
            normals[name] = Gaussian(**vars(scaled) | {"scale": places[0], "scale_law": gammas.marginal[0]})
    posterior = Conjugate(coordinates, [block for block in (*blocks, *normals.values()) if len(block.places)])
    posterior.log_mass = _checked_log_mass(joint, posterior)
    return posterior


def _scaled_by(structure: Conjugacy, scale: str | None) -> list[str]:
    return [name for name in structure.scales if structure.scales[name] == scale]


def _checked_log_mass(joint: Joint, posterior: Conjugate) -> float:
    """The density over the closed form is the same constant everywhere, or else rounding has spoilt the answer."""
    centre = np.empty(len(posterior.coordinates))
    for block in posterior.blocks:
        centre[block.places] = block.centre()
    draws = posterior.draw(CHECKED_POINTS, np.random.default_rng(0))
    reach = np.nan_to_num(abs(draws - centre)).max(axis=1, initial=0) / (1 + abs(centre).max(initial=0))
    points = [centre, *(centre + np.nan_to_num(draws - centre) * 0.5 / np.maximum(1, reach[:, None] / 1e3))]
    values = np.array([joint.value_and_gradient(point)[0] for point in points])
    ratios = values - [sum(block.log_density(point) for block in posterior.blocks) for point in points]
    if not np.ptp(ratios) < 1e-5 * math.sqrt(len(centre) + 1) + 1e-11 * abs(values).max():
        raise NotConjugate("its density does not match the closed form to enough digits")
    return float(ratios[0])


def _snapped(values: NDArray, size: Any) -> NDArray:
    """Without the rounding noise of a sum of about `size`, so that whole counts come out whole."""
    short = np.round(values, 4)
    return np.where(abs(values - short) < 1e-12 * (1 + abs(size)), short, values)


@dataclass
class _Probe:
    joint: Joint
    coordinates: Coordinates
    position: NDArray

    def gradient(self, places: NDArray, values: Any) -> NDArray:
        point = self.position.copy()
        point[places] = values
        return self.joint.value_and_gradient(point)[1][places]

    def require(self, proper: NDArray, places: NDArray) -> None:
        if not proper.all():
            raise Improper([self.coordinates.labels[place] for place in places[~proper]])

    def betas(self, places: NDArray) -> Independent:
        low, high = self.gradient(places, 0.25), self.gradient(places, 0.75)
        a, b = 1 + 3 * (3 * low - high) / 32, 1 + 3 * (low - 3 * high) / 32
        a, b = _snapped(a, a + b), _snapped(b, a + b)
        self.require((a > 0) & (b > 0), places)
        return Independent(places, Beta(a, b))

    def dirichlets(self, places: NDArray) -> list[Dirichlet]:
        """Two points, since a likelihood that normalises its weights adds a constant to the gradient."""
        rows, first = [], 0
        while first < len(places):
            rows.append(np.arange(first, first := first + self.coordinates.rows[places[first]]))
        patterns = [[1.0 + (row + shift) % 2 for row in rows] for shift in (0, 1)]
        one, other = (np.concatenate([weights / weights.sum() for weights in pattern]) for pattern in patterns)
        found = 1 + (self.gradient(places, one) - self.gradient(places, other)) / (1 / one - 1 / other)
        found = _snapped(found, found.max())
        self.require(found > 0, places)
        return [Dirichlet(places[row], found[row]) for row in rows]

    def gammas(self, places: NDArray, exponent: float, normals: int) -> Independent:
        """For `t = u^k`, `u` times the gradient is `k shape - 1 - k rate t`. The normals stand at their mean."""
        scale = np.ones(len(places))
        for _ in range(MOST_PASSES):
            near, far = (self.gradient(places, u) * u for u in (scale ** (1 / exponent), (2 * scale) ** (1 / exponent)))
            pull = (near - far) / exponent
            shape, rate = (near + 1) / exponent + pull, pull / scale
            clear = pull > 1e-9 * (1 + abs(shape))
            if (settled := clear & (pull > 0.01) & (pull < 100 * (1 + abs(shape))) & (pull < 1e11)).all():
                break
            scale = np.where(settled, scale, np.where(clear, 1 / rate, scale * 1e8))
        shape = _snapped(shape - normals / 2, shape + pull)
        self.require(settled & (shape > 0), places)
        return Independent(places, Gamma(shape, np.where(rate > 1e-3, _snapped(rate, rate), rate), exponent))

    def gaussian(self, places: NDArray) -> Gaussian:
        """Each pass works in the last one's whitened coordinates, which wins back the digits that it lost."""
        size = len(places)
        mean, factor, log_determinant = np.zeros(size), np.eye(size), 0.0
        for _ in range(MOST_PASSES):
            here = self.gradient(places, mean)
            bent = [here - self.gradient(places, mean + STRIDE * column) for column in factor.T]
            precision = np.reshape(bent, (size, size)) @ factor / STRIDE
            error = abs(precision - np.eye(size)).max(initial=0)
            spread = np.where(precision.diagonal() > 0, precision.diagonal(), 1e-12) ** -0.5
            values, vectors = np.linalg.eigh((precision + precision.T) / 2 * np.outer(spread, spread))
            weak, values = values < 1e-13, np.maximum(values, 1e-13)
            factor = factor @ (spread[:, None] * vectors / np.sqrt(values))
            log_determinant += np.log(spread).sum() - 0.5 * np.log(values).sum()
            mean = mean + factor @ ((factor.T @ here) * ~weak)
            if error < 1e-6 or not abs(factor).max(initial=0) < 1e25:
                break
        reach = np.linalg.norm(factor, axis=1)
        self.require((reach < 1e-6 * reach.max(initial=0)) | (error < 1e-6), places)
        self.position[places] = mean
        return Gaussian(places, mean, factor, log_determinant)
