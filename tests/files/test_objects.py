"""Data from JSON, mappings and data frames, alone and merged."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from posterity.errors import DataError, UsageError
from posterity.files.data import gather


def test_json_as_programs_write_it(write):
    text = '{"N": 4.0, "a": [1, null, "NA", "-Inf", Infinity, NaN], "m": [[1, 2, 3], [4, 5, 6]], "e": [], "t": true}'
    values = gather(write("d.json", text)).values
    assert values["N"] == 4 and values["t"] == 1 and values["e"].size == 0
    assert_array_equal(values["a"], [1, np.nan, np.nan, -np.inf, np.inf, np.nan])
    assert values["m"][0].tolist() == [1, 2, 3]


def test_tuples_become_their_members(write):
    values = gather(write("d.json", {"t": [{"1": 1, "2": [1, 2]}, {"1": 5, "2": [3, 4]}]})).values
    assert {name: array.tolist() for name, array in values.items()} == {"t.1": [1, 5], "t.2": [[1, 2], [3, 4]]}


def test_a_list_of_records_is_a_table(write):
    dataset = gather(write("d.json", [{"x": 1, "y": 2}, {"x": 3}]))
    assert_array_equal(dataset["y"], [2, np.nan])
    assert dataset.entries["x"].in_table


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"x": [1, 2],\n "é": [1, 2 3]}', "d.json:2:13"),
        ('{"x": 1, "x": 2}', "given twice"),
        ('{"x": [[1, 2], [3]]}', "x is not a rectangular array"),
        ('{"x": [[1, 2], [3, "four"]]}', "x[2,2]: 'four' is not a number"),
        ('{"x": ' + "[" * 100 + "]" * 100 + "}", "not a rectangular array"),
        ("[" * 100_000, "nested too deeply"),
        ("[1, 2]", "does not name its values"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_json_is_refused_with_its_cause(text, words, write):
    with pytest.raises(DataError) as refusal:
        gather(write("d.json", text)).numbers("x")
    assert words in str(refusal.value)


def test_a_frame_with_missing_values_text_and_categories():
    frame = pd.DataFrame(
        {
            "n": pd.array([1, None, 3], "Int64"),
            "site": ["b", None, "a"],
            "dose": pd.Categorical(["low", "high", "low"], ["low", "high"]),
        }
    )
    dataset = gather(frame)
    assert_array_equal(dataset["n"], [1, np.nan, 3])
    assert_array_equal(dataset["site"], [2, np.nan, 1])
    assert_array_equal(dataset["dose"], [1, 2, 1])
    assert dataset.labels == {"site": ("a", "b"), "dose": ("low", "high")}


def test_a_frames_unwanted_columns_are_not_read():
    class Unreadable:
        def __str__(self):
            raise AssertionError

    dataset = gather(pd.DataFrame({"Dose (mg)": [1, 2], "vial": [Unreadable()] * 2}), wanted=["dose"])
    assert dataset["Dose (mg)"].tolist() == [1, 2] and list(dataset.entries) == ["Dose (mg)", "vial"]


def test_masked_values_are_missing_and_the_callers_arrays_are_not_shared():
    mine = np.array([1.0, 2.0])
    dataset = gather({"masked": np.ma.array([1, 2], mask=[0, 1]), "mine": mine})
    assert_array_equal(dataset["masked"], [1, np.nan])
    assert not np.shares_memory(dataset["mine"], mine)


def test_sources_merge_unless_they_disagree(write):
    path = write("d.json", {"N": 2, "x": [1, 2]})
    assert set(gather([path, {"N": 2.0}, pd.DataFrame({"y": [3, 4]})]).values) == {"N", "x", "y"}
    with pytest.raises(DataError, match="N is given twice with different values"):
        gather([path, {"N": 3}])


def test_what_is_not_data_is_refused(tmp_path):
    with pytest.raises(UsageError, match="type ndarray"):
        gather(np.arange(3))
    with pytest.raises(UsageError, match="cannot read"):
        gather(tmp_path / "absent.csv")


def test_json_may_have_comments_and_trailing_commas(write):
    text = '// Run 7\n{"x": [1, 2.5,], /* not "y": 0 */ "url": "a//b", "z": [Infinity, NaN],}'
    dataset = gather(write("d.json", text))
    assert list(dataset.entries) == ["x", "url", "z"]
    np.testing.assert_array_equal([dataset["x"], dataset["z"]], [[1, 2.5], [np.inf, np.nan]])
