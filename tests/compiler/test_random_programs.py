import numpy as np
import pytest

from posterity.compiler.model import compile_model
from posterity.compiler.native import machine
from posterity.errors import Source
from posterity.languages.stan import read
from tests.compiler.evaluator import log_density_and_slope
from tests.compiler.random_programs import random_data, random_program


def check_against_evaluator(seed, disabled=()):
    translation = read(Source("random.stan", random_program(seed))).translate(random_data(seed))
    model = compile_model(translation.program, translation.data, disabled=disabled)
    position, direction = np.random.default_rng(seed).normal(size=(2, model.dimension))
    expected, slope = log_density_and_slope(translation.program, translation.data, position, direction)
    value, gradient = model.log_density_gradient(position)
    alone = np.zeros(1)
    model.density_entry()(position, None, alone)
    assert value == pytest.approx(expected, rel=1e-9, abs=1e-9)
    assert alone[0] == pytest.approx(expected, rel=1e-9, abs=1e-9)
    assert gradient @ direction == pytest.approx(slope, abs=1e-8 * (1 + np.linalg.norm(gradient)))


@pytest.mark.parametrize("seed", range(70))
def test_compiled_programs_agree_with_the_evaluator(seed):
    check_against_evaluator(seed)


@pytest.mark.parametrize("disabled", ["hoist", "compress"])
@pytest.mark.parametrize("seed", range(70, 76))
def test_with_a_step_switched_off(seed, disabled):
    check_against_evaluator(seed, (disabled,))


@pytest.mark.parametrize("width", [2, 4])
@pytest.mark.parametrize("seed", range(76, 86))
def test_on_processors_with_narrower_vectors_and_no_masks(seed, width, monkeypatch):
    host = machine.host()
    features = host.features.replace("+avx512", "-avx512").replace("+avx10", "-avx10")
    monkeypatch.setattr(machine, "host", lambda: machine.Processor(host.name, features, width, False))
    check_against_evaluator(seed)
