"""For each row of the table of distributions: arguments to try, and the same distribution from another source."""

from itertools import combinations

import numpy as np
from scipy import integrate, special, stats


def table_of(masses, first=1):
    masses = np.asarray(masses, float)
    return stats.rv_discrete(values=(first + np.arange(len(masses)), masses / masses.sum()))


def ordered(error, first=1):
    return lambda location, cuts: table_of(np.diff(error.cdf(np.r_[-np.inf, cuts, np.inf] - location)), first)


class Mixture(stats.rv_continuous):
    def of(self, means, sds, weights):
        self.parts, self.shares = stats.norm(means, sds), np.array(weights) / np.sum(weights)
        return self

    def _pdf(self, x):
        return self.parts.pdf(x[..., None]) @ self.shares

    def _cdf(self, x):
        return self.parts.cdf(x[..., None]) @ self.shares


class VonMises(stats.rv_continuous):
    """SciPy's own distribution function is an approximation at high concentrations."""

    def _argcheck(self, location, concentration):
        return concentration >= 0

    def _pdf(self, x, location, concentration):
        return np.exp(concentration * (np.cos(x - location) - 1)) / (2 * np.pi * special.i0e(concentration))

    def _cdf_single(self, x, *arguments):
        return integrate.quad(self._pdf, -np.pi, x, args=arguments, epsabs=1e-14)[0]


def skew_laplace(location, scale, skewness):
    kappa = np.sqrt(skewness / (1 - skewness))
    return stats.laplace_asymmetric(kappa, location, scale * kappa / (2 * skewness))


def inv_cloglog(x):
    return -np.expm1(-np.exp(x))


PLACED = [(0.4, 1.7), (-30.0, 0.02)]
SHAPES = [(2.5, 0.7), (0.6, 3.0), (1.0, 1.0), (45.0, 9.0)]
SINGLE = [(0.8,), (2.0,), (33.0,)]
LINKED = [(-1.3,), (0.0,), (0.9,)]
TRIALS = [(12, -1.3), (1, 0.0), (300, 0.9)]
SHARES = [([0.2, 0.5, 0.05, 0.25],)]
LOGITS = [([-1.0, 2.0, 0.3],)]
CUTS = [(0.3, [-1.0, 0.5, 0.9]), (-2.0, [-1.5, 0.0, 0.1])]

