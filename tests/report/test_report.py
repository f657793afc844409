"""What the report says, for fits of every kind."""

import base64
import hashlib
import html
import json
import re
import shlex
import subprocess
import sys

import numpy as np
import pytest

import posterity
from posterity.api.reporting.report import TITLES
from posterity.cli.example import EXAMPLES


class Page:
    def __init__(self, path):
        self.source = path.read_text("utf-8")
        sections = re.findall(r"<section.*?</section>", self.source, re.DOTALL)
        texts = [" ".join(html.unescape(re.sub(r"<[^>]*>", " ", section)).split()) for section in sections]
        assert all(
            text.startswith(f"{at} {title}") for at, (text, title) in enumerate(zip(texts, TITLES, strict=True), 1)
        )
        self.parts = dict(enumerate(texts, 1))
        self.pictures = re.findall(r'<img alt="([^"]*)"', self.source)
        self.numbers = json.loads(base64.b64decode(re.search(r"application/json;base64,([^\"]*)", self.source)[1]))


@pytest.fixture
def page_of(tmp_path):
    return lambda result, **options: Page(result.report(tmp_path / "report.html", **options))


def test_the_eight_parts_of_a_regression(line, page_of):
    page = page_of(line, evidence=True)
    slope = line.summary()["slope"]
    assert "passed its checks" in page.parts[1]
    assert float(re.search(r"slope is (\S+)", page.parts[1])[1]) == pytest.approx(slope["mean"], abs=slope["mcse_mean"])
    assert "≥ 0" in page.parts[2] and "The model&#39;s graph" in page.pictures
    assert "prior" in page.parts[3] and "Posterior distributions: slope" in page.pictures
    assert "HDI of the mean line" in page.parts[4] and "HDI of a new observation" in page.parts[4]
    assert all(words in page.parts[5] for words in ("Posterior predictive", "Pareto k", "power scaling"))
    assert all(words in page.parts[6] for words in ("R-hat", "ESS", "Divergences"))
    assert "Log evidence" in page.parts[7] and "renormalised" in page.parts[7]
    assert hashlib.sha256((EXAMPLES / "calibration/standards.csv").read_bytes()).hexdigest() in page.parts[8]
    assert page.numbers["variables"]["slope"] == slope and "cannot be shown" not in page.source


def test_the_recorded_command_writes_the_same_page_again(run, tmp_path):
    files = EXAMPLES / "coin/logit.py", EXAMPLES / "coin/tosses.csv"
    assert run("fit", *files, "--report", "report.html").status == 0
    first = Page(tmp_path / "report.html")
    command = shlex.split(re.search(r"posterity fit .*? --seed \d+", first.parts[8])[0])
    assert run(*command[1:]).status == 0
    assert Page(tmp_path / "report.html").source == first.source


def test_a_saved_fit_keeps_its_command_and_gives_its_numbers(run, tmp_path):
    run("fit", EXAMPLES / "coin/coin.bug", EXAMPLES / "coin/tosses.csv", "--out", "fit.nc", "--seed", "3")
    numbers = run("report", "fit.nc", "--out", "report.html", "--evidence", "--json").json
    assert numbers["evidence"]["log_evidence"] == pytest.approx(-np.log(11 * 210))
    page = Page(tmp_path / "report.html")
    assert "--out fit.nc --seed 3" in page.parts[8] and "closed form" in page.parts[6]


def test_a_bugs_precision_is_shown_as_the_sd_that_it_means(page_of):
    fit = posterity.bugs("model { mu ~ dnorm(1, 0.01) T(0,)\n y ~ dnorm(mu, 4) }").fit({"y": 1.0}, seed=1)
    model = page_of(fit).parts[2]
    assert "normal(mean = 1, sd = 10), truncated below 0" in model and "y ~ normal(mean = mu, sd = 0.5)" in model


def test_a_replaced_prior_is_the_one_that_is_shown(example, page_of):
    fit = example("calibration/line.stan", "calibration/standards.csv", prior="slope ~ normal(2, 7)")
    assert "normal(mean = 2, sd = 7) --prior" in page_of(fit).parts[2]


def test_a_failed_run_says_so_beside_the_answer(example, page_of):
    fit = example("failure/flat.stan", "failure/seals.csv", draws=200)
    page = page_of(fit, evidence=True)
    assert "Do not rely" in page.parts[1] and all(warning.message in page.parts[1] for warning in fit.warnings)
    assert "flat and improper" in page.parts[2] and "improper" in page.parts[7]


