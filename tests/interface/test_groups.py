"""One fit for each group, in threads and on a Dask cluster."""

import os
import signal

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from python_calamine import CalamineWorkbook

import posterity

MEAN = """data { int N; vector<lower=0>[N] y; real spread; }
          parameters { real mu; } model { mu ~ student_t(1000, 0, 100); y ~ normal(mu, spread); }"""


@pytest.fixture(scope="module")
def model():
    return posterity.stan(MEAN)


@pytest.fixture(scope="module")
def frame():
    groups = np.random.default_rng(1).permutation(np.repeat(np.arange(40), 2 + np.arange(40) % 2))
    return pd.DataFrame({"batch": groups, "y": groups + np.random.default_rng(2).uniform(size=len(groups))})


def test_each_group_gets_its_own_posterior(model, frame):
    table = model.fit([frame, {"spread": 1, "N": len(frame)}], by="batch", seed=1)
    assert list(table) == [str(batch) for batch in range(40)]
    for batch, rows in frame.groupby("batch"):
        mu = table[batch]["mu"]
        assert abs(mu["mean"] - rows["y"].mean()) < 5 * mu["mcse_mean"]
        assert mu["sd"] == pytest.approx(len(rows) ** -0.5, rel=0.12)


def test_a_groups_numbers_depend_on_it_alone(model, frame):
    options = {"set": {"spread": 1}, "by": "batch", "seed": 1}
    some = model.fit(frame[frame["batch"] < 3], cores=1, **options)
    assert some[2]["mu"] == model.fit(frame[frame["batch"].between(2, 6)], **options)[2]["mu"]
    alone = model.fit(frame[frame["batch"] == 2], set={"spread": 1}, seed=some.results["2"].seed)
    assert alone.summary()["mu"] == some[2]["mu"]


def test_a_group_knows_only_its_own_labels(group_means):
    frame = pd.DataFrame({"region": ["east", "east", "west"], "site": ["c", "a", "b"], "y": [30, 10, 20]})
    rows = posterity.load(group_means).fit(frame, by="region", monitor="alpha", seed=1).to_frame().round()
    assert rows[["variable", "mean"]].values.tolist() == [["alpha[a]", 10], ["alpha[c]", 30], ["alpha[b]", 20]]


def test_a_group_that_fails_loses_no_other_and_labels_stay_text(run, write, tmp_path):
    inputs = [write("mean.stan", MEAN), write("d.csv", "Lot,y\n=1+1,2\nbad,-1\n{=A1},3\n"), "--set", "spread=1"]
    outcome = run("fit", *inputs, "--by", "lot", "--seed", 1, "--out", "table.csv", "--json")
    groups = outcome.json["groups"]
    assert "y[1]" in groups["bad"]["error"] and groups["=1+1"]["variables"]["mu"]["mean"] == pytest.approx(2, abs=0.2)
    assert "1 of 3 groups could not be fitted (bad)" in outcome.err
    assert pd.read_csv("table.csv")["Lot"].tolist() == ["'=1+1", "bad", "{=A1}"]
    run("fit", *inputs, "--by", "lot", "--out", "table.xlsx")
    rows = CalamineWorkbook.from_path("table.xlsx").get_sheet_by_index(0, load_merged_cells=False).to_python()
    assert [row[0] for row in rows] == ["Lot", "=1+1", "bad", "{=A1}"]


@pytest.mark.parametrize(
    ("text", "words"), [("lot,y\na,-1\nb,-2\n", "no group could be fitted"), ("lot,y\na,1\n,2\n", "no group")]
)
def test_faults_of_the_whole_table(text, words, model, write):
    with pytest.raises(posterity.Error, match=words):
        model.fit(write("d.csv", text), by="lot", set={"spread": 1})


def test_dask_gives_the_same_numbers_though_a_worker_is_killed(model, frame):
    options = {"set": {"spread": 1}, "by": "batch", "seed": 1}
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**settings) as cluster, Client(cluster) as client:
        victims = list(client.run(os.getpid).values())[:1]

        def kill_once(stage, done, total):
            if victims:
                os.kill(victims.pop(), signal.SIGKILL)

        remote = model.fit(frame, scheduler=cluster.scheduler_address, progress=kill_once, **options)
    assert not victims
    assert remote.to_json()["groups"] == model.fit(frame, **options).to_json()["groups"]


@pytest.mark.parametrize("repeats", [1, 40_000])
@pytest.mark.parametrize(("first", "second"), [("1.1", "1.10"), ("07", "7"), ("1e2", "100")])
def test_keys_that_are_one_number_are_not_merged(model, write, first, second, repeats):
    path = write("plots.csv", "plot,y\n" + f"{first},4.25\n{second},5.5\n" * repeats)
    with pytest.raises(posterity.Error, match=f"row 3, column 'plot': '{second}' and '{first}' are one number"):
        model.fit(path, by="plot", set={"spread": 1})


def test_a_monitored_label_is_looked_up_in_each_group(group_means, write):
    path = write("years.csv", "year,site,y\n1,east,1\n1,north,2\n2,north,5\n2,west,7\n")
    table = posterity.load(group_means).fit(path, by="year", monitor="alpha[north]", seed=1).to_frame()
    assert list(table["variable"]) == ["alpha[north]"] * 2
    assert list(table["mean"]) == pytest.approx([2, 5], abs=0.02)
