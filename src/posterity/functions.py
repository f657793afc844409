"""What Python models need beyond NumPy: `observe`, `factor`, solvers, and Stan's functions under Stan's names."""

from typing import Any

from posterity.languages.python import library as _library


def __getattr__(name: str) -> Any:
    if found := _library.function(name):
        return found
    raise AttributeError(f"posterity has no function called {name!r}")


def __dir__() -> list[str]:
    return _library.names()
