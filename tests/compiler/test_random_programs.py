import numpy as np
import pytest

from posterity.compiler import density
from posterity.compiler.loops import flattening, scans, simplify
from posterity.compiler.model import compile_model
from posterity.errors import Source
from posterity.languages.stan import read
from tests.compiler.evaluator import log_density_and_slope
from tests.compiler.random_programs import random_data, random_program, shaped_program
from tests.kernels import narrow_vectors


def check_against_evaluator(seed, disabled=(), shape=None):
    text = shaped_program(seed, shape) if shape else random_program(seed)
    data = random_data(seed, (19, 50, 67, 128)) if shape else random_data(seed)
    translation = read(Source("random.stan", text)).translate(data)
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


def results_on_shaped_programs(monkeypatch, shape, seeds, module, name):
    """Check the programs, and return all that a function of the compiler gave meanwhile."""
    results, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *arguments: results.append(function(*arguments)) or results[-1])
    for seed in range(seeds):
        check_against_evaluator(seed, shape=shape)
    return list(filter(None, results))


def test_arrays_that_shrink_to_a_slab(monkeypatch):
    found = results_on_shaped_programs(monkeypatch, "table", 20, simplify, "find_slabs")
    slabs = [slab for each in found for slab in each.values()]
    assert len({(slab.footprint.spacing > 1, slab.fill is None) for slab in slabs}) == 4


def test_nests_that_run_as_one_loop(monkeypatch):
    assert results_on_shaped_programs(monkeypatch, "grid", 10, flattening, "_in_order")


@pytest.mark.parametrize("seed", range(8))
def test_windows_that_move_either_way(seed):
    check_against_evaluator(seed, shape="window")


def test_linear_recurrences(monkeypatch):
    found = results_on_shaped_programs(monkeypatch, "walk", 24, simplify, "find_recurrences")
    states = [recurrence.states[0] for each in found for recurrence in each.values()]
    assert {state.squared for state in states} == {state.moves for state in states} == {False, True}
    assert {state.write.code for state in states} == {"store", "add_to"}


@pytest.mark.parametrize("growth", [scans.MOST_GROWTH, 20])
def test_hidden_markov_chains_in_one_stretch_and_in_several(monkeypatch, growth):
    monkeypatch.setattr(scans, "MOST_GROWTH", growth)
    found = results_on_shaped_programs(monkeypatch, "chain", 6, simplify, "find_recurrences")
    assert {recurrence.states[0].moves for each in found for recurrence in each.values()} == {False, True}


def test_rows_that_are_merged_or_grouped(monkeypatch):
    layouts = [layout for layout, _ in results_on_shaped_programs(monkeypatch, "rows", 40, density, "arranged")]
    assert {sum(axis.line is not None for axis in layout.axes) for layout in layouts} == {0, 1, 2}
    assert {layout.gaps for layout in layouts} == {layout.weighted for layout in layouts} == {False, True}


@pytest.mark.parametrize("disabled", ["hoist", "compress"])
@pytest.mark.parametrize("seed", range(70, 76))
def test_with_a_step_switched_off(seed, disabled):
    check_against_evaluator(seed, (disabled,))


@pytest.mark.parametrize("width", [2, 4])
@pytest.mark.parametrize("seed", range(76, 86))
def test_on_processors_with_narrower_vectors_and_no_masks(seed, width, monkeypatch):
    narrow_vectors(monkeypatch, width)
    check_against_evaluator(seed)