# Each gives a frozen SciPy distribution.
SCALAR = {
    "normal": (stats.norm, PLACED),
    "std_normal": (stats.norm, [()]),
    "student_t": (stats.t, [(3.0, 0.4, 1.7), (0.7, -3.0, 0.2), (250.0, 0.0, 1.0)]),
    "cauchy": (stats.cauchy, PLACED),
    "double_exponential": (stats.laplace, PLACED),
    "logistic": (stats.logistic, PLACED),
    "gumbel": (stats.gumbel_r, PLACED),
    "lognormal": (lambda mean, sd: stats.lognorm(sd, scale=np.exp(mean)), [(0.4, 1.7), (-3.0, 0.2)]),
    "exponential": (lambda rate: stats.expon(scale=1 / rate), SINGLE),
    "gamma": (lambda shape, rate: stats.gamma(shape, scale=1 / rate), SHAPES),
    "inv_gamma": (lambda shape, scale: stats.invgamma(shape, scale=scale), SHAPES),
    "chi_square": (stats.chi2, SINGLE),
    "inv_chi_square": (lambda df: stats.invgamma(df / 2, scale=0.5), SINGLE),
    "scaled_inv_chi_square": (lambda df, scale: stats.invgamma(df / 2, scale=df * scale**2 / 2), SHAPES),
    "weibull": (lambda shape, scale: stats.weibull_min(shape, scale=scale), SHAPES),
    "rayleigh": (lambda scale: stats.rayleigh(scale=scale), SINGLE),
    "frechet": (lambda shape, scale: stats.invweibull(shape, scale=scale), SHAPES),
    "loglogistic": (lambda scale, shape: stats.fisk(shape, scale=scale), SHAPES),
    "pareto": (lambda minimum, shape: stats.pareto(shape, scale=minimum), SHAPES),
    "pareto_type_2": (lambda location, scale, shape: stats.lomax(shape, location, scale), [(-1.0, 2.0, 3.5)]),
    "generalized_gamma": (
        lambda shape, rate, power: stats.gengamma(shape, power, scale=1 / rate),
        [(2.5, 0.7, 1.4), (0.4, 3.0, 0.6)],
    ),
    "f": (stats.f, SHAPES),
    "scaled_gamma": (lambda scale, df: stats.f(df, 1, scale=scale**-2), SHAPES),
    "uniform": (lambda low, high: stats.uniform(low, high - low), [(-1.0, 2.5)]),
    "beta": (stats.beta, [(2.5, 0.9), *SHAPES[1:]]),
    "beta_proportion": (lambda mean, size: stats.beta(mean * size, (1 - mean) * size), [(0.3, 6.0)]),
    "bernoulli": (stats.bernoulli, [(0.2,), (0.9,)]),
    "bernoulli_logit": (lambda x: stats.bernoulli(special.expit(x)), LINKED),
    "bernoulli_probit": (lambda x: stats.bernoulli(special.ndtr(x)), LINKED),
    "bernoulli_cloglog": (lambda x: stats.bernoulli(inv_cloglog(x)), LINKED),
    "binomial": (stats.binom, [(12, 0.2), (300, 0.9)]),
    "binomial_logit": (lambda n, x: stats.binom(n, special.expit(x)), TRIALS),
    "binomial_probit": (lambda n, x: stats.binom(n, special.ndtr(x)), TRIALS),
    "binomial_cloglog": (lambda n, x: stats.binom(n, inv_cloglog(x)), TRIALS),
    "poisson": (stats.poisson, SINGLE),
    "poisson_log": (lambda x: stats.poisson(np.exp(x)), [*LINKED, (6.0,)]),
    "neg_binomial": (lambda shape, rate: stats.nbinom(shape, rate / (1 + rate)), SHAPES),
    "neg_binomial_2": (lambda mean, size: stats.nbinom(size, size / (size + mean)), [*SHAPES, (4.0, 70.0)]),
    "neg_binomial_2_log": (lambda x, size: stats.nbinom(size, size / (size + np.exp(x))), SHAPES[:3]),
    "neg_binomial_prob": (stats.nbinom, [(2.5, 0.3), (40.0, 0.8)]),
    "categorical": (table_of, SHARES),
    "categorical_from_zero": (lambda p: table_of(p, 0), SHARES),
    "categorical_weights": (table_of, [([2.0, 7.0, 0.5],)]),
    "categorical_logit": (lambda x: table_of(np.exp(x)), LOGITS),
    "categorical_logit_from_zero": (lambda x: table_of(np.exp(x), 0), LOGITS),
    "ordered_logistic": (ordered(stats.logistic), CUTS),
    "ordered_logistic_from_zero": (ordered(stats.logistic, 0), CUTS),
    "ordered_probit": (ordered(stats.norm), CUTS),
    "ordered_probit_from_zero": (ordered(stats.norm, 0), CUTS),
    "beta_binomial": (stats.betabinom, [(12, 2.5, 0.7), (40, 20.0, 33.0)]),
    "beta_neg_binomial": (stats.betanbinom, [(3.0, 2.5, 1.5), (20.0, 30.0, 12.0)]),
    "yule_simon": (stats.yulesimon, [(1.8,), (6.0,)]),
    "discrete_range": (lambda low, high: stats.randint(low, high + 1), [(-3, 7)]),
    "hypergeometric": (lambda draws, a, b: stats.hypergeom(a + b, a, draws), [(7, 10, 5), (30, 25, 60)]),
    "noncentral_hypergeometric": (
        lambda a, b, draws, odds: stats.nchypergeom_fisher(a + b, a, draws, odds),
        [(10, 5, 7, 0.4), (25, 60, 30, 2.5)],
    ),
    "pick": (lambda p, a, b: stats.rv_discrete(values=([a, b], [p, 1 - p])), [(0.3, 5, 2), (0.3, -1, 4)]),
    "interval": (lambda t, cuts: stats.rv_discrete(values=([np.searchsorted(cuts, t)], [1.0])), CUTS),
    "skew_normal": (
        lambda location, scale, shape: stats.skewnorm(shape, location, scale),
        [(0.4, 1.7, 3.0), (-2.0, 0.3, -0.5), (0.0, 1.0, 0.0), (0.0, 1.0, -40.0)],
    ),
    "exp_mod_normal": (
        lambda mean, sd, rate: stats.exponnorm(1 / (sd * rate), mean, sd),
        [(0.4, 1.7, 0.3), (-2.0, 0.8, 9.0)],
    ),
    "skew_double_exponential": (skew_laplace, [(0.4, 1.7, 0.25), (-2.0, 0.3, 0.9)]),
    "von_mises": (VonMises(a=-np.pi, b=np.pi), [(0.0, 0.6), (0.4, 70.0), (-9.0, 2.0)]),
    "normal_mixture": (lambda *parts: Mixture().of(*parts), [([-2.0, 1.0], [0.5, 2.0], [1.0, 3.0])]),
    "noncentral_chi_square": (stats.ncx2, [(2.5, 0.7), (0.9, 6.0), (7.0, 900.0)]),
    "noncentral_t": (
        lambda mean, sd, df: stats.nct(df, mean / sd, scale=sd),
        [(0.9, 1.5, 3.0), (-6.0, 0.7, 0.8), (2.0, 1.0, 150.0)],
    ),
}

