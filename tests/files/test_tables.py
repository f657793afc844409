"""A table reads the same however it was saved, or gets a message that names the place and the cause."""

import numpy as np
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from posterity.errors import DataError, Error
from posterity.files import delimited, large_tables
from posterity.files.data import gather

X, Y = [0.125, -1.5, 1250.5], [3, 0, 12]

SAVED = {
    "clean": "x,y\n0.125,3\n-1.5,0\n1250.5,12\n",
    "semicolons and decimal commas": "x;y\n0,125;3\n-1,5;0\n1250,5;12\n",
    "semicolons and points": "x;y\n0.125;3\n-1.5;0\n1250.5;12\n",
    "quoted decimal commas": 'x,y\n"0,125",3\n"-1,5",0\n"1250,5",12\n',
    "tabs": "x\ty\n0.125\t3\n-1.5\t0\n1250.5\t12",
    "tabs and decimal commas": "x\ty\n0,125\t3\n-1,5\t0\n1.250,5\t12",
    "spaces": "  x   y\n 0.125 3\n-1.5   0\n1250.5 12\n",
    "windows": "\ufeffx,y\r\n0.125,3\r\n-1.5,0\r\n1250.5,12\r\n\r\n",
    "old mac": "x,y\r0.125,3\r-1.5,0\r1250.5,12\r",
    "excel's hint": "sep=;\nx;y\n0,125;3\n-1,5;0\n1250,5;12\n",
    "empty rows": "\n\nx,y\n0.125,3\n,\n\n-1.5,0\n  \n1250.5,12\n,\n",
    "title": "Run 7, second attempt\n\nx,y\n0.125,3\n-1.5,0\n1250.5,12\n",
    "padded title": "Run 7;\nOperator;AB\nVials;3\n;\nx;y\n0,125;3\n-1,5;0\n1250,5;12\n",
    "comments": "# made by hand\nx,y\n0.125,3\n# recalibrated, at noon\n-1.5,0\n1250.5,12\n",
    "footnote": "x,y\n0.125,3\n-1.5,0\n1250.5,12\n\nSource: the lab\n",
    "units and spaces": " X (mg/L) , y [counts]\n0.125, 3\n-1.5, 0\n1250.5, 12\n",
    "a row of units": "x,y\nmg/L,counts\n0.125,3\n-1.5,0\n1250.5,12\n",
    "a row of units in brackets": "x;y\n(furlongs);\n0,125;3\n-1,5;0\n1250,5;12\n",
    "a row of dashes for units": "x,y\n-,-\n0.125,3\n-1.5,0\n1250.5,12\n",
    "markdown": "```\n| x | y |\n|--:|---|\n| 0.125 | 3 |\n| -1.5 | 0 |\n| 1250.5 | 12 |\n```\n",
    "NumPy's savetxt": "# x y\n1.25e-01 3\n-1.5 0\n1250.5 12\n",
    "labels with hashes": "well,x,y\n#A,0.125,3\n#B,-1.5,0\n#C,1250.5,12\n",
    "labels that could be summaries": "grade,x,y\nMax,0.125,3\nAverage,-1.5,0\nGood,1250.5,12\n",
    "row names": '"","x","y"\n"1",0.125,3\n"2",-1.5,0\n"3",1250.5,12\n',
    "R's write.table": '"x" "y"\n"1" 0.125 3\n"2" -1.5 0\n"3" 1250.5 12\n',
    "trailing separators": "x,y,,\n0.125,3,,\n-1.5,0,,\n1250.5,12,,\n",
    "typography": 'x,y\n1.25E-1,3.0\n−1.5,0\n"1,250.5",１２\n',
    "a messy column that is not used": "x,y,note\n0.125,3,1\n-1.5,0,n.d.\n1250.5,12,\n",
}


def read(path, *names, **options):
    dataset = gather(path, wanted=names, **options)
    return [dataset.numbers(dataset.find(name)).tolist() for name in names]


@pytest.mark.parametrize("how", SAVED)
def test_saved_variants_read_as_the_clean_file(how, write):
    assert read(write("t.csv", SAVED[how]), "x", "y") == [X, Y]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_other_encodings(encoding, write):
    text = "x (µg),y\n0.125,3\n-1.5,0\n1250.5,12\n"
    assert read(write("t.csv", text.encode(encoding)), "x", "y") == [X, Y]


def test_one_column_with_decimal_commas(write):
    assert read(write("t.csv", "x\n0,125\n-1,5\n1250,5\n"), "x") == [X]


