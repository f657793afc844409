"""Bayesian inference for Stan, BUGS and Python models, on native code."""

from importlib import import_module

__version__ = "0.2.0"

# Each public name and its module, which is imported on first use.
_PUBLIC = {
    "load": "api.model",
    "stan": "api.model",
    "bugs": "api.model",
    "Model": "api.model",
    "Fit": "api.fit",
    "open": "api.saving.storage",
    "model": "api.python_models",
    "sample": "api.classic.sample",
    "compare": "api.compare",
    "plain_model": "api.classic.plain_models",
    "calibrate": "api.calibration.calibrate",
    "Error": "errors",
    "ModelError": "errors",
    "DataError": "errors",
    "UsageError": "errors",
    "WriteError": "errors",
    "PosterityWarning": "errors",
}

__all__ = [name for name in _PUBLIC if name != "open"]  # `import *` must not hide the built-in.


def __getattr__(name: str) -> object:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'posterity' has no attribute {name!r}")
    return getattr(import_module(f"posterity.{_PUBLIC[name]}"), name)


def __dir__() -> list[str]:
    return [*_PUBLIC, "__version__"]