S = np.array([[2.0, 0.6, -0.3], [0.6, 1.1, 0.2], [-0.3, 0.2, 0.7]])
X = np.array([[1.3, -0.4, 0.1], [-0.4, 2.2, 0.9], [0.1, 0.9, 1.5]])
R = X / np.sqrt(np.outer(np.diag(X), np.diag(X)))
MEAN, POINT, SIMPLEX, COUNTS = np.array([0.5, -1, 2]), np.array([0.1, 0.4, 3]), np.array([0.2, 0.3, 0.5]), [3, 0, 4]
PATHS = np.array([POINT, -MEAN])
OMEGAS = np.log([[0.5, 0.1, 0.3], [0.2, 0.6, 0.05]])
MOVES, START = np.array([[0.8, 0.2], [0.35, 0.65]]), np.array([0.3, 0.7])
SERIES = np.array([[0.3, -0.8, 1.2, 0.5], [1.0, 0.1, -0.4, 0.9]])
STATE_SPACE = (np.array([[1, 0.2], [0.5, -1], [0, 0.3]]), 0.4 * S - 0.1 * np.eye(3, k=1))
root = np.linalg.cholesky


def of_factors(distribution):
    def log_density(y, df, scale):
        jacobian = len(y) * np.log(2) + np.log(np.diag(y)) @ np.arange(len(y), 0, -1)
        return distribution.logpdf(y @ y.T, df, scale @ scale.T) + jacobian

    return log_density


def lkj(y, shape, _=None):
    """Lewandowski, Kurowicka and Joe (2009), equation 16."""
    rest = len(y) - np.arange(1, len(y))
    half = shape + (rest - 1) / 2
    constant = rest @ ((2 * shape - 2 + rest) * np.log(2) + special.betaln(half, half))
    return (shape - 1) * np.linalg.slogdet(y)[1] - constant


def lkj_cov(y, means, sds, shape):
    scales = np.sqrt(np.diag(y))
    return lkj(y / np.outer(scales, scales), shape) + stats.lognorm.logpdf(scales, sds, scale=np.exp(means)).sum()


def processes(y, kernel, precisions):
    return sum(stats.multivariate_normal.logpdf(row, cov=kernel / w) for row, w in zip(y, precisions, strict=True))


def scaled_wishart(y, scales, df):
    """The mixture itself. Given its rates, the Wishart's density splits into a factor for each."""
    joint = df + len(y) - 1

    def integrand(rate, j):
        return (
            rate ** (joint / 2) * np.exp(df * y[j, j] * (1 - rate)) * stats.gamma.pdf(rate, 0.5, scale=scales[j] ** 2)
        )

    factors = [integrate.quad(integrand, 0, np.inf, args=(j,), epsrel=1e-12)[0] for j in range(len(y))]
    return stats.wishart.logpdf(y, joint, np.eye(len(y)) / (2 * df)) + np.log(factors).sum()


def subset(marks, weights, count):
    return marks @ np.log(weights) - np.log(np.prod(list(combinations(weights, count)), 1).sum())


def path_weights(log_omegas, moves, start):
    """Of each path through three steps."""
    a, b, c = np.exp(log_omegas).T
    return np.einsum("i,i,ij,j,jk,k->ijk", start, a, moves, b, moves, c)


def hidden_path(path, *model):
    return np.log(path_weights(*model)[tuple(path - 1)] / path_weights(*model).sum())


def dynamic_linear(y, design, transition, noise, innovation, mean, spread):
    """The whole series is one normal vector: a linear map of the first state and the innovations."""
    steps, states = y.shape[1], len(mean)
    powers = [design.T @ np.linalg.matrix_power(transition, n) for n in range(steps + 1)]
    linear = np.block([[powers[abs(t - s)] * (s <= t) for s in range(steps + 1)] for t in range(1, steps + 1)])
    sources = np.kron(np.eye(steps + 1), innovation)
    sources[:states, :states] = spread
    whole = linear @ sources @ linear.T + np.kron(np.eye(steps), noise if noise.ndim == 2 else np.diag(noise))
    return stats.multivariate_normal.logpdf(y.T.ravel(), linear[:, :states] @ mean, whole)