@pytest.mark.parametrize("sampler", ["grid", "gibbs", "metropolis"])
def test_every_sampler(example, page_of, sampler):
    page = page_of(example("coin/coin.bug", "coin/tosses.csv", sampler=sampler))
    assert re.search(r"theta is 0\.4[012]", page.parts[1]) and "cannot be shown" not in page.source
    assert any("Metropolis walk" in title for title in page.pictures) == (sampler == "metropolis")


def test_draws_with_no_model(page_of):
    page = page_of(posterity.sample(lambda x: -x * x / 2, 0.0, seed=1))
    assert "only draws" in page.parts[2] and "Traces: x" in page.pictures


def test_a_saved_python_model_is_not_run_and_the_page_says_what_to_give(example, run, tmp_path):
    example("coin/logit.py", "coin/tosses.csv").save("fit.nc")
    assert run("report", "fit.nc", "--out", "report.html").status == 0
    assert "--model" in Page(tmp_path / "report.html").parts[2]
    assert run("report", "fit.nc", "--out", "report.html", "--model", EXAMPLES / "coin/logit.py").status == 0
    assert "cannot be shown" not in Page(tmp_path / "report.html").source


def test_only_the_model_of_a_python_file_is_shown(write, page_of):
    text = (EXAMPLES / "coin/coin.py").read_text() + "\nPRIVATE = 'not for the reviewer'\n"
    page = page_of(posterity.load(write("coin.py", text)).fit({"toss": [0, 1, 1]}))
    assert "def coin" in page.parts[2] and "reviewer" not in page.source


def test_a_check_adds_its_refits_and_simulations(line, page_of):
    page = page_of(line.check(prior="slope ~ normal(0, 1)", simulate=20))
    assert "Refitted with slope ~ normal(0, 1)" in page.parts[5] and "Ranks of the truth: slope" in page.pictures


def test_thousands_of_unknowns_make_a_short_page(page_of):
    text = """data { int N; vector[N] y; } parameters { real mu; vector[N] a; }
              model { mu ~ normal(0, 1); a ~ normal(mu, 1); y ~ student_t(5, a, 2); }"""
    y = np.random.default_rng(1).normal(0, 2, 2000)
    page = page_of(posterity.stan(text).fit({"N": len(y), "y": y}, draws=100, chains=2, seed=1))
    assert len(page.source) < 1e6 and page.source.count("<tr>") < 120 and len(page.pictures) < 25
    assert "1,995 more rows" in page.parts[3]


def test_the_page_never_replaces_an_input_and_never_loads_pyplot(run, write, tmp_path):
    data = write("tosses.html", {"N": 2, "toss": [0, 1]})
    assert "end its name in .html" in run("fit", EXAMPLES / "coin/coin.bug", data, "--report", "report.pdf").err
    assert "would be overwritten" in run("fit", EXAMPLES / "coin/coin.bug", data, "--report", data).err
    code = f"""import sys, posterity
posterity.load({str(EXAMPLES / "coin/coin.bug")!r}).fit({{"N": 2, "toss": [0, 1]}}).report("a.html")
assert "matplotlib.figure" in sys.modules and "matplotlib.pyplot" not in sys.modules"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_one_command_takes_the_ethanol_standards_to_the_finished_report(run, shared, tmp_path):
    standards = shared / "reference/gc_ethanol.csv"
    assert (
        run("calibrate", standards, "--unknown", "0.3", "--limit", "0.08", "--seed", "1", "--report", "a.html").status
        == 0
    )
    page = Page(tmp_path / "a.html")
    assert "row 4 (concentration 0.3," in page.parts[1] and "Without row 4" in page.parts[1]
    assert "slope 2." in page.parts[3] and "wider priors" in page.parts[5] and "cannot be shown" not in page.source
    assert "HDI of the mean line" in page.parts[4] and "HDI of a new observation" in page.parts[4]
    assert float(re.search(r"(-3\.\d+) ±", page.parts[7])[1]) == pytest.approx(-3.180, abs=0.04)
    (sample,) = page.numbers["samples"]
    assert sample["mean"] == pytest.approx(0.09750, abs=5 * sample["mcse_mean"])
    assert sample["probability_above_limit"] == pytest.approx(0.78705, abs=5 * sample["probability_error"])


def test_a_standard_that_is_left_out_is_on_record(standards, page_of):
    page = page_of(posterity.calibrate(standards, {"a": [0.5, 0.52], "b": 2.5}, leave_out=4, draws=500, seed=1))
    assert "Left out on request: row 4" in page.parts[1] and "extrapolated" in page.parts[1]
    assert "with every standard" in page.parts[5] and "leave_out=[4]" in page.parts[8]
