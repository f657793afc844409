"""The laboratory's job, against exact answers and NIST's certified values."""

import numpy as np
import pytest

import posterity
from posterity.api.calibration.standards import read

X = np.array([0, 1, 2, 4, 6, 8, 10.0]).repeat(2)
NOISE = np.random.default_rng(3).standard_normal(len(X))
QUICK = {"seed": 1, "draws": 1000}


def kinds(result):
    return [warning.kind for warning in result.warnings]


def test_ethanol(ethanol):
    result = posterity.calibrate(ethanol, {"low": 0.3, "high": 0.7}, limit=0.25, seed=1)
    exact = {"low": (0.09750, 0.03958, 0.15203, 0.00127), "high": (0.25790, 0.20155, 0.31388, 0.65464)}
    for name, (mean, low, high, chance) in exact.items():
        found = result[name].result
        assert found.mean == pytest.approx(mean, abs=5 * found.mcse)
        assert (found.low, found.high) == pytest.approx((low, high), abs=0.004)
        assert found.probability == pytest.approx(chance, abs=5 * found.probability_error)
        assert list(result[name].variants) == ["without row 4", "wider priors", "narrower priors"]
    assert result.standards.suspect.tolist() == [False, False, False, True, False, False]
    assert result.standards.studentised[3] == pytest.approx(8.28, abs=0.005)
    assert kinds(result) == ["influential"] and "row 4 (concentration 0.3" in result.warnings[0].message
    bands = result.bands
    assert np.interp(0.3, bands.grid, bands.mean.low) == pytest.approx(0.75240, abs=0.005)
    assert np.interp(0.3, bands.grid, bands.new.high) == pytest.approx(0.94303, abs=0.012)

    case = ethanol.parents[1] / "cases" / "seed-ethanol-stan"
    by_quadrature = posterity.load(case / "model.stan").evidence(case / "data.csv", method="quadrature", seed=1)
    assert result.evidence[0].log_evidence == pytest.approx(by_quadrature.log_evidence, abs=0.05)

    without = posterity.calibrate(ethanol, 0.7, limit=0.25, leave_out=4, seed=1)
    assert without.samples[0].result.mean == result["high"].variants["without row 4"].mean
    assert "Left out on request: row 4" in str(without) and without.to_json()["left_out"] == [4]
    assert "x_mean = 0.2583333" in without.source


def test_norris(shared):
    line = posterity.calibrate(shared / "reference" / "norris.csv", seed=1).line
    # A flat prior on the noise, and not on its log, leaves 33 degrees of freedom.
    for name, value, error in (("intercept", -0.262323073774, 0.232818234), ("slope", 1.00211681802, 0.000429796848)):
        assert line[name].mean == pytest.approx(value, abs=5 * line[name].mcse)
        assert line[name].sd == pytest.approx(error * np.sqrt(34 / 31), rel=0.03)


def test_replicates_extrapolation_and_far_probabilities():
    standards = {"concentration": X, "response": 1 + 2 * X + 0.1 * NOISE}
    samples = {"one": 11, "four": [11.05, 10.95, 11, 11], "far": 61, "mixed": [5, 11]}
    result = posterity.calibrate(standards, samples, limit=20, **QUICK)
    assert result["four"].result.sd < 0.7 * result["one"].result.sd
    assert result["far"].extrapolated and result["far"].result.mean == pytest.approx(30, abs=0.5)
    assert 0 < result["one"].result.probability < 0.001 and 0.999 < result["far"].result.probability < 1
    assert "< 0.001" in str(result) and "> 0.999" in str(result)
    assert any("replicates of mixed" in each.message for each in result.warnings)


def test_a_response_that_the_curve_cannot_give_has_no_result():
    standards = {"concentration": X, "response": 1 + 2 * X + 0.1 * NOISE}
    result = posterity.calibrate(standards, {"blank": 0.85, "wrong": -5}, limit=0.2, **QUICK)
    assert list(result.unexplained) == ["wrong"] and "wrong has no result" in str(result)
    assert [sample.name for sample in result.samples] == ["blank"] and result["blank"].result.probability < 0.05


def test_a_falling_response():
    result = posterity.calibrate({"dose": X, "signal": 30 - 2 * X + 0.1 * NOISE}, 24, **QUICK)
    assert result.samples[0].result.mean == pytest.approx(3, abs=0.1)
    assert result.line["slope"].mean == pytest.approx(-2, abs=0.03) and not result.warnings


def test_a_bent_curve_is_noticed_and_can_be_chosen():
    standards = {"x": X, "y": 3 * X - 0.1 * X**2 + 0.05 * NOISE}
    assert "misfit" in kinds(posterity.calibrate(standards, **QUICK))
    result = posterity.calibrate(standards, 18.9, curve="quadratic", **QUICK)
    # Past its top at 15, the curve gives this response again at 21.
    assert result.samples[0].result.mean == pytest.approx(9, abs=0.15) and not result.warnings
    assert result.line["curvature"].mean == pytest.approx(-0.1, abs=0.01) and result.evidence[0].probability > 0.999


def test_a_turn_among_the_standards_is_warned_of_and_a_narrower_prior_keeps_the_sample():
    standards = {"x": X, "y": 16 * X - X**2 + 0.1 * NOISE}
    result = posterity.calibrate(standards, 59, curve="quadratic", range=(0, 8), **QUICK)
    assert any("turns at about 8" in each.message or "turns at about 7.9" in each.message for each in result.warnings)
    assert result.samples[0].variants["narrower priors"].mean == pytest.approx(8 - 5**0.5, abs=0.1)


