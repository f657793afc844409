"""A model with one pass on and with it off."""

import numpy as np
import pytest

import posterity
from posterity.compiler.model import compile_model
from posterity.compiler.passes import PASS_NAMES, apply_passes


def model_of(text):
    return posterity.bugs(text) if "~ d" in text and "parameters" not in text else posterity.stan(text)


def off_and_on(name, text, **data):
    translation = model_of(text).definition.translate({key: np.array(value, float) for key, value in data.items()})
    return translation, apply_passes(translation, set(PASS_NAMES) - {name})


def compiled(translation, **options):
    return compile_model(translation.program, translation.data, **options)


def density(model, **point):
    position = model.unconstrain({name: np.array(value) for name, value in point.items()}, np.zeros(model.dimension))
    return model.log_density_gradient(position)[0]


def assert_same_posterior(name, text, labels, **data):
    fits = [model_of(text).fit(data, seed=2, draws=2000, cores=1, sampler="nuts", no_pass=off) for off in ([], [name])]
    for label in labels:
        on, off = (each.to_json()["variables"][label] for each in fits)
        assert on["mean"] == pytest.approx(off["mean"], abs=5 * np.hypot(on["mcse_mean"], off["mcse_mean"]))
        assert on["sd"] == pytest.approx(off["sd"], rel=5 * np.sqrt(2 / on["ess_bulk"] + 2 / off["ess_bulk"]))
