"""Compiles Stan text for the compiler's tests."""

import numpy as np

from posterity.compiler.model import compile_model
from posterity.errors import Source
from posterity.languages.stan import read


def translated(text, **data):
    return read(Source("model.stan", text)).translate({name: np.asarray(value) for name, value in data.items()})


def compiled(text, disabled=(), **data):
    translation = translated(text, **data)
    return compile_model(translation.program, translation.data, disabled=disabled)


def hot_operations(model):
    """The operations that run at each evaluation of the log density."""
    return list(model._prepared[0].root.walk())


def longest_loop(model):
    return max((op.args[0].high for op in hot_operations(model) if op.code == "for"), default=0)
