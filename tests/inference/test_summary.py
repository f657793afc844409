"""The summary's figures against ArviZ, and the warnings that draws give."""

import numpy as np
import pytest
from scipy.signal import lfilter

from posterity.compiler.target import Output
from posterity.errors import UsageError
from posterity.inference.convergence import batch_figures, effective_size, rough_rhat, slowest_first
from posterity.inference.doubts import convergence_doubts
from posterity.inference.draws import Draws
from posterity.inference.summary import summarise


def autoregressive(correlation, chains, length, seed=0):
    return lfilter([1], [1, -correlation], np.random.default_rng(seed).normal(size=(chains, length)))


def varied(chains, length):
    plain = autoregressive(0.5, chains, length)
    return {
        "plain": plain,
        "antithetic": autoregressive(-0.8, chains, length),
        "slow": autoregressive(0.999, chains, length),
        "apart": plain + 3 * np.arange(chains)[:, None],
        "unequal_spread": plain * (1 + np.arange(chains)[:, None]),
        "ties": np.round(plain),
        "indicator": (plain > 0.3).astype(float),
        "heavy": plain / autoregressive(0, chains, length, seed=1),
    }


@pytest.mark.parametrize(("chains", "length"), [(4, 1000), (3, 301), (2, 12), (2, 3000)])
def test_figures_equal_those_of_arviz(chains, length):
    arviz = pytest.importorskip("arviz")
    arrays = varied(chains, length)
    summary = summarise(Draws.from_arrays(arrays))
    for name, x in arrays.items():
        low, high = arviz.hdi(x.ravel(), hdi_prob=0.95)
        right = {
            "mean": x.mean(),
            "sd": x.std(ddof=1),
            "mcse_mean": arviz.mcse(x).item(),
            "hdi_low": low,
            "hdi_high": high,
        }
        right |= {"ess_bulk": arviz.ess(x), "ess_tail": arviz.ess(x, method="tail"), "rhat": arviz.rhat(x)}
        assert summary[name] == pytest.approx(right, rel=1e-9, abs=1e-12), name
        assert effective_size(x) == pytest.approx(arviz.ess(x, method="mean"))


def test_figures_keep_their_digits_far_from_zero():
    x = np.round(autoregressive(0.5, 4, 500) * 1024) / 1024
    summary = summarise(Draws.from_arrays({"near": x, "far": x + 2.0**30}))
    for figure in ("sd", "mcse_mean", "ess_bulk", "ess_tail", "rhat"):
        assert summary["far"][figure] == pytest.approx(summary["near"][figure], rel=1e-9)


def test_constants_and_undefined_values_raise_no_alarm():
    x = autoregressive(0, 4, 1000)
    rounding = 1 + np.finfo(float).eps * (np.arange(4)[:, None] + 0 * x)
    arrays = {"x": x, "zero": 0 * x, "sum": rounding, "nan": np.where(x > 2, np.nan, x), "inf": x + np.inf}
    draws = Draws.from_arrays(arrays)
    summary = summarise(draws)
    figures = summary.as_dict()
    for name in ("zero", "sum"):
        assert [figures[name][figure] for figure in ("sd", "mcse_mean", "rhat", "ess_bulk")] == [0, 0, None, None]
    assert set(figures["nan"].values()) == {None}
    assert convergence_doubts(draws, summary) == []


def test_chains_stuck_at_different_values_are_named():
    draws = Draws.from_arrays({"fine": autoregressive(0, 4, 1000), "stuck": np.arange(4.0)[:, None] + np.zeros(1000)})
    (doubt,) = convergence_doubts(draws, summarise(draws))
    assert doubt.kind == "not_converged"
    assert "disagree on stuck (" in doubt.message


def test_divergences_are_placed():
    tau = autoregressive(0, 4, 1000)
    draws = Draws.from_arrays({"mu": autoregressive(0, 4, 1000, seed=1), "tau": tau}, {"diverging": tau < -2})
    (doubt,) = convergence_doubts(draws, summarise(draws))
    assert doubt.message.startswith(f"{(tau < -2).sum()} of 4,000 draws diverged, mostly where tau is low,")


@pytest.mark.parametrize("length", [1, 2, 3, 4, 5])
def test_a_few_draws_give_a_mean_and_a_warning(length):
    draws = Draws.from_arrays({"x": autoregressive(0, 1, length)})
    summary = summarise(draws)
    assert summary.mean == pytest.approx([draws.values.mean()])
    assert [doubt.kind for doubt in convergence_doubts(draws, summary)] == ["not_converged"]


def test_the_slowest_column_is_among_those_checked_first():
    values = np.random.default_rng(0).normal(size=(4, 1000, 300))
    values[:, :, 123] = autoregressive(0.95, 4, 1000)
    values[:, :, 7] *= np.exp(0.3 * autoregressive(0.99, 4, 1000) / autoregressive(0.99, 4, 1000).std())
    assert set(slowest_first(batch_figures(values))[:2]) == {7, 123}


def test_the_rough_rhat_of_a_strided_view():
    positions = (1e6 + np.random.default_rng(0).normal(size=(41, 3, 9)).cumsum(axis=0)).swapaxes(0, 1)[:, :, :7]
    halves = positions[:, 1:].reshape(6, 20, 7)
    ratios = halves.mean(axis=1).var(axis=0, ddof=1) / halves.var(axis=1).mean(axis=0)
    assert rough_rhat(positions) == pytest.approx(np.sqrt(1 + ratios.max()))


def test_names_choose_variables_and_elements():
    outputs = (Output("m", (2, 2), reported=np.array([[True, False], [True, True]])), Output("k", (), integer=True))
    draws = Draws(outputs, np.arange(40.0).reshape(1, 8, 5))
    assert summarise(draws).labels == ["m[1,1]", "m[2,1]", "m[2,2]", "k"]
    assert summarise(draws, ["k", "m[2, 1]"]).labels == ["m[2,1]", "k"]
    assert draws["m"][0, 1, 1, 0] == draws["m[2,1]"][0, 1] == 7
    assert draws["k"].dtype == np.int64
    for name in ("q", "m[3,1]"):
        with pytest.raises(UsageError, match="no (variable|element)"):
            summarise(draws, [name])


def test_chains_in_different_orders_are_told_apart_from_chains_that_disagree():
    noise = np.random.default_rng(0).normal(size=(4, 1000, 3))
    orders = np.array([[0, 8, 16], [8, 0, 16], [16, 8, 0], [0, 8, 16]])[:, None]
    for means, kind in ((orders, "multimodal"), (orders * np.array([1, 1, 1, 2])[:, None, None], "not_converged")):
        draws = Draws.from_arrays({"mu": means + noise})
        assert [doubt.kind for doubt in convergence_doubts(draws, summarise(draws))] == [kind]