def test_missing_values_and_truth(write):
    x, y = read(write("t.csv", "x,y\n,TRUE\nNA,false\n-Inf,1\n"), "x", "y")
    np.testing.assert_array_equal(x, [np.nan, np.nan, -np.inf])
    assert y == [1, 0, 1]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('x,y\n"1,250",1\n3,2\n', ["row 2", "column 'x'", "ambiguous"]),
        ("x;y\n0,5;1.250\n1,5;900\n", ["row 2", "column 'y'", "ambiguous"]),
        ("x;y\n0,5;1\n0.25;2\n1,5;3\n", ["row 3", "column 'x'", "another decimal mark"]),
        ("x,y\n1,2\n\n<0.01,3\n", ["row 4", "column 'x'", "'<0.01' is not a number"]),
        ("x,y\n1_0,2\n", ["row 2", "not a number"]),
        ("x,y\n1,2\n3\n4,5\n", ["row 3 has 1 cells"]),
        ("x,y\n1,2\n3,4,5\n4,5\n", ["row 3 has 3 cells"]),
        ("x,y\n1,2\nx,y\n3,4\n", ["row 3", "not a number"]),
        ("x,y,x\n1,2,3\n", ["x is given twice"]),
        ("id,x,y\na,1,2\nb,3,4\nTotal,4,6\n", ["row 4", "'Total'"]),
        ("id,x,y\na,1,2\nb,3,4\nMean (n=2),2,3\nSD,1.4,1.4\nCV %,70,47\n", ["row 4", "'Mean (n=2)'"]),
        ("id,x,y\na,1,2\nSubtotal,1,2\nb,3,4\nSubtotal,3,4\n", ["row 5", "'Subtotal'"]),
        ("id,x,y\na,1,2\n# b,3,4\nc,5,6\n", ["row 3", "a comment or an observation"]),
        ("id,x,y\na,1,2.1\nb,2,3.3\nc,3,NA\nd,4,4.2\ne,5,5.1\nGesamt,,14.7\n", ["'y'", "14.7, is the sum"]),
        ("1,2\n3,4\n", ["no header"]),
        ('x,y\n1,2\n"3,4\n5,6\n', ["row 3"]),
        ("", ["is empty"]),
    ],
)
def test_doubtful_tables_are_refused_by_place(text, words, write):
    with pytest.raises(DataError) as refusal:
        read(write("t.csv", text), "x", "y")
    assert [word for word in words if word not in str(refusal.value)] == []


def test_text_becomes_codes_in_natural_order(write):
    dataset = gather(write("t.csv", "plot,y\nplot 10,1\n plot 2 ,2\nNA,3\nplot 10,4\n"))
    assert dataset.labels == {"plot": ("plot 2", "plot 10")}
    np.testing.assert_array_equal(dataset["plot"], [2, 1, np.nan, 2])


def test_a_small_count_may_equal_the_sum_of_those_above(write):
    assert read(write("t.csv", "x\n1\n2\n3\n4\n10\n"), "x") == [[1, 2, 3, 4, 10]]


def test_a_missing_value_is_no_label(write):
    dataset = gather(write("t.csv", "arm,y\nNone,1\nN/A,2\nNaN,3\nnull,4\nNa,5\nK,6\n"))
    assert dataset.labels == {"arm": ("K", "Na", "None")}


def test_an_instruments_section_title_is_not_json(write):
    assert read(write("t.txt", "[Results]\n" + SAVED["tabs"]), "x", "y") == [X, Y]


def test_labels_that_differ_only_in_case_are_refused(write):
    with pytest.raises(DataError, match="row 3.*'Control' is 'control'"):
        gather(write("t.csv", "arm,y\ncontrol,1\nControl,2\n"))["arm"]


def outcome(content, wanted=("x", "y")):
    try:
        dataset = delimited.read_delimited(content, "t.csv", wanted)
        values = [str(dataset[dataset.find(name)].tolist()) for name in wanted]
        texts = [(entry.labels, str(entry.not_numbers)) for name, entry in dataset.entries.items() if name in wanted]
        return values, texts, [warning.message for warning in dataset.warnings]
    except Error as error:
        return str(error)


def long_table(odd, row):
    lines = [f"{row},25;{row % 7};{'ab'[row % 2]};s{row}" for row in range(600)]
    lines.insert(row, odd)
    return "\r\n".join(["Title", "", "x;y;group;id", *lines, ""]).encode("cp1252")


HARMLESS_ROWS = ["1,5;3;b;", ";NA;;", ";;;s", "", "  ", ";;;", "n/a;NULL;N/A;", "# checked", "# checked;;;", "1;2;é;é"]
DOUBTFUL_ROWS = ["1.5;3;a;", "n.d.;3;a;", "1;2", "9;9;a;Total", "A note;;;", "1;2;B;", "# 1;2;a;", "1;2;a;s;more"]
DOUBTFUL_ROWS += ['1;2;a;"never closed', '1;2;a;"two\r\nlines"']


@pytest.fixture
def small_is_large(monkeypatch):
    monkeypatch.setattr(delimited, "LARGE_BYTES", 5000)
    monkeypatch.setattr(large_tables, "TAIL_BYTES", 500)


