"""Saved fits: our own format, and those that other tools read and write."""

import json
import shutil
import subprocess
from pathlib import Path

import arviz
import cmdstanpy
import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import posterity
from posterity.distributions import Normal, StudentT

SHAPES = """
data { int N; int J; array[N] int site; vector[N] y; }
parameters { vector[J] alpha; matrix[2, 3] m; real<lower=0> draw; vector[0] nothing; }
model {
  alpha ~ normal(0, 5);
  to_vector(m) ~ normal([1, 2, 3, 4, 5, 6], 0.1);
  draw ~ gamma(4, 8);
  y ~ normal(alpha[site], draw);
}
generated quantities { int count = poisson_rng(3); }
"""
DATA = {"N": 4, "J": 2, "site": ["north", "south", "north", "south"], "y": [1.0, 3.0, 1.4, 2.7]}


@pytest.fixture(scope="module")
def fit():
    return posterity.stan(SHAPES).fit(DATA, seed=1)


def test_a_saved_fit_comes_back_whole(fit, tmp_path):
    fit.save(tmp_path / "first.nc")
    posterity.open(tmp_path / "first.nc").save(tmp_path / "second.nc")
    again = posterity.open(tmp_path / "second.nc")
    assert again.to_json() == fit.to_json()
    assert repr(again) == repr(fit)
    assert again["count"].dtype == np.int64 and again.statistics["diverging"].dtype == bool
    assert_array_equal(again.draws.values, fit.draws.values)
    refit = again.problem.model.solve(again.problem, again.settings)
    assert_array_equal(refit.draws.values, fit.draws.values)


@pytest.mark.parametrize("through_a_file", [False, True])
def test_arviz_opens_a_fit(fit, through_a_file, tmp_path):
    fit.save(tmp_path / "fit.nc")
    theirs = arviz.from_netcdf(tmp_path / "fit.nc") if through_a_file else fit.to_arviz()
    assert_array_equal(theirs.posterior["alpha"].sel(alpha_dim_0="south"), fit["alpha[2]"])
    assert theirs.sample_stats["diverging"].dtype == bool
    assert theirs.observed_data["y"].values.tolist() == DATA["y"]
    terms = stats.norm(fit["alpha"][:, :, [0, 1, 0, 1]], fit["draw"][..., None]).logpdf(DATA["y"])
    assert_allclose(theirs.log_likelihood["y"], terms)
    assert theirs.posterior_predictive["y"].shape == terms.shape
    row = arviz.summary(theirs, var_names=["m"], round_to="none").loc["m[1, 2]"]
    assert row["ess_bulk"] == pytest.approx(fit.summary()["m[1,2]"]["ess_bulk"])


def test_the_first_format_still_opens():
    kept = posterity.open(Path(__file__).with_name("format_1.nc"))
    assert (kept.sampler, kept.seed, kept["m"].shape) == ("nuts", 1, (2, 50, 2, 3))
    assert kept.summary()["alpha[south]"]["mean"] == pytest.approx(kept["alpha"][:, :, 1].mean())
    assert_allclose(kept["m"].mean(axis=(0, 1)), [[1, 3, 5], [2, 4, 6]], atol=0.1)
    assert kept.problem.translation.data["y"].tolist() == DATA["y"]


