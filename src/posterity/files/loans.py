"""Large arrays of the user's that are read where they lie, and the check that they have not changed since."""

import zlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from posterity.errors import DataError


class _Loan:
    """NumPy keeps it as the base of every view of the borrowed array."""

    def __init__(self, name: str, array: NDArray):
        self.name, self.array = name, array
        self.checksum = self.current_checksum()
        address, _ = array.__array_interface__["data"]
        self.__array_interface__ = array.__array_interface__ | {"data": (address, True)}

    def current_checksum(self) -> int:
        return zlib.crc32(self.array.ravel("K").data)


def borrowed(name: str, array: NDArray) -> NDArray:
    """A read-only view of a contiguous array."""
    return np.asarray(_Loan(name, array))


def require_unchanged(arrays: Iterable[NDArray]) -> None:
    for array in arrays:
        owner: object = array
        while isinstance(owner, np.ndarray):
            owner = owner.base
        if isinstance(owner, _Loan) and owner.current_checksum() != owner.checksum:
            cause = "it is so large that it is read where it lies, and not copied"
            fix = f"fit again, and give a copy of {owner.name} if you mean to change it afterwards"
            raise DataError(f"{owner.name} has changed since it was given as data", cause=cause, fix=fix)
