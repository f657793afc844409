"""The command line and the Python calls, as users meet them."""

import inspect
import math
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import posterity
from posterity.cli.main import COMMANDS

FIGURES = {"mean", "sd", "mcse_mean", "hdi_low", "hdi_high", "ess_bulk", "ess_tail", "rhat"}
COIN = "data { int n; int k; } parameters { real<lower=0, upper=1> p; } model { p ~ beta(1, 1); k ~ binomial(n, p); }"


def test_fit_finds_a_known_posterior(run, write):
    model = write("coin.stan", COIN)
    result = run("fit", model, "--set", "n=10", "--set", "k=4", "--sampler", "nuts", "--seed", 1, "--json").json
    p = result["variables"]["p"]
    assert abs(p["mean"] - 5 / 12) < 5 * p["mcse_mean"]
    assert set(p) == FIGURES
    assert (result["sampler"], result["seed"], result["parameters"], result["warnings"]) == ("nuts", 1, ["p"], [])
    assert result["gradients"] > 4000 and set(result["timing"]) == {"compile", "sampling"}


def test_python_gives_the_commands_numbers_and_a_fresh_seed_repeats(run, line):
    result = run("fit", *line, "--json").json
    fit = posterity.load(line[0]).fit(line[1], seed=result["seed"], cores=1)
    assert fit.to_json()["variables"] == result["variables"]
    assert fit["b"].shape == (4, result["draws"])
    assert fit.to_frame()["b"].mean() == pytest.approx(result["variables"]["b"]["mean"])
    assert "<table>" in fit._repr_html_() and "at_two" in repr(fit)


def test_monitor_narrows_the_report(run, line):
    result = run("fit", *line, "--monitor", "at_two,b", "--seed", 1, "--json").json
    assert (set(result["variables"]), result["parameters"]) == ({"b", "at_two"}, ["a", "b", "s"])


def test_a_long_table_stays_short_and_shows_every_unknown(run, write):
    model = write(
        "wide.stan",
        """parameters { vector[100] z; real last; } model { z ~ std_normal(); last ~ std_normal(); }
           generated quantities { vector[100] twice = 2 * z; }""",
    )
    lines = run("fit", model, "--seed", 1).out.splitlines()
    assert len(lines) < 40 and any(line.startswith("last") for line in lines)
    assert "twice[100]" in run("fit", model, "--seed", 1, "--all").out


def test_each_chain_starts_from_its_own_inits(write):
    model = posterity.stan("parameters { real x; } model { x ~ uniform(777, 778); 777 ~ normal(x, 1); }")
    good, bad = write("good.R", "x <- 777.5"), write("bad.json", {"x": 123.25})
    with pytest.raises(posterity.Error, match="123.25"):
        model.fit(chains=2, inits=[good, bad], sampler="nuts")
    with pytest.warns(posterity.PosterityWarning):
        fit = model.fit(chains=2, inits=good, sampler="nuts", seed=1, draws=10)
    assert (np.abs(fit["x"] - 777.5) <= 0.5).all()


def test_starting_values_for_no_unknown_are_not_passed_over(line):
    with pytest.warns(posterity.PosterityWarning, match="starting values of slope were not used"):
        posterity.load(line[0]).fit(line[1], inits={"slope": 2}, seed=1)


def test_warnings_go_to_standard_error_and_into_the_json(run, line):
    outcome = run("fit", *line, "--draws", 20, "--seed", 1, "--json")
    assert "not_converged" in [warning["kind"] for warning in outcome.json["warnings"]]
    assert outcome.err.startswith("warning: ")


def test_a_prior_is_replaced(run, line):
    result = run("fit", *line, "--prior", "a ~ normal(3, 0.001)", "--seed", 1, "--json").json
    assert result["variables"]["a"]["mean"] == pytest.approx(3, abs=0.001)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["fit"], "required: MODEL"),
        (["fot"], "no command called 'fot'"),
        (["fit", "absent.stan"], "cannot read absent.stan"),
        (["fit", "line.csv", "line.stan"], "give the model first"),
        (["fit", "line.stan"], "line.stan:1:"),
        (["fit", "line.stan", "line.csv", "--chains", "0"], "chains must be"),
        (["fit", "line.stan", "line.csv", "--draws", "many"], "--draws"),
        (["fit", "line.stan", "line.csv", "--sampler", "hmc"], "no sampler called 'hmc'"),
        (["fit", "line.stan", "line.csv", "--sampler", "nuts", "--bins", "5"], "only to the grid sampler"),
        (["fit", "line.stan", "line.csv", "--monitor", "c"], "no variable called c"),
        (["fit", "line.stan", "line.csv", "--set", "N"], "NAME=VALUE"),
        (["fit", "line.stan", "line.csv", "--set", "N=5"], "x has the wrong size"),
        (["fit", "line.stan", "line.csv", "--column", "x=dose"], "no column 'dose'"),
        (["fit", "line.stan", "line.csv", "--out", "fit.txt"], "cannot be saved"),
        (["fit", "line.stan", "line.csv", "--out", "line.csv"], "is an input"),
        (["fit", "line.stan", "line.csv", "--out", "absent/fit.nc", "--draws", "1000000"], "cannot write"),
        (["fit", "line.stan", "line.csv", "--draws", "100000000000"], "memory"),
        (["fit", "line.stan", "line.csv", "--resume"], "--out"),
        (["density", "line.stan", "line.csv"], "no value for a"),
        (["summary", "line.csv"], "not CmdStan output"),
        (["summary", "absent.nc"], "cannot read"),
        (["summary", "line.stan"], "no draws were found"),
        (["example", "nothing"], "no example called"),
    ],
)
def test_a_users_fault_is_a_message_and_status_two(arguments, words, run, line):
    outcome = run(*arguments)
    assert (outcome.status, outcome.out) == (2, "")
    assert words in outcome.err


