"""The run loop: repeatability, the stopping rule, Ctrl-C, resuming and limits."""

import _thread
import subprocess
import sys
import threading
import time
import tracemalloc
from copy import deepcopy

import numpy as np
import pytest

import posterity
from posterity.errors import UsageError
from posterity.inference import run, threads
from posterity.inference.run import sample
from posterity.inference.settings import Settings
from tests.inference.targets import assert_mean, kinds, schools, stan_target

TROUBLED = """parameters { real a, b; } model { a ~ std_normal(); b ~ normal(square(a), 0.1); }
generated quantities { real fresh = normal_rng(a, 1); }"""
TWO_MODES = "parameters { real p; } model { p ~ normal(1, 10); 25 ~ normal(square(p), 1); }"
CENTRED = """parameters { real mu, log_tau; vector[5] theta; }
model { mu ~ normal(0, 2); log_tau ~ normal(-1, 2); theta ~ normal(mu, exp(log_tau));
[1, 0, 2, -1, 0]' ~ normal(theta, 1); }
"""
COUNT = "model { n ~ dpois(20); p ~ dnorm(0.5, 100) T(0, 1); k ~ dbin(p, n); m ~ dpois(n); j ~ dpois(m + 1) }"


def assert_same(first, second):
    assert np.array_equal(first.draws.values, second.draws.values)
    for name, values in first.draws.statistics.items():
        assert np.array_equal(values, second.draws.statistics[name])
    assert first.gradients == second.gradients
    assert list(map(str, first.warnings)) == list(map(str, second.warnings))


