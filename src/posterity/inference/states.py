"""A state as the user's functions take it (a number, an array or a dictionary), and as a row of coordinates."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.errors import UsageError


@dataclass(frozen=True, eq=False)
class Field:
    """`places` has the variable's shape, and the coordinate of each element."""

    places: NDArray[np.intp]
    integer: bool = False

    def read(self, position: NDArray) -> Any:
        values = position[self.places]
        if self.places.ndim:
            return values.astype(np.int64) if self.integer else values
        return int(values) if self.integer else float(values)


@dataclass(frozen=True, eq=False)
class Layout:
    """With `bare`, the state is the one field's value rather than a dictionary."""

    fields: dict[str, Field]
    bare: bool = False

    @property
    def size(self) -> int:
        return sum(field.places.size for field in self.fields.values())

    def unpack(self, position: NDArray) -> Any:
        """A copy, which the user's function is free to change."""
        state = {name: field.read(position) for name, field in self.fields.items()}
        return state.popitem()[1] if self.bare else state

    def pack(self, state: Any, position: NDArray, what: str, whole: bool = True) -> None:
        """Write a state into `position`. With `whole`, integers must be integers."""
        values = dict.fromkeys(self.fields, state) if self.bare else state
        if not isinstance(values, Mapping) or values.keys() != self.fields.keys():
            raise UsageError(f"{what} must give a dictionary of {', '.join(self.fields)}, but gave {state!r:.80}")
        for name, field in self.fields.items():
            try:
                value = np.asarray(values[name], float).reshape(field.places.shape)
            except (TypeError, ValueError):
                wanted = f"an array of shape {field.places.shape}" if field.places.ndim else "a number"
                raise UsageError(f"{what} must give {wanted} for {name}, but gave {values[name]!r:.80}") from None
            if values[name] is None or (whole and field.integer and (value != np.floor(value)).any()):
                kind = "whole numbers" if field.integer else "numbers"
                raise UsageError(f"{what} must give {kind} for {name}, but gave {values[name]!r:.80}")
            position[field.places] = value