def test_a_misspelt_keyword_is_refused(line):
    with pytest.raises(posterity.UsageError, match="did you mean 'chains'"):
        posterity.load(line[0]).fit(line[1], chain=2)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(name, run):
    outcome = run(name, "--help")
    assert outcome.status == 0 and f"posterity {name}" in outcome.out
    assert name in run().out


def test_every_public_name_and_method_exists():
    assert all(getattr(posterity, name) for name in dir(posterity))
    assert all(callable(getattr(posterity.Model, name)) for name in ("fit", "density", "optimize", "evidence", "graph"))
    assert inspect.getmembers(posterity.Fit) and "posterior" in posterity.Model.fit.__doc__


def test_an_example_is_copied_and_never_over_the_users_changes(run, tmp_path):
    assert "calibration" in run("example", "--json").json["examples"]
    assert run("example", "calibration").status == run("example", "calibration").status == 0
    (tmp_path / "calibration" / "line.stan").write_text("mine")
    assert run("example", "calibration").status == 2
    assert (tmp_path / "calibration" / "line.stan").read_text() == "mine"


def test_a_plain_fit_imports_no_heavy_library(line):
    script = """if True:
        import sys
        from posterity.cli.main import run
        assert run(["fit", *sys.argv[1:]]) == 0
        print({"pandas", "scipy", "numba", "h5py", "rich", "matplotlib", "pyarrow"} & set(sys.modules))"""
    posterity.load(line[0]).fit(line[1], seed=1)  # The samplers are compiled once for each installation.
    process = subprocess.run([sys.executable, "-c", script, *line], capture_output=True, text=True, check=True)
    assert process.stdout.splitlines()[-1] == "set()"


def test_density_has_all_constants_and_no_jacobian(run, line, write):
    x, y = np.loadtxt(line[1], delimiter=",", skiprows=1).T
    result = run("density", *line, "--at", write("at.json", {"a": 1, "b": 2, "s": 0.5}), "--json").json
    prior = stats.norm(0, 5).logpdf([1, 2]).sum() + stats.gamma(4, scale=1 / 8).logpdf(0.5)
    likelihood = stats.norm(1 + 2 * x, 0.5).logpdf(y).sum()
    assert [result[part] for part in ("log_prior", "log_likelihood", "log_density")] == pytest.approx(
        [prior, likelihood, prior + likelihood]
    )
    assert result["gradient"]["a"] == pytest.approx(-1 / 25 + (y - 1 - 2 * x).sum() / 0.25)

    at = write("at.json", {"a": 1, "b": 2, "s": math.log(0.5)})
    free = run("density", *line, "--at", at, "--unconstrained", "--json").json
    assert free["log_density"] == pytest.approx(result["log_density"] + math.log(0.5))
    assert free["log_likelihood"] == pytest.approx(likelihood)
    assert free["gradient"]["s"] == pytest.approx(0.5 * result["gradient"]["s"] + 1)


def test_a_gradient_has_the_shape_of_its_variable():
    model = posterity.stan(
        "parameters { matrix[2, 3] m; simplex[3] w; } model { to_vector(m) ~ std_normal(); w ~ dirichlet([2, 3, 4]'); }"
    )
    m, w = np.arange(6.0).reshape(2, 3), np.array([0.2, 0.3, 0.5])
    gradient = model.density(at={"m": m, "w": w}).gradient
    np.testing.assert_allclose(gradient["m"], -m)
    np.testing.assert_allclose(gradient["w"], np.array([1, 2, 3]) / w)
    assert model.density(at={"m": m, "w": [0, 0]}, unconstrained=True).gradient["w"].shape == (2,)


def test_density_of_an_array_that_is_partly_observed():
    model = posterity.bugs(
        "model { for (i in 1:3) { x[i] ~ dnorm(0, 1) }\n k ~ dpois(2)\n y ~ dnorm(sum(x[]) + k, 1) }"
    )
    result = model.density({"x": [None, 1, None], "y": 0}, at={"x": [0.5, None, 2], "k": 3})
    normal = stats.norm.logpdf([0.5, 1, 2, 6.5]).sum()
    assert result.log_density == pytest.approx(normal + stats.poisson(2).logpmf(3))
    assert result.to_json()["gradient"] == {"x": [-7, None, -8.5], "k": None}


def test_a_point_outside_the_support_is_explained(run, line, write):
    outcome = run("density", *line, "--at", write("at.json", {"a": 1, "b": 2, "s": -1}), "--json")
    assert outcome.json["log_density"] is None
    assert "line.stan:2:" in outcome.err
