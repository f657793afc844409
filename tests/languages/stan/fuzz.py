"""Fuzzes the Stan front end with atheris. Anything but a ModelError with a place is a fault. Not run in CI.

pip install atheris; python -m tests.languages.stan.fuzz -max_total_time=60 FOLDER_OF_SAMPLE_PROGRAMS

The fuzzer adds to the folder, so give it a copy.
"""

import sys

import atheris

from posterity.errors import ModelError, Source
from tests.languages.mutation import token_mutator

with atheris.instrument_imports(include=["posterity.languages"]):
    from posterity.languages import stan
    from posterity.languages.stan.higher_order import HIGHER_ORDER
    from posterity.languages.stan.signatures import DISTRIBUTION_ROWS, FUNCTION_ROWS
    from posterity.languages.stan.types import DECLARED_TYPES

NAMES = [*FUNCTION_ROWS, *DISTRIBUTION_ROWS, *HIGHER_ORDER, *DECLARED_TYPES]
ENDINGS = [".1", "[1]", "[:]", "'", "()", " T[0,]", "_lpdf", "_rng", "_log", "_lp", ", 1", " + 1i"]
WRAPPINGS = ["({}, 1)", "{{{}}}", "[{}]", "(1 ? {0} : {0})", "-{}"]


def read(content):
    try:
        stan.read(Source("m.stan", content.decode(errors="replace")), includes={"a": "real a;"}).needs()
    except ModelError as error:
        assert error.span and str(error)


if __name__ == "__main__":
    atheris.Setup(sys.argv, read, custom_mutator=token_mutator(NAMES, ENDINGS, WRAPPINGS))
    atheris.Fuzz()
