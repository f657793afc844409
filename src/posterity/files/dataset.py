"""Named arrays as the readers give them, before they meet a model."""

import re
import unicodedata
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from posterity.errors import DataError, PosterityWarning
from posterity.wording import listed

UNIT = re.compile(r"(?<=\S)\s*(\([^()]*\)|\[[^\[\]\d]*\]|\s/\s.*)$")


class Key(str):
    """Among the wanted names, one whose column names groups, so that how its numbers are written matters."""


@dataclass(frozen=True)
class Entry:
    """One named array. Text is held as codes that count from 1 into `labels`, with NaN where a cell is empty.

    A file may hold columns that no model reads, so a fault waits here until its entry is used.
    """

    array: NDArray
    origin: str = ""
    in_table: bool = False
    labels: tuple[str, ...] | None = None
    ordered: bool = False  # The user chose the order of the labels.
    fault: DataError | None = None
    not_numbers: DataError | None = None  # For text: the first cell that is no number.
    not_keys: DataError | None = None  # For numbers: one that is written in two ways, as 1.1 and 1.10.

    @classmethod
    def unread(cls, name: str, rows: int, origin: str) -> "Entry":
        """For a column that is not wanted, and would take long to read."""
        return cls(np.broadcast_to(np.nan, rows), origin, True, fault=DataError(f"{origin}: {name!r} was not read"))

    def same_as(self, other: "Entry") -> bool:
        mine, theirs = self.array, other.array
        if mine.size == theirs.size == 1:
            mine, theirs = mine.ravel(), theirs.ravel()
        return self.labels == other.labels and np.array_equal(mine, theirs, equal_nan=True)


@dataclass
class Dataset:
    entries: dict[str, Entry] = field(default_factory=dict)
    checksums: dict[str, str] = field(default_factory=dict)  # The SHA-256 of each file.
    warnings: list[PosterityWarning] = field(default_factory=list)

    def __getitem__(self, name: str) -> NDArray:
        """Numbers, or the codes of a text column."""
        entry = self.entries[name]
        if entry.fault:
            raise entry.fault
        return entry.array

    def numbers(self, name: str) -> NDArray:
        """Numbers. Text raises, naming the first cell at fault."""
        if fault := self.entries[name].not_numbers:
            raise fault
        return self[name]

    def group_keys(self, name: str) -> NDArray:
        """Numbers or codes that are equal only where the cells mean one group."""
        if fault := self.entries[name].not_keys:
            raise fault
        return self[name]

    @property
    def values(self) -> dict[str, NDArray]:
        return {name: self[name] for name in self.entries}

    @property
    def labels(self) -> dict[str, tuple[str, ...]]:
        return {name: entry.labels for name, entry in self.entries.items() if entry.labels is not None}

    def add(self, name: str, entry: Entry) -> None:
        earlier = self.entries.get(name)
        if earlier and not earlier.fault and not entry.fault and not earlier.same_as(entry):
            places = " and in ".join(dict.fromkeys([earlier.origin, entry.origin]))
            clash = DataError(f"{name} is given twice with different values", cause=f"it is in {places}")
            if not (earlier.in_table and entry.in_table):
                raise clash
            entry = Entry(entry.array, entry.origin, in_table=True, fault=clash)
        if not earlier or entry.fault:
            self.entries[name] = entry

    def merge(self, other: "Dataset") -> None:
        for name, entry in other.entries.items():
            self.add(name, entry)
        self.checksums |= other.checksums
        self.warnings += other.warnings

    def spellings(self, name: str) -> list[str]:
        """The entries that `name` can mean: itself, else those that differ in case, else in spaces or a unit too."""
        for simplify in (str, str.casefold, loosely):
            if found := [given for given in self.entries if simplify(given) == simplify(name)]:
                return found
        return []

    def find(self, name: str) -> str:
        """The one entry that the user means by `name`."""
        found = self.spellings(name)
        if len(found) > 1:
            raise DataError(f"{name!r} could mean {' or '.join(map(repr, found))}", fix="spell it as the file does")
        if not found:
            raise DataError(f"the data have no column {name!r}", cause=f"they have {listed(self.entries)}")
        return found[0]


def loosely(name: str) -> str:
    """What is left of a header such as `Area ratio (mV)` without its case, punctuation and unit."""
    bare = UNIT.sub("", unicodedata.normalize("NFKC", name).strip())
    return "_".join(re.findall(r"[^\W_]+", bare.casefold()))
