"""Runs that are stopped, killed, resumed and extended."""

import errno
import io
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import redirect_stderr, redirect_stdout

import pytest
from numpy.testing import assert_array_equal

import posterity
from posterity.api.saving import resuming
from posterity.inference import run as run_loop


def assert_same(path, other):
    first, second = posterity.open(path), posterity.open(other)
    assert_array_equal(first.draws.values, second.draws.values)
    assert first.to_json()["variables"] == second.to_json()["variables"]
    assert first.gradients == second.gradients


def test_an_extended_run_equals_a_longer_one(run, line):
    assert run("fit", *line, "--seed", 3, "--thin", 2, "--draws", 300, "--out", "fit.nc").status == 0
    assert run("fit", *line, "--draws", 900, "--out", "fit.nc", "--resume").status == 0
    assert run("fit", *line, "--seed", 3, "--thin", 2, "--draws", 900, "--out", "whole.nc").status == 0
    assert_same("fit.nc", "whole.nc")


def test_resuming_with_no_state_gives_what_a_plain_run_does(run, write):
    arguments = ["fit", write("coin.bug", "model { p ~ dbeta(1, 1)\n k ~ dbin(p, 10) }"), "--set", "k=4", "--json"]
    for _ in range(2):
        assert run(*arguments, "--out", "fit.nc", "--resume").json["sampler"] == "exact"


class Killed(BaseException):
    pass


@pytest.mark.parametrize("earlier", [False, True])
def test_a_run_killed_at_every_checkpoint_equals_the_unbroken_one(earlier, run, line, monkeypatch, tmp_path):
    arguments = ["fit", *line, "--seed", 3, "--draws", 40]
    run(*arguments, "--out", "whole.nc")
    if earlier:
        run("fit", *line, "--seed", 4, "--out", "fit.nc")
    write = resuming.Checkpoints.write

    def write_and_die(*arguments):
        write(*arguments)
        raise Killed

    monkeypatch.setattr(run_loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(resuming.Checkpoints, "write", write_and_die)
    kills = 0
    while kills < 10:
        try:
            assert run(*arguments, "--out", "fit.nc", *["--resume"] * (kills > 0)).status == 0
            break
        except Killed:
            kills += 1
            assert posterity.open("fit.nc").seed == (4 if earlier else 3)
    assert kills > 1
    assert_same("fit.nc", "whole.nc")
    assert not (tmp_path / "fit.nc.unfinished").exists()


def test_another_run_cannot_be_resumed(run, line, write, tmp_path):
    model, data = line
    run("fit", model, data, "--seed", 1, "--out", "fit.nc")
    saved = (tmp_path / "fit.nc").read_bytes()
    for arguments, cause in [
        ([write("other.stan", model.read_text().replace("4, 8", "4, 9")), data], "another model"),
        ([model, write("other.csv", data.read_text().replace("3.2", "3.3"))], "y differs"),
        ([model, data, "--seed", 2], "seed was 1"),
        ([model, data, "--draws", 10], "already has"),
    ]:
        outcome = run("fit", *arguments, "--out", "fit.nc", "--resume")
        assert outcome.status == 2 and cause in outcome.err
    assert (tmp_path / "fit.nc").read_bytes() == saved


def test_ctrl_c_keeps_the_draws(line, tmp_path):
    command = [
        sys.executable,
        "-m",
        "posterity",
        "fit",
        *line,
        "--draws",
        "100000",
        "--thin",
        "1000",
        "--out",
        "fit.nc",
    ]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            while process.poll() is None and not (tmp_path / "fit.nc").exists():
                time.sleep(0.05)
            process.send_signal(signal.SIGINT)
            out, err = process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == 130
    assert "at_two" in out and "stopped" in err and "Traceback" not in err
    assert 0 < posterity.open(tmp_path / "fit.nc").draws.length < 100_000


@pytest.mark.parametrize(
    "step", ["inference.run.convergence_doubts", "files.netcdf.write", "api.reporting.report.report"]
)
def test_ctrl_c_after_the_last_draw_keeps_them_all(step, run, line, monkeypatch):
    def press(*arguments, **options):
        stand_in.undo()
        raise KeyboardInterrupt

    with monkeypatch.context() as stand_in:
        stand_in.setattr(f"posterity.{step}", press)
        outcome = run("fit", *line, "--seed", 3, "--draws", 300, "--out", "fit.nc", "--report", "fit.html")
    assert outcome.status == 130 and "at_two" in outcome.out and "stopped" in outcome.err
    assert posterity.open("fit.nc").draws.length == 300
    for name, resume in [("fit.nc", ["--resume"]), ("whole.nc", [])]:
        assert run("fit", *line, "--seed", 3, "--draws", 400, "--out", name, *resume).status == 0
    assert_same("fit.nc", "whole.nc")


def test_a_run_outlasts_checkpoints_that_cannot_be_written(run, line, monkeypatch, caplog):
    def disk_is_full(*arguments, **options):
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(run_loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(resuming, "save", disk_is_full)
    assert run("fit", *line, "--draws", 600, "--out", "fit.nc").status == 0
    assert posterity.open("fit.nc").draws.length == 600
    assert caplog.text.count("cannot write fit.nc (No space left on device)") == 1


@pytest.mark.parametrize("name", ["fit.nc", "fit.csv"])
def test_a_write_that_fails_midway_keeps_the_earlier_files(name, run, line, tmp_path):
    resource = pytest.importorskip("resource")
    run("fit", *line, "--out", name)
    earlier = {path: path.read_bytes() for path in tmp_path.iterdir()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        outcome = run("fit", *line, "--out", name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert outcome.status == 2 and "cannot write" in outcome.err and "Traceback" not in outcome.err
    assert "at_two" in outcome.out  # The summary is not lost with the file.
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == earlier


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no device that is always full")
def test_a_full_disk_behind_standard_output_is_reported():
    with open("/dev/full", "w") as full:
        process = subprocess.run([sys.executable, "-m", "posterity"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (process.returncode, process.stderr.splitlines()[0]) == (2, "error: cannot write the output")


@pytest.mark.parametrize("sampler", ["nuts", "exact"])
def test_ctrl_c_ends_an_endless_loop_in_generated_quantities(sampler):
    model = posterity.stan("""
        parameters { real<lower=0, upper=1> p; }
        model { 3 ~ binomial(10, p); }
        generated quantities { real x = p; print("looping"); while (x < 2) x = uniform_rng(0, 1); }
    """)
    earlier = set(threading.enumerate())

    class Screen(io.StringIO):
        def write(self, text):
            if "looping" in text and not self.tell():
                threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            return super().write(text)

    screen = Screen()
    with redirect_stdout(screen), redirect_stderr(screen), pytest.raises(KeyboardInterrupt):
        model.fit(seed=1, sampler=sampler)
    for thread in set(threading.enumerate()) - earlier:
        thread.join(10)
        assert not thread.is_alive()