@pytest.mark.parametrize("odd", HARMLESS_ROWS + DOUBTFUL_ROWS)
def test_large_files_read_as_small_ones_do(odd, request, monkeypatch):
    cases = [(long_table(odd, row), wanted) for row in (3, 450, 600) for wanted in (["y"], ["x", "y", "group"])]
    plain = [outcome(*case) for case in cases]
    request.getfixturevalue("small_is_large")
    if odd in HARMLESS_ROWS:
        monkeypatch.setattr(delimited, "read_delimited_text", None)
    assert [outcome(*case) for case in cases] == plain


def test_a_large_files_notes_and_unwanted_columns_are_left_out(small_is_large, monkeypatch):
    monkeypatch.setattr(delimited, "read_delimited_text", None)
    dataset = delimited.read_delimited(long_table("\r\nSource: the lab", 600), "t.csv", ["y"])
    assert dataset["y"].tolist() == [row % 7 for row in range(600)]
    assert "row 605: 'Source: the lab'" in dataset.warnings[0].message
    assert list(dataset.entries) == ["x", "y", "group", "id"] and dataset.entries["id"].fault


def test_a_large_regular_file_is_left_to_arrow(monkeypatch, write):
    monkeypatch.setattr("posterity.files.text.MAPPED_BYTES", 1000)
    monkeypatch.setattr(delimited, "read_delimited_text", None)
    values = np.random.default_rng(1).normal(size=120_000)
    content = "x,y,g\n" + "".join(f"{value!r},,{'ab'[value > 0]}\n" for value in values.tolist())
    dataset = gather(write("t.csv", content))
    np.testing.assert_array_equal(dataset["x"], values)
    np.testing.assert_array_equal(dataset["g"], 1 + (values > 0))
    assert np.isnan(dataset["y"]).all()


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.text(alphabet='xy019,;.\t\n\r" -e#\0é', max_size=40))
def test_any_text_gives_a_table_or_a_clean_error(text):
    assert outcome(text.encode())


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number + 2, 1, row)
    return path


def test_the_sheet_with_the_wanted_columns_is_found(tmp_path):
    table = [["Standards"], [], ["x", "y"], *zip(X, Y, strict=True)]
    path = workbook(tmp_path / "t.xlsx", About=[["name", "value"], ["run", 7]], Data=table)
    assert read(path, "x", "y") == [X, Y]


def test_a_choice_between_sheets_is_the_users(tmp_path):
    path = workbook(tmp_path / "t.xlsx", Monday=[["x"], [1.125]], Tuesday=[["x"], [2.125], ["?"]])
    with pytest.raises(DataError, match="several sheets: Monday and Tuesday"):
        read(path, "x")
    assert read(path, "x", sheet="monday") == read(path, "x", sheet=1) == [[1.125]]
    with pytest.raises(DataError, match="sheet 'Tuesday', row 5, column 'x'"):
        read(path, "x", sheet="Tuesday")
    with pytest.raises(DataError, match="no sheet 'Friday'"):
        read(path, "x", sheet="Friday")


def test_numbers_among_a_sheets_labels_keep_their_spelling(tmp_path):
    assert gather(workbook(tmp_path / "t.xlsx", A=[["dose"], [0.5], ["placebo"]])).labels["dose"] == ("0.5", "placebo")


def test_a_file_that_is_no_spreadsheet(write):
    with pytest.raises(DataError, match="cannot be read as a spreadsheet"):
        gather(write("t.xlsx", "x,y\n1,2\n"))


@pytest.mark.parametrize("first", ["n.d.,n.d.", "lost,lost", "mg,4", "<0.1,"])
def test_a_first_row_of_other_words_is_not_taken_for_units(first, write):
    with pytest.raises(DataError, match="row 2, column 'x'"):
        read(write("d.csv", f"x,y\n{first}\n1,2\n3,4\n"), "x", "y")


def test_a_first_label_that_is_also_a_unit_stays(write):
    assert gather(write("d.csv", "sex\nM\nF\nF\n"))["sex"].tolist() == [2, 1, 1]


@pytest.mark.parametrize("rows", [2, 150_000])
def test_gaps_in_one_column_are_missing_values_or_are_named(rows, write):
    dataset = gather(write("d.csv", 'y\n1.5\n""\n' + "2.5\n" * rows))
    assert np.isnan(dataset["y"]).tolist() == [False, True] + [False] * rows
    dataset = gather(write("d.csv", "y\n\n1.5\n\n" + "2.5\n" * rows))
    assert len(dataset["y"]) == rows + 1
    assert "empty rows were left out (2 and 4)" in dataset.warnings[0].message


def test_a_failed_formula_is_neither_missing_nor_a_label(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "d.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["x", "y"])
        sheet.write_row(1, 0, [1, 2])
        sheet.write_formula(2, 0, "=1/0", None, "#DIV/0!")
        sheet.write_formula(2, 1, "=NA()", None, "#N/A")
    dataset = gather(tmp_path / "d.xlsx")
    np.testing.assert_array_equal(dataset["y"], [2, np.nan])
    with pytest.raises(DataError, match="row 3, column 'x': '#DIV/0!' is a formula that failed"):
        dataset["x"]
