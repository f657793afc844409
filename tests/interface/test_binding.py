"""How data meet a model: names, sizes and labels."""

import pandas as pd
import pytest

import posterity

SITES = "site,y\nsouth,20\nnorth,10\nsouth,20\neast,30\n"


def bound(model, data, **options):
    problem, _ = model.prepare(data, **options)
    return problem


def test_a_table_gives_the_row_count_and_says_so(line):
    problem = bound(posterity.load(line[0]), line[1])
    assert problem.data["N"] == 6
    assert problem.notes == ["N = 6, the number of rows."]


@pytest.mark.parametrize(
    ("name", "text"), [("d.json", '{"site": [1, 2, 1], "y": [1, 2, 3]}'), ("d.R", "site <- c(1, 2, 1)\ny <- 1:3")]
)
def test_any_array_gives_its_length_but_only_a_table_its_largest_index(name, text, group_means, write):
    model, data = posterity.load(group_means), write(name, text)
    problem = bound(model, data, set={"J": 2})
    assert (problem.data["N"], problem.notes) == (3, ["N = 3, the length of site."])
    with pytest.raises(posterity.Error, match="J"):
        bound(model, data)


def test_arrays_of_different_lengths_do_not_settle_a_size(group_means):
    with pytest.raises(posterity.Error, match="site"):
        posterity.load(group_means).fit({"J": 2, "site": [1, 2], "y": [1, 2, 3]})


def test_a_name_in_another_case_is_matched_with_a_warning(line):
    problem = bound(posterity.load(line[0]), {"n": 2, "X": [1, 2], "y": [3, 4], "Y": [0, 0]})
    assert (problem.data["N"], problem.data["x"].tolist(), problem.data["y"].tolist()) == (2, [1, 2], [3, 4])
    assert [warning.message for warning in problem.warnings] == [
        "N was read from 'n' in the data",
        "x was read from 'X' in the data",
    ]


def test_a_column_is_never_taken_for_a_size(line):
    assert bound(posterity.load(line[0]), pd.DataFrame({"n": [7, 8], "x": [1, 2], "y": [3, 4]})).data["N"] == 2


def test_two_headers_that_could_be_one_name_are_refused(line):
    with pytest.raises(posterity.DataError, match="--column x="):
        bound(posterity.load(line[0]), pd.DataFrame({"x (m)": [1], "x (ft)": [3], "y": [3]}))


def test_columns_are_bound_by_hand_and_may_be_exchanged(line):
    problem = bound(posterity.load(line[0]), pd.DataFrame({"x": [1], "y": [2]}), column={"x": "y", "y": "x"})
    assert (problem.data["x"], problem.data["y"]) == (2, 1)


def test_several_columns_make_a_matrix():
    model = posterity.stan("data { int N; int K; matrix[N, K] X; }")
    problem = bound(model, pd.DataFrame({"a": [1, 2, 3], "b c": [4, 5, 6]}), column={"X": "b c, a"})
    assert (problem.data["N"], problem.data["K"], problem.data["X"][0].tolist()) == (3, 2, [4, 1])


def test_a_size_that_no_table_settles_is_not_guessed():
    model = posterity.stan("data { int N; int K; vector[N] y; } parameters { simplex[K] weights; }")
    frame = pd.DataFrame({"y": [1, 2, 3]})
    with pytest.raises(posterity.DataError, match="--set K="):
        bound(model, frame)
    assert bound(model, frame, set={"K": 2}).data["K"] == 2


def test_set_takes_the_place_of_a_files_value_and_must_name_something(line):
    model = posterity.load(line[0])
    assert bound(model, {"N": 1, "x": [1], "y": [1]}, set={"y": [5]}).data["y"] == 5
    assert bound(model, {"N": 1, "x": [1], "y": [1]}, set={"Y": [5]}).data["y"] == 5
    with pytest.raises(posterity.UsageError, match="both by --set and by --column"):
        bound(model, line[1], set={"y": [5]}, column={"y": "x"})
    with pytest.raises(posterity.UsageError, match="no data called z"):
        bound(model, line[1], set={"z": 1})


def test_an_absent_name_gets_its_line_and_the_near_match():
    model = posterity.stan("data {\n  real exposure;\n}")
    with pytest.raises(posterity.DataError, match=r"(?s)model.stan:2:.*did you mean 'exposures'"):
        bound(model, {"exposures": 1})


