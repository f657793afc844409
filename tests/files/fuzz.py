"""Fuzzes the data readers with atheris. Anything but a posterity.Error is a fault. Not run in CI.

pip install atheris; python tests/files/fuzz.py -max_total_time=60 EMPTY_FOLDER
"""

import io
import sys
import zipfile
from pathlib import Path

import atheris
import xlsxwriter

from posterity.errors import Error

with atheris.instrument_imports(include=["posterity.files"]):
    from posterity.files import data, delimited, r_data, spreadsheet  # noqa: F401

SHEET = "xl/worksheets/sheet1.xml"


def workbook_parts():
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([["x", "y"], [1.5, "a"], [True, "=1/0"]]):
            sheet.write_row(number, 0, row)
    with zipfile.ZipFile(content) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


PARTS = workbook_parts()

# An input's first byte picks one of these, and so its format.
SAMPLES = [
    (".csv", b'Title\n\nx,y (mg),g\nmL,mg,\n1.5,"2",a\n# note\n-3e2,NA,b\nTotal,2,\n'),
    (".csv", b'sep=;\nx;y\n1,5;1.250,5\n"";TRUE\n'),
    (".json", b'{"x": [[1, 2.5], [null, "Inf"]], /* c */ "t": [{"1": 1, "2": [NaN]}], "y": true,}'),
    (".json", b'[{"x": 1, "y": "a"}, {"x": 2e3}]'),
    (".r", b'"x" <- structure(c(1L, NA, -Inf, 2:4), .Dim = c(2, 3))\ny = integer(0)\ng <- factor(c("a", "b"))\n'),
    (".txt", b"list(N = 2, x = structure(.Data = c(1.0E+00, .5), .Dim = c(1, 2)))\ny[] z[,1] z[,2]\n1 2 NA\nEND\n"),
    (".xlsx", PARTS[SHEET]),
]


def as_workbook(sheet):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, part in (PARTS | {SHEET: sheet}).items():
            archive.writestr(name, part)
    return content.getvalue()


def read(content):
    if not content:
        return
    suffix, body = SAMPLES[content[0] % len(SAMPLES)][0], content[1:]
    # Half of the tables go the way of large files.
    delimited.LARGE_BYTES = 48 if content[0] >= 128 else 1 << 19
    try:
        dataset = data._parse(as_workbook(body) if suffix == ".xlsx" else body, "d", suffix, None, ["x", "y"])
        for name in dataset.entries:
            dataset[name]
    except Error as error:
        assert str(error)


if __name__ == "__main__":
    for number, (_, sample) in enumerate(SAMPLES):
        for first in (number, number + 20 * len(SAMPLES)):
            Path(sys.argv[-1], f"sample {first}").write_bytes(bytes([first]) + sample)
    atheris.Setup(sys.argv, read)
    atheris.Fuzz()
