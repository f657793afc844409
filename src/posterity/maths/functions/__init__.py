"""The table of operators and functions. Each is Python that adds its work to the kernel being built."""

from collections.abc import Callable, Iterator, Mapping
from importlib import import_module
from typing import Any

Entry = Callable[..., Any]

# Each has a dictionary `ENTRIES`. The commonest come first: a look-up imports them in turn until it finds the name.
MODULES = (
    "operators",
    "shapes",
    "scalars",
    "reductions",
    "products",
    "constructors",
    "sorting",
    "factorisations",
    "covariances",
    "special",
    "complex_scalars",
)


class _Table(Mapping[str, Entry]):
    def _parts(self) -> Iterator[dict[str, Entry]]:
        return (import_module(f"{__name__}.{module}").ENTRIES for module in MODULES)

    def __getitem__(self, name: str) -> Entry:
        for part in self._parts():
            if name in part:
                return part[name]
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        return (name for part in self._parts() for name in part)

    def __len__(self) -> int:
        return sum(map(len, self._parts()))


FUNCTIONS: Mapping[str, Entry] = _Table()
