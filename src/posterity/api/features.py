"""Features and optional libraries, which are imported on first use."""

from importlib import import_module
from typing import Any

from posterity.errors import UsageError


def feature(module: str, function: str) -> Any:
    return getattr(import_module(f"posterity.api.{module}"), function)


def import_extra(library: str) -> Any:
    try:
        return import_module(library)
    except ImportError:
        raise UsageError(f"this needs {library}, which is not installed", fix=f"pip install {library}") from None


class LazyMethod:
    """`check = LazyMethod("checking.check")` in a class makes `api.checking.check.check` its method."""

    def __init__(self, module: str):
        self.module = module

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return feature(self.module, self.name).__get__(instance, owner)
