"""What the pictures draw, against closed forms and against the draws themselves."""

import matplotlib
import numpy as np
import pytest
from scipy import stats

import posterity
from posterity.api.plotting.kinds import KINDS
from posterity.cli.example import EXAMPLES
from posterity.report.shapes import estimated


def drawn(axes, label):
    """The points of the first line with this label."""
    points = next(line for line in axes.lines if line.get_label().startswith(label)).get_xydata()
    return points[np.isfinite(points).all(axis=1)].T


def band(axes, label):
    return next(area for area in axes.collections if area.get_label() == label).get_paths()[0].vertices.T


def test_the_coin_shows_its_three_curves(example):
    (axes,) = example("coin/coin.py", "coin/tosses.csv", set={"a": 8, "b": 2}).plot().axes
    for label, truth in [
        ("prior", stats.beta(8, 2)),
        ("likelihood", stats.beta(5, 7)),
        ("posterior", stats.beta(12, 8)),
    ]:
        x, heights = drawn(axes, label)
        assert heights == pytest.approx(truth.pdf(x), abs=0.01)
    x, _ = band(axes, "95% HDI")
    assert np.ptp(stats.beta(12, 8).cdf([x.min(), x.max()])) == pytest.approx(0.95)
    assert axes.get_xlim() == (0, 1)


def test_a_sampled_unknown_has_its_exact_prior_and_likelihood(example):
    axes = example("coin/logit.py", "coin/tosses.csv").plot(monitor="log_odds").axes[0]
    x, prior = drawn(axes, "prior")
    assert prior == pytest.approx(stats.norm(0, 1.25).pdf(x), abs=1e-3)
    x, likelihood = drawn(axes, "likelihood")
    truth = stats.binom.pmf(4, 10, stats.logistic.cdf(x))
    assert likelihood / likelihood.max() == pytest.approx(truth / truth.max(), abs=1e-6)


def test_among_several_unknowns_the_likelihood_is_averaged_over_the_others():
    text = """data { real y; } parameters { real a; real b; }
        model { a ~ std_normal(); b ~ std_normal(); y ~ normal(a + b, 1); }"""
    x, likelihood = drawn(posterity.stan(text).fit({"y": 1.0}).plot(monitor="a").axes[0], "likelihood")
    truth = stats.norm(1, np.sqrt(2)).pdf(x)
    assert likelihood / likelihood.max() == pytest.approx(truth / truth.max(), abs=1e-6)


def test_weights_on_a_grid_are_the_prior_that_is_drawn(example):
    fit = example("three-point/coin.stan", "coin/tosses.csv", grid="theta=0.2,0.5,0.8", weights="1,2,1")
    assert drawn(fit.plot().axes[0], "prior").tolist() == [[0.2, 0.5, 0.8], pytest.approx([0.25, 0.5, 0.25])]


def test_the_history_has_the_posterior_after_each_toss(example):
    fit = example("coin/coin.py", "coin/tosses.csv")
    tosses, panels = fit.problem.data["toss"], fit.plot("history").axes
    assert len(panels) == 11
    for count, axes in enumerate(panels):
        x, heights = drawn(axes, "posterior")
        heads = tosses[:count].sum()
        assert heights == pytest.approx(stats.beta(1 + heads, 1 + count - heads).pdf(x), abs=1e-6)


def test_the_walk_shows_the_proposals_that_were_made(example):
    fit = example("proposals/mean.py", "proposals/readings.csv", width=3.0, keep_warmup=True)
    proposals, _, histogram = fit.plot("walk").axes
    path = drawn(proposals, "the chain")[1]
    assert path[1:] == pytest.approx(fit.groups["warmup_posterior"]["mu"][0, :100])
    steps, rejected = drawn(proposals, "rejected")
    assert len(rejected) + drawn(proposals, "accepted").shape[1] == 100
    assert (path[steps.astype(int)] == path[steps.astype(int) - 1]).all()
    x, exact = drawn(histogram, "exact")
    assert exact == pytest.approx(stats.norm(fit.problem.data["reading"].sum() / 16, 0.25).pdf(x), abs=2e-3)


def test_the_two_bands_are_labelled_apart_and_match_the_draws(line):
    axes = line.plot("bands").axes[0]
    x, y = band(axes, "95% HDI of the mean line")
    mean = (line["intercept"] + line["slope"] * x.max()).ravel()
    assert np.sort(y[x == x.max()])[[0, -1]] == pytest.approx(np.quantile(mean, [0.025, 0.975]), abs=0.3 * mean.std())
    noise = line[line.parameters[-1]].ravel()
    new = mean + noise * np.random.default_rng(0).standard_normal(len(mean))
    x, y = band(axes, "95% HDI of a new observation")
    assert np.sort(y[x == x.max()])[[0, -1]] == pytest.approx(np.quantile(new, [0.025, 0.975]), abs=0.3 * new.std())