@pytest.fixture
def short_slices(monkeypatch):
    whole = run._Run._slice
    monkeypatch.setattr(run._Run, "_slice", lambda self, stop: whole(self, min(stop, self.store.length + 173)))
    monkeypatch.setattr(run, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(threads, "WORTH_A_THREAD", -1)


def test_draws_depend_on_the_seed_alone(request):
    target = stan_target(TROUBLED)
    plain = sample(target, Settings(seed=5, cores=1))
    assert plain.tuning["restarts"]
    request.getfixturevalue("short_slices")
    assert_same(plain, sample(target, Settings(seed=5, cores=3)))
    assert not np.isin(sample(target, Settings(seed=6)).draws["a"], plain.draws["a"]).any()
    assert len({chain.tobytes() for chain in plain.draws["fresh"] - plain.draws["a"]}) == 4


def passed_target(model, data):
    return model.prepare(data)[0].compile()


@pytest.mark.parametrize(
    "make",
    [
        lambda: stan_target(TROUBLED),
        lambda: stan_target(TWO_MODES),
        lambda: passed_target(posterity.stan(CENTRED), {}),
        lambda: passed_target(posterity.bugs(COUNT), {"k": 9, "j": 25}),
    ],
    ids=["mended", "jumping", "recentred", "swept"],
)
def test_resumed_and_extended_runs_equal_the_unbroken_one(make, short_slices):
    target, states = make(), []
    settings = Settings(seed=2, draws=1200, thin=2)
    whole = sample(target, settings, checkpoint=lambda state, draws: states.append(deepcopy(state)))
    assert states
    for state in states[:: 1 + len(states) // 4]:
        assert all(value.dtype.kind in "fiu" for value in state.values())
        assert_same(whole, sample(target, settings, resume=state))
    for length in (250, 333):
        short = sample(target, Settings(seed=2, draws=length, thin=2))
        assert_same(whole, sample(target, settings, resume=short.state))


def test_resuming_refuses_other_settings_fewer_draws_and_damage():
    state = sample(schools(), Settings(seed=1, draws=100)).state
    for settings, given, words in [
        (Settings(seed=1, thin=2, chains=3), state, "chains, thin"),
        (Settings(seed=1, draws=50), state, "already has 100 draws"),
        (Settings(seed=1), state | {"sampler_factor": np.zeros((99, 6))}, "damaged"),
        (Settings(seed=1), {"settings": state["settings"]}, "damaged"),
    ]:
        with pytest.raises(UsageError, match=words):
            sample(schools(), settings, resume=given)


def test_ctrl_c_keeps_the_draws_and_the_run_can_go_on():
    pressed = []

    def press(progress):
        if progress.done and progress.phase == "sampling":
            pressed.append(time.perf_counter())
            _thread.interrupt_main()

    options = {"seed": 1, "thin": 50}
    stopped = sample(schools(), Settings(draws=10**5, **options), progress=press, checkpoint=lambda *saved: None)
    assert stopped.interrupted
    assert "interrupted" in kinds(stopped)
    assert 0 < stopped.draws.length < 10**5
    settings = Settings(draws=stopped.draws.length + 10, **options)
    assert_same(sample(schools(), settings), sample(schools(), settings, resume=stopped.state))


def test_ctrl_c_stops_a_model_that_never_returns():
    target = stan_target("parameters { real a; } model { real b = exp(a); while (b > 0) b = sqrt(b); target += b; }")
    before = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        sample(target, Settings(seed=1), progress=lambda progress: _thread.interrupt_main())
    time.sleep(0.2)
    assert threading.active_count() <= before


def test_the_default_rule_draws_until_the_chains_agree():
    slow = sample(schools(), Settings(seed=1, max_depth=1))
    assert slow.draws.length > 1000
    assert np.nanmax(slow.summary.rhat) <= 1.01
    assert np.nanmin([slow.summary.ess_bulk, slow.summary.ess_tail]) >= 400
    easy = sample(schools(), Settings(seed=1))
    assert (easy.draws.length, easy.warnings) == (1000, [])


def test_until_ess_covers_bulk_and_tail():
    summary = sample(schools(), Settings(seed=1, until_ess=9000)).summary
    assert 9000 <= np.nanmin([summary.ess_bulk, summary.ess_tail]) < 40_000


@pytest.mark.parametrize("warmup", [0, 1, 2, 5, 17, 150])
def test_counts_that_are_given_are_kept(warmup):
    result = sample(schools(), Settings(seed=1, chains=3, warmup=warmup, draws=37))
    assert (result.warmup, result.draws["z"].shape) == (warmup, (3, 37, 4))


def test_thinning_keeps_every_nth_draw():
    every, thinned = (sample(schools(), Settings(seed=1, draws=120 // thin, thin=thin)) for thin in (1, 3))
    assert np.array_equal(every.draws["z"][:, 2::3], thinned.draws["z"])


def test_each_chain_begins_at_its_own_starting_values():
    target = stan_target("parameters { real a; } model { target += -square(abs(a) - 50); }")
    inits = tuple({"a": np.array(value)} for value in (50.0, -50.0))
    first = sample(target, Settings(seed=1, chains=2, warmup=0, draws=1, inits=inits)).draws["a"]
    assert first.ravel() == pytest.approx([50, -50], abs=5)


def test_monitor_keeps_the_unknowns_and_reports_the_rest():
    result = sample(schools(), Settings(seed=1, monitor=("fresh", "z[2]")))
    assert result.summary.labels == ["z[2]", "fresh"]
    assert [output.name for output in result.draws.outputs] == ["mu", "tau", "z", "fresh"]
    with pytest.raises(UsageError, match="no variable called sigma"):
        sample(schools(), Settings(monitor=("sigma",)))


def test_a_model_with_no_unknowns_is_drawn_forward():
    result = sample(stan_target("generated quantities { real x = exponential_rng(2); }"), Settings(seed=1))
    assert (result.sampler, result.warnings) == ("forward", [])
    assert_mean(result.draws["x"], 0.5)


def test_memory_is_little_more_than_the_kept_draws():
    target = schools()
    sample(target, Settings(seed=1, draws=10))
    peaks = []
    for thin in (1, 40):
        tracemalloc.start()
        sample(target, Settings(seed=1, draws=2000, thin=thin))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]
    for settings in (Settings(draws=10**12), Settings(until_ess=10**12)):
        with pytest.raises(UsageError, match="would not fit in memory"):
            sample(target, settings)


@pytest.mark.parametrize(
    "options",
    [{"chains": 0}, {"draws": 2.5}, {"seed": -1}, {"thin": True}, {"max_depth": 40}, {"target_accept": 1.0}]
    + [{"draws": 5, "until_ess": 5}, {"metric": "full"}, {"inits": ({}, {})}],
    ids=str,
)
def test_bad_settings_are_refused(options):
    with pytest.raises(UsageError):
        Settings(**options)


def test_a_warm_run_does_not_import_numba():
    sample(schools(), Settings(draws=10))
    script = """import sys
from posterity.inference.run import Settings, sample
from posterity.compiler.model import compile_model
import posterity
translation = posterity.stan("parameters { real a; } model { a ~ std_normal(); }").prepare({})[0].translation
sample(compile_model(translation.program, {}), Settings())
sys.exit("numba" in sys.modules)"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")


def test_monitoring_keeps_the_unknowns_that_a_pass_took_out():
    model = posterity.bugs("model { rate ~ dgamma(2, 0.1); p ~ dbeta(9, 9); N ~ dpois(rate); y ~ dbin(p, N) }")
    fit = model.fit({"y": 7}, seed=1, draws=50, sampler="nuts", monitor=["rate"])
    assert list(fit.to_json()["variables"]) == ["rate"]
    assert fit.draws["N"].min() >= 7