def wiener(y, separation, delay, start, drift, drift_sd=0.0, start_range=0.0, delay_range=0.0):
    """Feller's Fourier series, averaged over each source of variation."""
    (z, z_weights), (u, u_weights) = special.roots_hermitenorm(30), special.roots_legendre(16)
    v, w, t = np.ix_(drift + drift_sd * z, 1 - start - start_range * u / 2, y - delay - delay_range * (u + 1) / 2)
    waves = sum(k * np.exp(-((k * np.pi / separation) ** 2) * t / 2) * np.sin(k * np.pi * w) for k in range(1, 60))
    density = np.pi / separation**2 * np.exp(v * separation * w - v * v * t / 2) * waves
    return np.log(np.einsum("ijk,i,j,k", density, z_weights / z_weights.sum(), u_weights / 2, u_weights / 2))


def multinomial(shares):
    return lambda y, given, count: stats.multinomial.logpmf(y, count, shares(given))


# The log density, then a value and arguments.
OTHER = {
    "dirichlet": (stats.dirichlet.logpdf, SIMPLEX, [2.5, 0.6, 1.0]),
    "dirichlet_pinned": (lambda y, a: stats.dirichlet.logpdf(y[a > 0], a[a > 0]), SIMPLEX, [2.5, 0.6, 1.0]),
    "multinomial": (multinomial(lambda p: p), COUNTS, SIMPLEX, 7),
    "multinomial_logit": (multinomial(special.softmax), COUNTS, MEAN, 7),
    "multinomial_weights": (multinomial(lambda w: w / w.sum()), COUNTS, POINT, 7),
    "dirichlet_multinomial": (stats.dirichlet_multinomial.logpmf, COUNTS, POINT, 7),
    "sample": (subset, [1, 0, 1, 1, 0], [0.2, 3.0, 1.0, 9.0, 0.5], 3),
    "multi_normal": (stats.multivariate_normal.logpdf, POINT, MEAN, S),
    "multi_normal_cholesky": (lambda y, m, f: stats.multivariate_normal.logpdf(y, m, f @ f.T), POINT, MEAN, root(S)),
    "multi_normal_prec": (lambda y, m, p: stats.multivariate_normal.logpdf(y, m, np.linalg.inv(p)), POINT, MEAN, S),
    "multi_student_t": (lambda y, df, m, s: stats.multivariate_t.logpdf(y, m, s, df), POINT, 7.5, MEAN, S),
    "multi_student_t_cholesky": (
        lambda y, df, m, f: stats.multivariate_t.logpdf(y, m, f @ f.T, df), POINT, 7.5, MEAN, root(S)
    ),
    "multi_gp": (processes, PATHS, S, [0.5, 3.0]),
    "multi_gp_cholesky": (lambda y, f, w: processes(y, f @ f.T, w), PATHS, root(S), [0.5, 3.0]),
    "wishart": (stats.wishart.logpdf, X, 4.5, S),
    "inv_wishart": (stats.invwishart.logpdf, X, 4.5, S),
    "wishart_cholesky": (of_factors(stats.wishart), root(X), 4.5, root(S)),
    "inv_wishart_cholesky": (of_factors(stats.invwishart), root(X), 4.5, root(S)),
    "scaled_wishart": (scaled_wishart, X, [0.5, 2.0, 1.0], 2.5),
    "lkj_corr": (lkj, R, 2.5, 3),
    "lkj_corr_cholesky": (lambda y, shape, _: lkj(y @ y.T, shape) + np.log(y[1, 1]), root(R), 2.5, 3),
    "lkj_cov": (lkj_cov, X, MEAN, POINT, 2.5),
    "hmm_latent": (hidden_path, [2, 1, 1], OMEGAS, MOVES, START),
    "gaussian_dlm_obs": (dynamic_linear, SERIES, *STATE_SPACE, S[:2, :2], X, MEAN, S),
    "gaussian_dlm_obs_diagonal": (dynamic_linear, SERIES, *STATE_SPACE, [0.5, 1.5], X, MEAN, S),
    "wiener": (wiener, 0.9, 1.6, 0.2, 0.4, -0.7),
    "wiener_drift": (wiener, 1.9, 1.6, 0.2, 0.4, -0.7, 0.5),
    "wiener_full": (wiener, 0.9, 1.6, 0.2, 0.4, -0.7, 0.5, 0.3, 0.25),
}  # fmt: skip