def test_pairs_mark_the_divergent_draws(line):
    diverging = np.zeros((4, line.draws.length), bool)
    diverging[2, [5, 77]] = True
    fit = posterity.Fit(
        line.draws.from_arrays({name: line[name] for name in ("intercept", "slope")}, {"diverging": diverging}), "nuts"
    )
    x, y = drawn(fit.plot("pairs").axes[0], "divergent")
    assert (x.tolist(), y.tolist()) == (line["intercept"][diverging].tolist(), line["slope"][diverging].tolist())


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in ("history", "walk", "simulation")])
def test_each_kind_is_drawn(line, kind, tmp_path):
    figure = line.plot(kind, out=tmp_path / "picture.svg")
    assert all(axes.has_data() for axes in figure.axes)
    assert (tmp_path / "picture.svg").read_text("utf-8").count("<text") > 3


@pytest.mark.parametrize(
    ("kind", "words"),
    [("history", "exact or a grid"), ("walk", "--sampler metropolis"), ("simulation", "--simulate"), ("pie", "one of")],
)
def test_a_picture_that_does_not_apply_says_why(line, kind, words):
    with pytest.raises(posterity.UsageError, match=words):
        line.plot(kind)


@pytest.mark.parametrize(
    "truth",
    [stats.norm(1e9, 1e-3), stats.expon(), stats.uniform(), stats.cauchy(), stats.lognorm(1)],
    ids=lambda truth: truth.dist.name,
)
def test_estimated_densities_follow_bounds_and_heavy_tails(truth):
    x = truth.ppf(np.linspace(0.02, 0.9, 50))
    heights = estimated(truth.rvs(4000, random_state=1)).density(x)
    assert abs(heights - truth.pdf(x)).mean() < 0.06 * truth.pdf(x).max()


def test_two_narrow_modes_stay_apart():
    draws = np.random.default_rng(1).normal([-10, 10], 0.3, (2000, 2))
    peak, valley = estimated(draws).density(np.array([10.0, 8.0]))
    assert peak > 0.75 * stats.norm(0, 0.3).pdf(0) / 2 and valley < 1e-3


def test_labels_are_never_mathtext_whatever_the_users_settings(standards, tmp_path):
    calibration = posterity.calibrate(standards, {r"$\nosuch$": 0.5}, draws=500, seed=1)
    with matplotlib.rc_context({"text.usetex": True, "axes.formatter.use_mathtext": True}):
        calibration.plot(out=tmp_path / "bands.svg")
        assert matplotlib.rcParams["text.usetex"] and matplotlib.rcParams["text.parse_math"]
    text = (tmp_path / "bands.svg").read_text("utf-8")
    assert r">$\nosuch$<" in text and ">$a_{^$ &amp; b<" in text and ">row 4<" in text


def test_one_command_gives_the_first_picture(run, tmp_path):
    outcome = run("plot", "coin", "--set", "a=8", "--out", "coin.png")
    assert outcome.status == 0 and "Beta(12, 7)" in outcome.out
    assert (tmp_path / "coin.png").read_bytes().startswith(b"\x89PNG")


def test_the_command_draws_a_saved_fit_and_refuses_what_it_would_ignore(run, line, tmp_path):
    line.save("fit.nc")
    assert run("plot", "fit.nc", "--kind", "traces", "--monitor", "slope", "--out", "a.pdf").status == 0
    assert (tmp_path / "a.pdf").read_bytes().startswith(b"%PDF")
    assert "saved fit" in run("plot", "fit.nc", "--draws", "9", "--out", "a.png").err
    assert ".png, .svg or .pdf" in run("plot", EXAMPLES / "coin/coin.py", "--out", "a.doc").err


def test_zeros_and_ones_are_drawn_in_bins():
    """Each dose has 20 rows, which are sorted by outcome, and takes two bins."""
    dose, deaths = np.arange(5.0), np.array([2, 6, 10, 14, 18])
    data = {"N": 100, "dose": dose.repeat(20), "dead": (np.arange(20) < deaths[:, None]).ravel() * 1}
    model = posterity.bugs("""model { a ~ dnorm(0, 0.1); b ~ dnorm(0, 0.1)
      for (i in 1:N) { dead[i] ~ dbern(ilogit(a + b * dose[i])) } }""")
    fit = model.fit(data, seed=1)
    x, shares = drawn(fit.plot("bands").axes[0], "share of ones")
    assert x.tolist() == dose.repeat(2).tolist() and shares.reshape(5, 2).mean(axis=1) == pytest.approx(deaths / 20)
    assert 0 < shares[4] < 1
    chances = stats.logistic.cdf(fit["a"].reshape(-1, 1) + fit["b"].reshape(-1, 1) * x).mean(axis=0)
    axes = fit.plot("residuals").axes[0]
    assert drawn(axes, "mean of a bin")[1] == pytest.approx(shares - chances)
    assert drawn(axes, "where the model")[1][1::2] == pytest.approx(2 * np.sqrt(chances * (1 - chances) / 10))
