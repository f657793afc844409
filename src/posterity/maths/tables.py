"""A table whose entries are spread over modules, so that a model imports only those that it needs."""

from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from typing import TypeVar

Entry = TypeVar("Entry")


class LazyTable(Mapping[str, Entry]):
    """Each module has a dictionary `ENTRIES`. A look-up imports them in turn, so the commonest should come first."""

    def __init__(self, package: str, modules: Sequence[str]):
        self._modules = [f"{package}.{module}" for module in modules]

    def _parts(self) -> Iterator[dict[str, Entry]]:
        return (import_module(module).ENTRIES for module in self._modules)

    def __getitem__(self, name: str) -> Entry:
        for part in self._parts():
            if name in part:
                return part[name]
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        return (name for part in self._parts() for name in part)

    def __len__(self) -> int:
        return sum(map(len, self._parts()))
