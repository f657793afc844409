"""The distributions of Python models: `from posterity.distributions import Normal`."""

from typing import Any

from posterity.languages.python import distributions as _table


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return _table.names()
    if name in _table.HALVES or name == "Flat" or name in _table.families():
        return _table.distribution(name)
    raise AttributeError(f"posterity has no distribution called {name!r}")


def __dir__() -> list[str]:
    return _table.names()