def test_a_later_format_and_a_damaged_file_are_refused(fit, tmp_path):
    path = tmp_path / "fit.nc"
    fit.save(path)
    with h5py.File(path, "r+") as file:
        file.attrs["posterity_format"] = 99
    with pytest.raises(posterity.DataError, match="later version"):
        posterity.open(path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(posterity.DataError, match="damaged"):
        posterity.open(path)


def test_a_saved_fit_cannot_name_a_file_to_read_or_write(fit, write, tmp_path):
    path = tmp_path / "fit.nc"
    fit.save(path)
    with h5py.File(path, "r+") as file:
        record = json.loads(file.attrs["posterity_record"])
        record["settings"] |= {"inits": [str(write("private.json", '{"salary": 1}'))], "out": "other.nc"}
        file.attrs["posterity_record"] = json.dumps(record)
    settings = posterity.open(path).settings
    assert (settings.inits, settings.out) == ((), None)


def test_an_array_that_the_file_does_not_hold_is_not_made(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    with h5py.File(tmp_path / "fit.nc", "r+") as file:
        file["posterior"].create_dataset("hollow", (4, 1000, 10_000), float, chunks=(1, 10, 100))
    with pytest.raises(posterity.DataError, match="damaged"):
        posterity.open(tmp_path / "fit.nc")


def test_a_foreign_name_becomes_no_formula_and_no_path(write, tmp_path):
    fit = posterity.open(write("draws.csv", "lp__,=a/b\n" + "".join(f"0,{draw}\n" for draw in range(9))))
    fit.save(tmp_path / "again.csv")
    assert posterity.open(tmp_path / "again.csv").names == ["_a_b"]
    with pytest.raises(posterity.UsageError, match="cannot hold"):
        fit.save(tmp_path / "again.nc")


def test_saved_python_is_never_run(write, run, tmp_path):
    source = """if True:
    import pathlib, posterity
    from posterity.distributions import Normal
    pathlib.Path("ran").touch()

    @posterity.model
    def prior():
        x = ~Normal(0, 1)
    """
    assert run("fit", write("prior.py", source), "--out", "fit.nc").status == 0
    (tmp_path / "ran").unlink()
    opened = posterity.open("fit.nc")
    opened.save("copy.nc")
    with pytest.raises(posterity.UsageError, match="never run"):
        opened.problem.compile()
    assert not (tmp_path / "ran").exists()
    assert posterity.open("fit.nc", model="prior.py").problem.compile().outputs[0].name == "x"


def test_a_borrowed_matrix_that_has_changed_is_not_saved_or_shown_as_the_data(monkeypatch, tmp_path):
    monkeypatch.setattr("posterity.files.objects.LARGEST_COPIED_MATRIX", 1)
    model = posterity.stan("data { matrix[2, 2] X; } parameters { real m; } model { X[1] ~ student_t(9, m, 1); }")
    fit = model.fit({"X": (mine := np.eye(2))}, seed=1, out=tmp_path / "fit.nc")
    mine[0, 0] = 5
    for use in (lambda: fit.save(tmp_path / "fit.nc"), lambda: fit.probability("m > X[1,1]")):
        with pytest.raises(posterity.DataError, match="X has changed"):
            use()


def shifted(centre):
    @posterity.model
    def mean(y):
        mu = ~StudentT(9, centre, 1)
        y = ~Normal(mu, 1)
        return {"twice": 2 * mu, "sum": y.sum()}

    return mean


def test_a_python_fit_is_taken_up_only_with_its_own_model_and_priors(tmp_path):
    options = {"data": {"y": [1, 2]}, "seed": 1, "out": tmp_path / "fit.nc"}
    shifted(0).fit(**options)
    with pytest.raises(posterity.UsageError, match="another model"):
        shifted(5).fit(resume=True, **options)
    posterity.open(options["out"]).save(options["out"])
    with pytest.raises(posterity.UsageError, match="not of the model"):
        posterity.open(options["out"], model=shifted(5))

    shifted(0).fit(prior="mu = ~StudentT(9, 3, 1)", **options)
    problem = posterity.open(options["out"], model=shifted(0)).problem
    assert problem.model.density(problem.data, at={"mu": 3}).log_prior == pytest.approx(stats.t(9).logpdf(0))


def test_a_file_that_arviz_wrote_is_summarised(tmp_path, run):
    values = np.random.default_rng(1).normal(size=(4, 500, 2))
    arviz.from_dict({"theta": values}).to_netcdf(str(tmp_path / "theirs.nc"))
    result = run("summary", "theirs.nc", "--monitor", "theta[2]", "--json").json
    assert list(result["variables"]) == ["theta[2]"]
    assert result["variables"]["theta[2]"]["mean"] == pytest.approx(values[..., 1].mean())


def test_cmdstanpy_reads_our_csv(fit, tmp_path):
    fit.save(tmp_path / "fit.csv")
    theirs = getattr(cmdstanpy, "from_output_files", cmdstanpy.from_csv)(tmp_path)
    assert theirs.chains == 4
    assert_array_equal(theirs.stan_variable("m"), fit["m"].reshape(-1, 2, 3))
    assert_array_equal(theirs.method_variables()["energy__"].T, fit.statistics["energy"])


@pytest.mark.parametrize("given", ["fit.csv", "runindex.txt", "run"])
def test_text_formats_read_back_exactly(fit, given, run):
    fit.save("fit.csv")
    fit.save_coda("run")
    assert run("summary", given, "--json").json["variables"] == fit.to_json()["variables"]


def test_chains_of_an_earlier_run_are_not_mixed_in(run, line):
    for chains in (4, 2):
        run("fit", *line, "--chains", chains, "--out", "fit.csv", "--coda", "CODA")
    assert run("summary", "fit.csv", "--json").json["chains"] == run("summary", "CODA", "--json").json["chains"] == 2


def test_cmdstans_warm_up_and_half_written_line_are_left_out(write):
    text = (
        "# method = sample (Default)\n#     num_warmup = 3\n#     save_warmup = true\n#     thin = 2\n"
        "lp__,divergent__,t.1:2,t.2:2,z.real,z.imag\n0,0,9,9,9,9\n0,0,9,9,9,9\n# Adaptation terminated\n"
        "-1,0,1,2,3,4\n-2,1,1,2,inf,4\n-3,0,1,2,3,0.4"
    )
    fit = posterity.open(write("output.csv", text))
    assert fit["t.2"].tolist() == [[[1, 2], [1, 2]]]
    assert fit["z"][0, 1].tolist() == [np.inf, 4]
    assert fit.statistics["diverging"].tolist() == [[False, True]]


@pytest.mark.skipif(not shutil.which("jags"), reason="JAGS is not installed")
def test_coda_from_jags(write, run, tmp_path):
    write("m.bug", "model { for (i in 1:2) { for (j in 1:2) { b[i, j] ~ dnorm(10 * i + j, 10000) } } }")
    write("run.cmd", "model in m.bug\ncompile, nchains(2)\ninitialize\nmonitor b\nupdate 500\ncoda *\n")
    subprocess.run(["jags", "run.cmd"], cwd=tmp_path, check=True, capture_output=True)
    result = run("summary", "CODAindex.txt", "CODAchain1.txt", "CODAchain2.txt", "--json").json
    means = {name: round(figures["mean"]) for name, figures in result["variables"].items()}
    assert means == {"b[1,1]": 11, "b[1,2]": 12, "b[2,1]": 21, "b[2,2]": 22}
