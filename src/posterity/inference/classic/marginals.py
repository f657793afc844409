"""Distributions of single unknowns in closed form, and the figures of any distribution given by weighted values."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

PROBABILITY = 0.95
BISECTIONS = 32

Figures = tuple[NDArray, NDArray, NDArray, NDArray]  # Mean, sd, and the ends of the highest-density interval.


def special() -> Any:
    import scipy.special  # Slow to import, and a normal answer does without it.

    return scipy.special


def _number(value: float) -> str:
    return f"{value:.10g}" if float(value).is_integer() else f"{value:.6g}"


@dataclass(frozen=True)
class Marginal(ABC):
    """Parameters may be arrays, for as many unknowns of one family."""

    def __getitem__(self, at: Any) -> "Marginal":
        return replace(self, **{name: value[at] for name, value in self.parameters.items() if np.ndim(value)})

    @property
    def parameters(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __str__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(_number, self.parameters.values()))})"

    def statement(self, label: str) -> str:
        return f"{label} ~ {self}"

    @abstractmethod
    def log_pdf(self, x: Any) -> Any: ...

    @abstractmethod
    def cdf(self, x: Any) -> Any: ...

    @abstractmethod
    def quantile(self, probability: Any) -> Any: ...

    @abstractmethod
    def moments(self) -> tuple[Any, Any]:
        """The mean and the sd; NaN for one that does not exist."""

    def pdf(self, x: Any) -> Any:
        return np.exp(self.log_pdf(x))

    @np.errstate(all="ignore")
    def hdi(self, probability: float = PROBABILITY) -> tuple[Any, Any]:
        """The shortest interval: the density is equal at its ends, unless one of them is an end of the support."""
        spare = 1 - probability
        low = np.zeros(np.broadcast_shapes(*map(np.shape, self.parameters.values())))
        high = low + spare
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            rise = self.log_pdf(self.quantile(middle + probability)) - self.log_pdf(self.quantile(middle))
            low, high = np.where(rise >= 0, middle, low), np.where(rise > 0, high, middle)
        tails = np.array([0 * low, 0 * low + spare, low])
        ends = np.array([self.quantile(tails), self.quantile(np.minimum(tails + probability, 1))])
        widths = np.nan_to_num(ends[1] - ends[0], nan=np.inf)
        widths[2] *= np.where((low > 1e-10) & (high < spare - 1e-10), 1 - 1e-12, 2)
        shortest = np.take_along_axis(ends, widths.argmin(axis=0)[None, None], axis=1)[:, 0]
        return shortest[0], shortest[1]


@dataclass(frozen=True)
class Beta(Marginal):
    a: Any
    b: Any

    def log_pdf(self, x: Any) -> Any:
        return special().xlogy(self.a - 1, x) + special().xlog1py(self.b - 1, -x) - special().betaln(self.a, self.b)

    def cdf(self, x: Any) -> Any:
        return special().betainc(self.a, self.b, np.clip(x, 0, 1))

    def quantile(self, probability: Any) -> Any:
        return special().betaincinv(self.a, self.b, probability)

    def moments(self) -> tuple[Any, Any]:
        total = self.a + self.b
        return self.a / total, np.sqrt(self.a * self.b / (total + 1)) / total


@dataclass(frozen=True)
class Gamma(Marginal):
    """Of an unknown whose power `exponent` has a gamma distribution: -1 for a variance, -2 for an sd."""

    shape: Any
    rate: Any
    exponent: float = 1.0

    def __str__(self) -> str:
        return f"{'Inverse' * (self.exponent < 0)}Gamma({_number(self.shape)}, {_number(self.rate)})"

    def statement(self, label: str) -> str:
        return super().statement(label if abs(self.exponent) == 1 else f"{label}^{abs(self.exponent):g}")

    def log_pdf(self, x: Any) -> Any:
        constant = self.shape * np.log(self.rate) - special().gammaln(self.shape) + np.log(abs(self.exponent))
        return constant + special().xlogy(self.exponent * self.shape - 1, x) - self.rate * x**self.exponent

    def cdf(self, x: Any) -> Any:
        tail = special().gammainc if self.exponent > 0 else special().gammaincc
        return tail(self.shape, self.rate * np.asarray(x, float) ** self.exponent)

    def quantile(self, probability: Any) -> Any:
        inverse = special().gammaincinv if self.exponent > 0 else special().gammainccinv
        return (inverse(self.shape, probability) / self.rate) ** (1 / self.exponent)

    @np.errstate(all="ignore")
    def moments(self) -> tuple[Any, Any]:
        step, poch = 1 / self.exponent, special().poch
        mean = np.where(self.shape + step > 0, poch(self.shape, step) / self.rate**step, np.nan)
        excess = poch(self.shape + step, step) / poch(self.shape, step) - 1
        return mean, np.where(self.shape + 2 * step > 0, mean * np.sqrt(excess), np.nan)


@dataclass(frozen=True)
class Normal(Marginal):
    mean: Any
    sd: Any

    def log_pdf(self, x: Any) -> Any:
        return -0.5 * ((x - self.mean) / self.sd) ** 2 - np.log(self.sd * np.sqrt(2 * np.pi))

    def cdf(self, x: Any) -> Any:
        return special().ndtr((x - self.mean) / self.sd)

    def quantile(self, probability: Any) -> Any:
        return self.mean + self.sd * special().ndtri(probability)

    def moments(self) -> tuple[Any, Any]:
        return self.mean, self.sd

    def hdi(self, probability: float = PROBABILITY) -> tuple[Any, Any]:
        reach = self.sd * NormalDist().inv_cdf(0.5 + probability / 2)
        return self.mean - reach, self.mean + reach


@dataclass(frozen=True)
class StudentT(Marginal):
    df: float
    location: Any
    scale: Any

    def log_pdf(self, x: Any) -> Any:
        constant = special().betaln(0.5, self.df / 2) + np.log(self.scale * np.sqrt(self.df))
        return -0.5 * (self.df + 1) * np.log1p(((x - self.location) / self.scale) ** 2 / self.df) - constant

    def cdf(self, x: Any) -> Any:
        return special().stdtr(self.df, (x - self.location) / self.scale)

    def quantile(self, probability: Any) -> Any:
        return self.location + self.scale * special().stdtrit(self.df, probability)

    def moments(self) -> tuple[Any, Any]:
        spread = np.sqrt(self.df / (self.df - 2)) if self.df > 2 else np.nan
        return self.location * (1 if self.df > 1 else np.nan), self.scale * spread

    def hdi(self, probability: float = PROBABILITY) -> tuple[Any, Any]:
        return self.quantile(0.5 - probability / 2), self.quantile(0.5 + probability / 2)


def weighted_moments(values: NDArray, weights: NDArray) -> tuple[float, float]:
    pivot = values[weights.argmax()]  # So that a constant comes out exactly.
    shift = (values - pivot) @ weights / weights.sum()
    return pivot + shift, np.sqrt((values - pivot - shift) ** 2 @ weights / weights.sum())


def weighted_hdi(values: NDArray, weights: NDArray, probability: float = PROBABILITY) -> tuple[float, float]:
    """The shortest interval between two of the values that holds at least this probability."""
    order = np.argsort(values, kind="stable")
    values, below = values[order], np.concatenate([[0], np.cumsum(weights[order])]) / weights.sum()
    last = np.searchsorted(below[1:], below[:-1] + probability - 1e-12)
    first = np.flatnonzero(last < len(values))
    widths, held = values[last[first]] - values[first], below[last[first] + 1] - below[first]
    best = first[np.where(widths <= widths.min() * (1 + 1e-12), held, 0).argmax()]
    return values[best], values[last[best]]


def smooth_hdi(quantile: Callable, probability: float = PROBABILITY) -> tuple[float, float]:
    tails = np.linspace(0, 1 - probability, 20_001)
    low, high = quantile(tails), quantile(np.minimum(tails + probability, 1))
    widths = high - low
    shortest = np.flatnonzero(widths <= widths.min() * (1 + 1e-9))
    return low[shortest[len(shortest) // 2]], high[shortest[len(shortest) // 2]]


def mapped_hdi(values: NDArray, weights: NDArray) -> tuple[float, float]:
    """Of a function of a real unknown, from its values at fine nodes. It may be smooth, or take a few values only."""
    distinct, back = np.unique(values, return_inverse=True)
    masses = np.bincount(back, weights) / weights.sum()
    if masses.max() > 1e-2:
        return weighted_hdi(distinct, masses)
    return smooth_hdi(lambda probability: np.interp(probability, np.cumsum(masses) - masses / 2, distinct))


def interpolated(array: NDArray, places: NDArray) -> NDArray:
    """Cubic interpolation along the first axis, at fractional indices."""
    places = np.clip(places, 0, len(array) - 1)
    first = np.clip(places.astype(np.intp) - 1, 0, len(array) - 4)
    s = (places - first).reshape(-1, *[1] * (array.ndim - 1))
    ends = (s - 1) * (s - 2) * (s * array[first + 3] - (s - 3) * array[first]) / 6
    return ends + s * (s - 3) * ((s - 2) * array[first + 1] - (s - 1) * array[first + 2]) / 2


def fine_nodes(quantile: Callable, count: int) -> tuple[NDArray, NDArray]:
    """Many weighted values of one unknown, far into both tails, from a few of its quantiles."""
    coarse, cdf = np.linspace(-7, 7, 1401), NormalDist().cdf
    exact = quantile(np.array([cdf(z) for z in coarse]))
    places = np.linspace(0, len(coarse) - 1, count)
    values = np.clip(interpolated(exact, places), exact[places.astype(np.intp)], exact[np.ceil(places).astype(np.intp)])
    weights = np.exp(-0.5 * np.linspace(-7, 7, count) ** 2)
    return values, weights / weights.sum()
