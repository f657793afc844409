"""`@posterity.model`, and finding the model in a Python file."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from inspect import getsource
from pathlib import Path
from runpy import run_path
from textwrap import dedent
from traceback import extract_tb

from posterity.api.model import Model
from posterity.errors import Error, ModelError, Source, Span, UsageError
from posterity.files.text import read_source
from posterity.languages.python.definition import PythonDefinition


def model(function: Callable) -> Model:
    """Make a model of a function whose arguments are its data.

    `mu = ~Normal(0, 1)` is an unknown, and the same for an argument observes it. What it returns is reported too.
    """
    definition, source = PythonDefinition(function), None
    with suppress(OSError):  # Fits and reports show it, so it is the function alone, not the script around it.
        source = Source(definition.source.name, dedent(getsource(function)))
    made = Model(definition, source, function.__name__)
    made.__doc__ = function.__doc__
    return made


def load(path: Path) -> Model:
    """Run the file, as Python would import it. Of several models, the one named as the file, or `model`, is meant."""
    source = read_source(path)
    sys.path.insert(0, folder := str(path.resolve().parent))
    try:
        with redirect_stdout(sys.stderr):  # Standard output is for results.
            names = run_path(str(path), run_name="posterity_model")
    except Error:
        raise
    except SyntaxError as error:
        place = _line(source, error.lineno, error.offset) if error.filename == str(path) else None
        raise ModelError(error.msg, place) from error
    except Exception as error:
        lines = [frame.lineno for frame in extract_tb(error.__traceback__) if frame.filename == str(path)]
        raise ModelError(f"{type(error).__name__}: {error}", _line(source, lines[-1]) if lines else None) from error
    finally:
        sys.path.remove(folder)
    models = {name: value for name, value in names.items() if isinstance(value, Model)}
    chosen = (
        list(models.values()) if len(models) == 1 else [models[name] for name in (path.stem, "model") if name in models]
    )
    if not models:
        raise ModelError(f"{path} holds no model", fix="put @posterity.model above the function")
    if not chosen:
        cause = f"they are {', '.join(models)}"
        raise UsageError(f"{path} holds several models", cause=cause, fix=f"add a line such as model = {min(models)}")
    chosen[0].source = source
    return chosen[0]


def _line(source: Source, number: int | None, column: int | None = None) -> Span:
    lines = source.text.splitlines(keepends=True)[: number or 1] or [""]
    start = sum(map(len, lines[:-1]))
    indent = column - 1 if column else len(lines[-1]) - len(lines[-1].lstrip())
    return Span(source, start + indent, start + len(lines[-1].rstrip()))