def test_results_carry_the_labels_of_a_text_index(group_means, write, run):
    data = write("sites.csv", SITES)
    fit = posterity.load(group_means).fit(data, seed=1)
    means = fit.summary("alpha").to_frame()["mean"]
    assert means.round().to_dict() == {"alpha[east]": 30, "alpha[north]": 10, "alpha[south]": 20}
    assert fit.summary()["alpha[north]"] == fit.summary()["alpha[2]"]
    assert fit.to_json()["labels"] == {"alpha": {"1": ["east", "north", "south"]}}
    assert "alpha[south]" in run("fit", group_means, data, "--monitor", "alpha[south]").out


def test_each_label_as_it_is_shown_finds_its_own_element(group_means, write):
    fit = posterity.load(group_means).fit(write("d.csv", 'site,y\n2,20\n3,30\n"lost, it seems",90\n'), seed=1)
    shown = fit.summary("alpha").to_frame().index
    assert {name: round(fit[name].mean()) for name in shown} == {
        "alpha['2']": 20,
        "alpha['3']": 30,
        "alpha['lost, it seems']": 90,
    }
    assert "'lost, it seems' among its numbers" in fit.warnings[0].message


def test_text_is_refused_where_it_is_not_an_index(group_means, write):
    with pytest.raises(posterity.DataError, match="row 3, column 'y': 'n.d.' is not a number"):
        bound(posterity.load(group_means), write("sites.csv", "site,y\n1,2\n2,n.d.\n"))


def test_columns_that_index_one_array_share_their_codes():
    model = posterity.stan("""
        data { int N; int T; array[N] int home; array[N] int away; }
        parameters { vector[T] skill; } model { 0 ~ normal(skill[home] - skill[away], 1); }""")
    problem = bound(model, pd.DataFrame({"home": ["b", "c"], "away": ["a", "b"]}))
    assert (problem.data["home"].tolist(), problem.data["away"].tolist(), problem.data["T"]) == ([2, 3], [1, 2], 3)


def test_labels_are_not_paired_with_an_array_by_chance():
    model = posterity.stan("""
        data { int N; int J; array[N] int g; vector[J] u; } parameters { real m; } model { m ~ normal(u[g], 1); }""")
    with pytest.raises(posterity.DataError, match="which of its labels each element of u"):
        bound(model, [pd.DataFrame({"g": ["b", "a"]}), {"u": [1, 2]}])
    ordered = pd.DataFrame({"g": pd.Categorical(["b", "a"], ["b", "a"])})
    assert bound(model, [ordered, {"J": 2, "u": [1, 2]}]).data["g"].tolist() == [1, 2]


def test_new_rows_keep_the_codes_of_the_old(group_means, write):
    problem = bound(posterity.load(group_means), write("sites.csv", SITES))
    again = problem.rebind(pd.DataFrame({"site": ["south"], "y": [1]}))
    assert (again.data["site"].tolist(), again.data["N"], again.data["J"]) == ([3], 1, 3)
    with pytest.raises(posterity.DataError, match="new labels west"):
        problem.rebind({"site": ["west"]})


def test_a_misspelt_observation_in_bugs_is_not_passed_over():
    model = posterity.bugs("model { m ~ dnorm(0, 1)\n for (i in 1:N) { y[i] ~ dnorm(m, 1) } }")
    problem = bound(model, {"N": 2, "response": [1, 2]})
    assert any("does not use response" in warning.message for warning in problem.warnings)


def test_python_tuples_fill_stans():
    model = posterity.stan("data { array[2] tuple(int, vector[2]) t; }")
    data = bound(model, {"t": [(1, [2, 3]), (4, [5, 6])]}).data
    assert (data["t.1"].tolist(), data["t.2"].tolist()) == ([1, 4], [[2, 3], [5, 6]])


def test_a_column_with_no_value_is_named(run, write):
    text = """import posterity
from posterity.distributions import Normal
@posterity.model
def line(x, y):
    b = ~Normal(0, 1)
    y = ~Normal(b * x, 1)
"""
    outcome = run("fit", write("line.py", text), write("blank.csv", "x,y\n1,\n2,\n"))
    assert outcome.status == 0 and "every value of y is missing" in outcome.err
