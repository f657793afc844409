"""The package works when it is installed away from the checkout, read-only, with no compiler to be found."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]
OPTIONS = ["--sampler", "nuts", "--seed", "1", "--json", "--report", "report.html"]

MODELS = {
    "coin.stan": "data { int k; } parameters { real<lower=0, upper=1> p; } model { k ~ binomial(10, p); }",
    "coin.bug": "model { p ~ dbeta(1, 1)\n k ~ dbin(p, 10) }",
    "coin.py": """import posterity
from posterity.distributions import Beta, Binomial

@posterity.model
def coin(k):
    p = ~Beta(1, 1)
    k = ~Binomial(10, p)
""",
}


def built_wheel(folder):
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


def git_url(folder):
    if not (ROOT / ".git").exists() or not shutil.which("git"):
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [built_wheel, git_url])
def test_an_installed_copy_fits_each_language(source, tmp_path, write):
    site = tmp_path / "site"
    subprocess.run([*PIP, "install", *OFFLINE, "--target", site, source(tmp_path)], check=True)
    installed = set(site.rglob("*"))
    for path in [site, *installed]:
        path.chmod(path.stat().st_mode & 0o555)

    def call(*arguments):
        environment = os.environ | {"PYTHONPATH": str(site), "PATH": str(site / "bin")}
        process = subprocess.run(arguments, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        return process.stdout

    assert call(sys.executable, "-c", "import posterity; print(posterity.__file__)").startswith(str(site))
    for name, text in MODELS.items():
        output = call("posterity", "fit", write(name, text), "--set", "k=4", *OPTIONS)
        assert (tmp_path / "report.html").read_text("utf-8").count("<img") >= 3
        (tmp_path / "report.html").unlink()
        p = json.loads(output)["variables"]["p"]
        assert abs(p["mean"] - 5 / 12) < 5 * p["mcse_mean"]
    call("posterity", "example", "calibration")
    call("posterity", "fit", "calibration/line.stan", "calibration/standards.csv", "--out", "fit.nc")
    call("posterity", "report", "fit.nc", "--out", "report.html")
    assert "cannot be shown" not in (tmp_path / "report.html").read_text("utf-8")
    call("posterity", "graph", "calibration/line.stan", "--out", "graph.svg")
    call("posterity", "plot", "coin", "--out", "coin.png")
    assert set(site.rglob("*")) == installed  # Permissions do not bind root, so look as well.
