"""Fuzzes the BUGS front end, or the reader of R dumps and WinBUGS data, with atheris. Not run in CI.

pip install atheris; python -m tests.languages.bugs.fuzz {model,data} -max_total_time=60 FOLDER_OF_SAMPLES

Anything but one of posterity's errors is a fault. A sample model may be followed by a line `----` and its data, and is
then translated too. The fuzzer adds to the folder, so give it a copy.
"""

import sys

import atheris

from posterity.errors import Error, Source
from tests.languages.mutation import token_mutator

with atheris.instrument_imports(include=["posterity.languages", "posterity.files"]):
    from posterity.files import r_data
    from posterity.languages import bugs

WORDS = """0 -1 1.5 1e400 1e9 NA Inf TRUE NULL "a" 2L 2:1 c() list rep matrix array structure numeric .Dim dim .Data END
byrow x[] x[,2] dsum dinterval dround dmnorm dwish ddirch dmulti dcat dflat car.normal sum sort inverse t length"""
ENDINGS = ["[1]", "[]", "[,]", "[1:2]", "()", " T(0,)", " I(,1)", " C(1,)", ", 1", " - 1", ":2", "=1"]
WRAPPINGS = ["c({0}, {0})", "({})", "-{}", "log({})", "rep({}, 2)", "list(a = {})"]


def read_model(text):
    model, _, data = text.partition("\n----\n")
    definition = bugs.read(Source("m.bug", model))
    definition.needs()
    definition.axes()
    definition.translate(read_data(data))


def read_data(text):
    r_data.recognises(text)
    return r_data.read(Source("d.R", text))


def attempt(content):
    try:
        read(content.decode(errors="replace"))
    except Error as error:
        assert str(error)


if __name__ == "__main__":
    read = {"model": read_model, "data": read_data}[sys.argv.pop(1)]
    atheris.Setup(sys.argv, attempt, custom_mutator=token_mutator(WORDS.split(), ENDINGS, WRAPPINGS))
    atheris.Fuzz()