def test_growing_noise_wins_where_it_is_true():
    x = np.linspace(1, 100, 40)
    y = x * (1 + 0.05 * np.random.default_rng(1).standard_normal(40))
    result = posterity.calibrate({"x": x, "y": y}, [5, 90], noise="growing", compare=True, **QUICK)
    assert max(result.evidence, key=lambda each: each.probability).name == "line with growing noise"
    assert result.samples[1].result.sd > 5 * result.samples[0].result.sd


@pytest.mark.parametrize(("curve", "noise"), [("line", "constant"), ("quadratic", "growing")])
def test_a_sample_read_from_the_standards_draws_is_as_if_fitted_with_them(curve, noise):
    response = 1 + 3 * X - 0.05 * X**2 + 0.1 * (1 + X) * NOISE
    result = posterity.calibrate({"x": X, "y": response}, [[20.5, 21.5]], curve=curve, noise=noise, limit=8, **QUICK)
    data = {"N": len(X), "concentration": X, "response": response, "R": 2, "replicates": [20.5, 21.5]}
    joint, found = posterity.stan(result.source).fit(data, seed=2, draws=5000), result.samples[0].result
    expected = joint.summary()["unknown"]
    assert found.mean == pytest.approx(expected["mean"], abs=5 * np.hypot(found.mcse, expected["mcse_mean"]))
    assert (found.low, found.high) == pytest.approx((expected["hdi_low"], expected["hdi_high"]), abs=0.4 * found.sd)
    assert found.probability == pytest.approx((joint["unknown"] > 8).mean(), abs=6 * found.probability_error)


def test_the_printed_model_gives_the_same_answer(run, write):
    rows = [f"std;{x:g};{y:.4f}".replace(".", ",") for x, y in zip(X, 1 + 2 * X + 0.1 * NOISE, strict=True)]
    write("run.csv", "\n".join(["Name;Conc (mg/L);Peak area", *rows, "A;;7,1", "A;;6,9"]))
    write("more.csv", "sample,Peak area\nB,9\nC,3\nB,9.1\n")
    options = ["--seed", "1", "--draws", "1000"]
    samples = run("calibrate", "run.csv", "more.csv", "--unknown", "D=5,5.1", *options, "--json").json["samples"]
    assert [(each["name"], len(each["responses"])) for each in samples] == [("A", 2), ("B", 2), ("C", 1), ("D", 2)]
    model = posterity.stan(run("calibrate", "run.csv", "--print-model", *options).out)
    data = {
        "N": 14,
        "concentration": X,
        "response": (1 + 2 * X + 0.1 * NOISE).round(4),
        "R": 2,
        "replicates": [7.1, 6.9],
    }
    assert model.fit(data, seed=1).summary()["unknown"]["mean"] == pytest.approx(samples[0]["mean"], abs=0.005)


def test_rows_are_not_taken_for_what_they_are_not(run, write):
    typed = write("typed.csv", "Type,conc,area\nStd,1,2\nStd,2,4.1\nStd,3,5.9\nUnknown,,3\nUnknown,,5\n")
    named = write("named.csv", "name,conc,area\nstd 1,1,2\nstd 2,,4.1\nstd 3,3,5.9\nA,,3\n")
    assert list(read(typed, None, {}, None).samples) == ["row 4", "row 5"]
    assert "no conc in std 2" in read(named, None, {}, None).warnings[0].message


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        ("x,y\n1,2\n2,4.1\n", [], "at least 3 standards"),
        ("x,y\n1,2\n2,4\n3,6\n", [], "exactly on a line"),
        ("x,y\n1,2\n2,\n3,6.1\n4,8\n", [], "row 2 of the standards is incomplete"),
        ("a,b,c\n1,2,3\n2,4,1\n3,6.1,2\n", [], "--column concentration="),
        ("x,y\n1,2\n2,n.d.\n3,6.1\n4,8\n", [], "n.d."),
        (None, ["--leave-out", "0.3"], "is in row 3"),
        (None, ["--unknown", "0,7"], "with a point"),
        (None, ["--unknown", "high"], "takes numbers"),
        (None, ["--limit", "-1"], "not inside the prior's range"),
        (None, ["--range", "3,1"], "two rising numbers"),
        (None, ["--curve", "cubic"], "line or quadratic"),
    ],
)
def test_faults(run, write, table, options, cause):
    write("s.csv", table or "x,y\n0.1,2\n0.2,4.1\n0.3,5.9\n0.4,8\n")
    result = run("calibrate", "s.csv", *options)
    assert result.status == 2 and cause in result.err


def test_remote_draws_do_not_decide_the_sd():
    """By quadrature the sd is about 9, through a mass of 1e-5, and 2.83 with the outer 0.1% moved in."""
    x, errors = np.geomspace(1, 1e4, 12), np.random.default_rng(1).normal(size=33)[21:]
    for seed in (2, 3):
        result = posterity.calibrate({"x": x, "y": x * (1 + 0.05 * errors)}, 30, noise="growing", seed=seed)
        found = result.samples[0].result
        assert found.sd == pytest.approx(2.83, rel=0.25)
        assert found.sd_clipped == ("Remote tails" in str(result))


def test_names_that_read_as_one_number_are_not_taken_for_replicates(tmp_path):
    (tmp_path / "samples.csv").write_text("sample,response\n1.1,5\n1.10,9\n")
    with pytest.raises(posterity.Error, match=r"1\.10"):
        posterity.calibrate({"x": X, "y": 2 * X + NOISE}, tmp_path / "samples.csv", **QUICK)
