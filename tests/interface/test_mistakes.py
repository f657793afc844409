"""The slips that people make in options and data get a result, or a message that says what to do."""

import numpy as np
import pandas
import pytest
import scipy.sparse

import posterity

LINE = """
data { int N; vector[N] x; vector[N] y; }
parameters { real slope; real<lower=0> noise; }
model { vector[N] mean = slope * x; slope ~ normal(0, 5); noise ~ exponential(1); y ~ normal(mean, noise); }
"""
COLUMNS = {"x": [1.0, 2, 3], "y": [1.2, 1.9, 3.4]}
POINT = {"slope": 1, "noise": 0.5}


@pytest.fixture(scope="module")
def model():
    return posterity.stan(LINE)


@pytest.fixture
def files(write):
    write("line.stan", LINE)
    write("rows.csv", "x,y\n1,1.2\n2,1.9\n3,3.4\n")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"iter_sampling": 500}, "use 'draws'"),
        ({"adapt_delta": 0.9}, "use 'target_accept'"),
        ({"chians": 2}, "did you mean 'chains'?"),
        ({"y": [1]}, "give data in a mapping"),
        ({"draws": 10.5}, "whole number"),
        ({"draws": np.inf}, "whole number"),
        ({"target_accept": "0.9"}, "must be a number"),
        ({"set": "N=3"}, "must be a mapping"),
        ({"column": "x"}, "must be a mapping"),
        ({"column": {"x": 0}}, "by its header"),
        ({"by": ["x", "y"]}, "one column"),
        ({"progress": True}, "must be a function"),
        ({"prior": [3]}, "must be a statement"),
        ({"monitor": 3}, "by their names"),
        ({"inits": 0}, "each value by name"),
        ({"inits": {"slope": [1, 2]}}, "wrong size"),
        ({"prior": {"slope": "normal(0, 1)"}}, "must be a statement"),
        ({"prior": "slop ~ normal(0, 1)"}, "did you mean 'slope'?"),
    ],
)
def test_a_wrong_keyword_is_explained(options, words, model):
    with pytest.raises(posterity.Error) as caught:
        model.fit(COLUMNS, **options)
    assert words in str(caught.value)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("rows.csv --adapt-delta=0.9", "use '--target-accept'"),
        ("rows.csv --n.burnin 5", "use '--warmup'"),
        ("rows.csv --chians 2", "did you mean '--chains'?"),
        ("rows.cvs", "did you mean rows.csv?"),
        ("rows.csv --set N=3 x=1", "of its own"),
        ("rows.csv --set N=3,x=1", "repeat --set"),
    ],
)
def test_a_wrong_argument_is_explained(arguments, words, run, files):
    outcome = run("fit", "line.stan", *arguments.split())
    assert outcome.status == 2 and outcome.err.startswith("error: ") and words in outcome.err


def test_other_spellings_of_options_give_the_same_fit(run, files):
    plain = run("fit", "line.stan", "rows.csv", "--seed", "1", "--max-depth", "3")
    assert run("fit", "--data", "rows.csv", "line.stan", "--seed=1", "--max_depth", "3").out == plain.out != ""


def test_a_count_may_be_a_whole_float(model):
    assert model.prepare(COLUMNS, draws=1e4)[1].draws == 10_000


@pytest.mark.parametrize("column", ["x", "y"])
def test_an_empty_cell_is_named_however_far_from_the_fault(column, model):
    with pytest.raises(posterity.Error, match=rf"the data have no value for {column}\[2\]\n.*leave out such rows"):
        model.fit(COLUMNS | {column: [1, None, 3]})


@pytest.mark.parametrize(
    "data",
    [
        COLUMNS,
        pandas.DataFrame(COLUMNS).set_index("x"),
        pandas.DataFrame(COLUMNS).to_dict(),
        pandas.DataFrame(COLUMNS).to_dict("records"),
        COLUMNS | {"x": dict(enumerate(COLUMNS["x"])).values()},
        COLUMNS | {"x": scipy.sparse.coo_array(np.array(COLUMNS["x"]))},
    ],
)
def test_pythons_containers_read_alike(data, model):
    assert model.density(data, at=POINT).log_density == model.density(COLUMNS | {"N": 3}, at=POINT).log_density


def test_other_headers_are_blamed_and_not_the_size_that_they_would_give(model):
    with pytest.raises(posterity.DataError, match=r"(?s)no value for x.*have dose and area.*--column x="):
        model.fit(pandas.DataFrame({"dose": [1, 2], "area": [3, 4]}))


def test_a_path_given_as_text_is_sent_to_load():
    with pytest.raises(posterity.UsageError, match="posterity.load"):
        posterity.stan("models/line.stan")


def test_an_empty_cell_that_is_only_compared_gives_a_warning():
    text = LINE.replace("slope * x", "rep_vector(x[2] > 0 ? slope : 0, N)")
    data = COLUMNS | {"x": [1, None, 3]}
    (warning,) = posterity.stan(text).prepare(data)[0].warnings
    assert warning.kind == "data" and "Some values of x are missing" in warning.message
    assert not posterity.stan(text.replace("x[2] > 0", "is_nan(x[2])")).prepare(data)[0].warnings


def test_quantities_with_no_value_are_named():
    generated = "generated quantities { vector[2] z; int k; real root = sqrt(slope - 1); z[2] = slope; }"
    fit = posterity.stan(LINE + generated).fit(COLUMNS, seed=1)
    (message,) = (warning.message for warning in fit.warnings if warning.kind == "generated")
    assert "no value for z[1], k and root." in message


def test_json_from_pandas_is_a_table(model, write):
    path = write("frame.json", pandas.DataFrame(COLUMNS).to_json())
    assert model.density(path, at=POINT).log_density == model.density(COLUMNS, at=POINT).log_density
