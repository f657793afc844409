"""Small BUGS models, run by posterity and by JAGS."""

import math
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

import posterity
from posterity.compiler.model import compile_model
from posterity.errors import Source
from posterity.languages.bugs import read

NA = math.nan


def whole(text):
    return text if "model" in text else f"model {{\n{text}\n}}"


def translate(text, **data):
    return read(Source("m.bug", whole(text))).translate({name: np.array(value, float) for name, value in data.items()})


def outputs_of(model, positions, seed=1):
    rows, found, start = model.write(positions, np.random.default_rng(seed)), {}, 0
    for output in model.outputs:
        size = math.prod(output.shape)
        found[output.name], start = rows[:, start : start + size].reshape(-1, *output.shape), start + size
    return found


def forward(text, count=1, /, **data):
    """Draws of a model that has no unknowns for a sampler."""
    translation = translate(text, **data)
    model = compile_model(translation.program, translation.data)
    assert model.dimension + model.held == 0
    return outputs_of(model, np.empty((count, 0)))


def at(text, point, /, **data):
    """The log density, with no Jacobian, and the outputs, where the unknowns have these values."""
    translation = translate(text, **data)
    model = compile_model(translation.program, translation.data, jacobian=False)
    position = model.unconstrain({**translation.starts, **point}, np.zeros(model.dimension + model.held))
    return model.log_density_gradient(position)[0], {k: v[0] for k, v in outputs_of(model, position[None]).items()}


def fit(text, options=None, /, **data):
    return posterity.bugs(whole(text)).fit(data, **{"seed": 1, "draws": 2000, "cores": 1, **(options or {})})


def assert_moments(result, name, mean, sd):
    figures = result.to_json()["variables"][name]
    assert figures["mean"] == pytest.approx(mean, abs=5 * figures["mcse_mean"] + 1e-9)
    # The sd of a sample sd, for a kurtosis of up to 9, is sd * sqrt(2 / n).
    assert figures["sd"] == pytest.approx(sd, rel=5 * math.sqrt(2 / (figures["ess_bulk"] or 1e6)))


def jags(text, monitors, iterations=1, /, **data):
    """The draws of each element, by its label. Skips the test where JAGS is not installed."""
    if not shutil.which("jags"):
        pytest.skip("needs JAGS")
    lines = []
    for name, value in data.items():
        value = np.array(value, float)
        numbers = ", ".join("NA" if math.isnan(x) else repr(x) for x in value.ravel("F").tolist())
        sizes = ", ".join(map(str, value.shape))
        lines.append(
            f'"{name}" <- ' + (f"structure(c({numbers}), .Dim = c({sizes}))" if value.ndim > 1 else f"c({numbers})")
        )
    script = [f"load {module}" for module in ("dic", "glm", "mix", "msm")]
    script += ['model in "m.bug"', *['data in "d.R"'] * bool(data), "compile", "initialize"]
    script += [*(f"monitor {name}" for name in monitors), f"update {iterations}", "coda *", "exit\n"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, content in (("m.bug", [whole(text)]), ("d.R", lines), ("run.cmd", script)):
            (folder / file).write_text("\n".join(content) + "\n")
        run = subprocess.run(["jags", "run.cmd"], cwd=folder, capture_output=True, text=True, check=False, timeout=60)
        assert (folder / "CODAindex.txt").exists(), run.stdout + run.stderr
        values = np.loadtxt(folder / "CODAchain1.txt", usecols=1, ndmin=1)
        index = [line.split() for line in (folder / "CODAindex.txt").read_text().splitlines()]
    return {label: values[int(first) - 1 : int(last)] for label, first, last in index}
