"""Fuzzes the BUGS front end, or the reader of R dumps and WinBUGS data, with atheris. Not run in CI.

pip install atheris; python tests/languages/bugs/fuzz.py {model,data} -max_total_time=60 FOLDER_OF_SAMPLES

Anything but one of posterity's errors is a fault. A sample model may be followed by a line `----` and its data, and is
then translated too. The fuzzer adds to the folder, so give it a copy.
"""

import random
import re
import sys

import atheris

from posterity.errors import Error, Source

with atheris.instrument_imports(include=["posterity.languages", "posterity.files"]):
    from posterity.files import r_data
    from posterity.languages import bugs

WORDS = """0 -1 1.5 1e400 1e9 NA Inf TRUE NULL "a" 2L 2:1 c() list rep matrix array structure numeric .Dim dim .Data END
byrow x[] x[,2] dsum dinterval dround dmnorm dwish ddirch dmulti dcat dflat car.normal sum sort inverse t length"""
ENDINGS = ["[1]", "[]", "[,]", "[1:2]", "()", " T(0,)", " I(,1)", " C(1,)", ", 1", " - 1", ":2", "=1"]
WRAPPINGS = ["c({0}, {0})", "({})", "-{}", "log({})", "rep({}, 2)", "list(a = {})"]


def mutate(content, max_size, seed):
    """Mostly change whole tokens, since few changes of bytes get past the parser."""
    choose = random.Random(seed).choice
    if seed % 4 == 0 or not content:
        return atheris.Mutate(content, max_size)
    tokens = re.findall(r"\w+\s*|\W\s*", content.decode(errors="replace"))
    position = choose(range(len(tokens)))
    old = tokens[position]
    kin = [token for token in tokens if token[0].isalnum() == old[0].isalnum()]
    changes = choose(kin), choose(WORDS.split()) + " ", old.strip() + choose(ENDINGS), choose(WRAPPINGS).format(old), ""
    tokens[position] = choose(changes)
    return "".join(tokens).encode()[:max_size]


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
    atheris.Setup(sys.argv, attempt, custom_mutator=mutate)
    atheris.Fuzz()
