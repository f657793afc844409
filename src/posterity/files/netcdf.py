"""The `.nc` file: groups of named arrays in ArviZ's layout, and one JSON record about them."""

import io
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import h5netcdf
import h5py
import numpy as np
from numpy.typing import NDArray

from posterity.errors import DataError, UsageError

# Raise it with any change that an older version would misread. Every later version opens every earlier format.
FORMAT_VERSION = 1
# Deflate reaches 1,032 to 1. An array beyond both of these is not in the file, and would only fill the memory.
SMALL_BYTES, MOST_COMPRESSION = 100_000_000, 2000


@dataclass
class Group:
    """With `sampled`, the first two axes of every array are chain and draw. `labels` name the elements of an axis."""

    arrays: Mapping[str, NDArray]
    sampled: bool = False
    labels: Mapping[tuple[str, int], tuple[str, ...]] = field(default_factory=dict)
    indexed: bool = True  # Whether axes count from 1, as in the summary. Arrays for our own use need no coordinates.

    def laid_out(self) -> tuple[dict[str, tuple[tuple[str, ...], NDArray]], dict[str, NDArray]]:
        """The variables with their dimensions, and the coordinates along those."""
        leading = ("chain", "draw") if self.sampled else ()
        variables = {}
        coordinates: dict[str, NDArray] = {}
        for name, array in self.arrays.items():
            array = np.asarray(array)
            own = tuple(f"{name}_dim_{axis}" for axis in range(array.ndim - len(leading)))
            variables[name + "_" * (name in leading)] = ((*leading, *own), array)
            coordinates |= {dimension: np.arange(size) for dimension, size in zip(leading, array.shape, strict=False)}
            for axis, size in enumerate(array.shape[len(leading) :] if self.indexed else ()):
                labels = self.labels.get((name, axis), ())
                coordinates[own[axis]] = np.array(labels, object) if len(labels) == size > 0 else np.arange(1, size + 1)
        return variables, coordinates


class _PatientFile(io.FileIO):
    """HDF5 crashes the process after a failed write. This file tells it nothing, and raises when it is closed."""

    failure: OSError | None = None

    def write(self, content: Any) -> int:
        rest = whole = memoryview(content).cast("B")
        try:
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error.with_traceback(None)
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = error.with_traceback(None)
            return size or 0

    def __exit__(self, *_: object) -> None:
        self.close()
        if self.failure:
            raise self.failure


def write(path: Path, groups: Mapping[str, Group], record: Mapping[str, Any], attributes: Mapping[str, str]) -> None:
    with _PatientFile(path, "w+") as stream, h5netcdf.File(stream, "w") as file:
        file.attrs["posterity_format"] = FORMAT_VERSION
        file.attrs["posterity_record"] = _fixed(json.dumps(record))
        for name, group in groups.items():
            if group.arrays:
                node = file.create_group(name)
                node.attrs.update(attributes)
                _write_group(node, group)


def _fixed(text: str) -> np.bytes_:
    """Text of variable length lives in a heap with no checksum, and HDF5 can loop for ever on a damaged one."""
    return np.bytes_(text.encode())


def _write_group(node: h5netcdf.Group, group: Group) -> None:
    if paths := [name for name in group.arrays if "/" in name or not name.strip(".")]:  # As HDF5 would read them.
        raise UsageError(f"a .nc file cannot hold a variable called {paths[0]!r}", fix="rename it, or save as .csv")
    variables, coordinates = group.laid_out()
    node.dimensions = {
        dimension: size
        for dimensions, array in variables.values()
        for dimension, size in zip(dimensions, array.shape, strict=True)
    }
    for name, (dimensions, array) in (
        {name: ((name,), along) for name, along in coordinates.items()} | variables
    ).items():
        stored = {"b": np.int8, "O": h5py.string_dtype()}.get(array.dtype.kind, array.dtype)
        variable = node.create_variable(name, dimensions, stored)
        if array.size:
            variable[...] = array
        if array.dtype.kind == "b":
            variable.attrs["dtype"] = _fixed("bool")  # As xarray marks it, since netCDF has no such type.


def read(path: Path, only: Collection[str] | None = None) -> tuple[dict[str, dict[str, NDArray]], dict[str, Any]]:
    """The arrays of each group, and the record; for a file that another tool wrote, the record is empty."""
    if not path.is_file():
        raise UsageError(f"cannot read {path}", cause="there is no such file")
    try:
        with h5py.File(path, "r", locking=False) as file:
            version = int(np.ravel(file.attrs.get("posterity_format", 0))[0])
            if version > FORMAT_VERSION:
                cause = f"its format is {version}, and this version reads up to {FORMAT_VERSION}"
                raise DataError(f"{path} was saved by a later version of posterity", cause=cause, fix="upgrade")
            names = [name for name in _own_members(file, h5py.Group) if only is None or name in only]
            record = json.loads(file.attrs["posterity_record"]) if version else {}
            return {name: _read_group(file[name]) for name in names}, record
    except (OSError, KeyError, ValueError, RuntimeError, TypeError):
        raise damaged(path) from None


def damaged(path: Path) -> DataError:
    return DataError(f"{path} is not a saved fit, or is damaged")


def _own_members(node: h5py.Group, kind: type) -> list[str]:
    """HDF5 can link to other files, which opening a fit must not read."""
    inside = [name for name in node if isinstance(node.get(name, getlink=True), h5py.HardLink)]
    return [name for name in inside if isinstance(node[name], kind)]


def _read_group(node: h5py.Group) -> dict[str, NDArray]:
    arrays = {}
    for name in _own_members(node, h5py.Dataset):
        stored = node[name]
        if stored.is_scale or stored.dtype.kind not in "biuf" or stored.external or stored.is_virtual:
            continue
        if stored.nbytes > max(SMALL_BYTES, MOST_COMPRESSION * stored.id.get_storage_size()):
            raise ValueError(f"{name} claims far more values than the file holds")
        array = np.asarray(stored[()])
        renamed = name in ("chain_", "draw_") and name[:-1] in node
        arrays[name[:-1] if renamed else name] = (
            array.astype(bool) if stored.attrs.get("dtype") in ("bool", b"bool") else array
        )
    return arrays
