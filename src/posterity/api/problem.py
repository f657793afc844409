"""A model bound to its data."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from posterity.api.labels import axis_labels, coded, numbered
from posterity.api.matching import Columns, counted_sizes, match
from posterity.api.settings import Settings, split_names
from posterity.errors import DataError, PosterityWarning, UsageError
from posterity.files.data import gather
from posterity.files.dataset import Dataset, Entry
from posterity.files.objects import from_mapping
from posterity.ir.nodes import Assign, Draw
from posterity.ir.traversal import root, unknown_names, walk
from posterity.languages.axes import Axes, Axis
from posterity.languages.definition import Translation
from posterity.wording import did_you_mean, listed

if TYPE_CHECKING:
    from posterity.api.model import Model

DATA_OPTIONS = ("set", "column", "sheet", "observed")


@dataclass(frozen=True, eq=False)
class Problem:
    model: Model
    data: dict[str, NDArray]
    labels: dict[str, tuple[str, ...]] = field(default_factory=dict)  # Of each text column, in the order of its codes.
    checksums: dict[str, str] = field(default_factory=dict)
    observed: tuple[str, ...] = ()
    counted: dict[str, str] = field(default_factory=dict)  # Sizes that no file gave, with the reason.
    columns: Columns = field(default_factory=dict)
    data_warnings: tuple[PosterityWarning, ...] = ()

    @cached_property
    def translation(self) -> Translation:
        return self.model.definition.translate(self.data)

    @property
    def warnings(self) -> list[PosterityWarning]:
        return [*self.data_warnings, *self.translation.warnings]

    @property
    def inputs(self) -> list[str]:
        """The files that were read, which no output may overwrite."""
        return [*self.checksums, *([self.model.source.name] if self.model.source else [])]

    @property
    def parameters(self) -> list[str]:
        """The unknowns as the user declared them. In BUGS that includes nodes which are only drawn forward."""
        program = self.translation.program
        generated = walk(program.generated) if self.model.language == "bugs" else ()
        drawn = [root(node.place) for node in generated if isinstance(node, Assign) and isinstance(node.value, Draw)]
        return list(dict.fromkeys([*unknown_names(program), *(place.name for place in drawn if place)]))

    @property
    def axis_labels(self) -> dict[Axis, tuple[str, ...]]:
        return axis_labels(self.labels, axes_of(self.model, self.data)) if self.labels else {}

    @property
    def notes(self) -> list[str]:
        notes = [f"{size} = {self.data[size]}, {reason}." for size, reason in self.counted.items()]
        return notes + [f"With the prior {statement.strip()}" for statement in self.model.priors]

    def numbered(self, settings: Settings) -> Settings:
        """With an index for each label among the monitored elements."""
        if not (settings.monitor and self.labels):
            return settings
        return replace(settings, monitor=tuple(numbered(name, self.axis_labels) for name in settings.monitor))

    def simplified(self, no_pass: Collection[str] = ()) -> Translation:
        """The translation after the compiler's passes."""
        from posterity.compiler.density import OPTIONAL_STEPS
        from posterity.compiler.passes import PASS_NAMES, apply_passes

        known = (*PASS_NAMES, *OPTIONAL_STEPS)
        for name in no_pass:
            if name not in known:
                raise UsageError(f"there is no pass called {name!r}", fix=f"use one of {', '.join(known)}")
        return apply_passes(self.translation, disabled=tuple(no_pass))

    def compile(self, seed: int = 0, no_pass: Collection[str] = ()) -> Any:
        """The target that NUTS runs on."""
        return target_of(self.simplified(no_pass), seed, no_pass)

    def rebind(
        self, data: Any, set: Mapping | None = None, column: Columns | None = None, sheet: str | int | None = None
    ) -> Problem:
        """New values over the old ones, with the same codes for labels, and the number of rows counted afresh."""
        dataset = read_data(self.model, data, set, {**self.columns, **(column or {})}, sheet)
        columns = {name: given for name, given in self.columns.items() if has_columns(dataset, given)} | dict(
            column or {}
        )
        needs, axes = self.model.definition.needs(), axes_of(self.model, self.data)
        entries, _, warnings = match(dataset, needs, columns)
        entries = coded(entries, axes, self.labels)
        values = self.data | arrays_of(self.model, entries)
        for size, (name, axis) in axes.lengths:
            if size in self.data and size not in entries and name in entries and axis < values[name].ndim:
                values[size] = np.array(values[name].shape[axis])
        warnings = dataset.warnings + warnings
        return replace(self, data=values, checksums=dataset.checksums, counted={}, data_warnings=tuple(warnings))


def target_of(translation: Translation, seed: int, no_pass: Collection[str] = ()) -> Any:
    from posterity.compiler.gibbs.target import sampling_target

    return sampling_target(translation, seed, disabled=no_pass)


def axes_of(model: Model, data: Mapping[str, NDArray]) -> Axes:
    definition: Any = model.definition
    return definition.axes_for(data) if hasattr(definition, "axes_for") else model.axes


def arrays_of(model: Model, entries: Mapping[str, Entry]) -> dict[str, NDArray]:
    """Codes start where the model's language starts its indices."""
    shift = getattr(model.definition, "origin", 1) - 1
    return {name: entry.array + shift if entry.labels else entry.array for name, entry in entries.items()}


def has_columns(dataset: Dataset, headers: str | Sequence[str]) -> bool:
    return any(map(dataset.spellings, _possible_headers(headers)))


def _possible_headers(given: str | Sequence[str]) -> Sequence[str]:
    """`a,b` may be one header or two."""
    if isinstance(given, str):
        return [given, *given.split(",")]
    if not isinstance(given, Collection) or not len(given) or not all(isinstance(header, str) for header in given):
        raise UsageError(f"a column is given by its header, or a list of them, and not by {given!r:.60}")
    return given


def read_data(
    model: Model,
    data: Any,
    set: Mapping | None,
    column: Columns | None,
    sheet: str | int | None,
    also: Sequence[str] = (),
) -> Dataset:
    """All that the user gave. A value in `set` takes the place of a file's."""
    needs = model.definition.needs()
    names = [*needs.required, *needs.optional]
    headers = [header for given in (column or {}).values() for header in _possible_headers(given)]
    dataset = gather(data, sheet, [*names, *headers, *also])
    values = {_as_spelt_in(names, name): entry for name, entry in from_mapping(set or {}, "--set").entries.items()}
    if twice := values.keys() & (column or {}).keys():
        raise UsageError(f"{min(twice)} is given both by --set and by --column")
    return replace(dataset, entries=dataset.entries | values)


def _as_spelt_in(names: list[str], given: str) -> str:
    found = [given] if given in names else [name for name in names if name.casefold() == given.casefold()]
    if len(found) != 1:
        raise UsageError(f"the model reads no data called {given}", cause=f"it reads {listed(names)}")
    return found[0]


def bind(
    model: Model,
    data: Any,
    set: Mapping | None = None,
    column: Columns | None = None,
    sheet: str | int | None = None,
    observed: str | Collection[str] | None = None,
) -> Problem:
    dataset = read_data(model, data, set, column, sheet)
    needs = model.definition.needs()
    entries, spare, warnings = match(dataset, needs, column or {})
    labelled = any(entry.labels for entry in entries.values())
    axes = axes_of(model, arrays_of(model, entries)) if labelled else model.axes
    entries = coded(entries, axes, known={})
    sizes = counted_sizes(entries, dataset, needs, axes)
    values = arrays_of(model, entries)
    values |= {size: np.array(count) for size, (count, _) in sizes.items()}
    for name in split_names(observed):
        if name not in values:
            raise UsageError(f"{name} cannot be observed: it is not data", cause=f"the data are {listed(values)}")
    for name, entry in entries.items():
        if entry.in_table and entry.array.size == 0:
            warnings.append(PosterityWarning("data", f"{entry.origin} has no rows, so {name} is empty"))
        elif entry.in_table and np.isnan(entry.array.flat[0]) and np.isnan(entry.array).all():
            warnings.append(PosterityWarning("data", f"every value of {name} is missing in {entry.origin}"))
    problem = Problem(
        model,
        values,
        labels={name: entry.labels for name, entry in entries.items() if entry.labels},
        checksums=dataset.checksums,
        observed=split_names(observed),
        counted={size: reason for size, (_, reason) in sizes.items()},
        columns=dict(column or {}),
        data_warnings=(*dataset.warnings, *warnings, *_unused(spare, entries, needs.optional)),
    )
    if absent := [name for name in needs.required if name not in values]:
        _check_absent(problem, absent, spare, needs.sizes)
    return problem


def _unused(spare: Dataset, used: Mapping[str, Entry], optional: Collection[str]) -> list[PosterityWarning]:
    """In BUGS, a misspelt observation turns silently into an unknown."""
    if all(name in used for name in optional):
        return []
    observes = any(name in used for name in optional)
    unused = [name for name, entry in spare.entries.items() if not (entry.in_table and observes)]
    if not unused:
        return []
    message = f"the model does not use {listed(unused)}; if it should, spell the name as the model does or use --column"
    return [PosterityWarning("data", message)]


def _check_absent(problem: Problem, absent: list[str], spare: Dataset, sizes: Collection[str]) -> None:
    """The compiler knows where each name is declared, and that an empty array may be left out. Add the likely fix."""
    from posterity.compiler.model import compile_model

    # A size goes uncounted when its arrays are absent, and then they are what to ask for.
    arrays = {size: {array for array, _ in problem.model.axes.sized_by(size)} for size in absent}
    uncounted = [size for size, own in arrays.items() if own & set(absent) and not own & problem.data.keys()]
    stand_ins = {size: np.array(1) for size in uncounted}
    try:
        translation = problem.model.definition.translate(problem.data | stand_ins)
        compile_model(translation.program, translation.data)
    except DataError as error:
        words = error.message.replace("'", " ").replace("[", " ").replace(",", " ").split()
        name = next((word for word in words if word in absent), None)
        if name is None:
            raise
        others = list(spare.entries)
        given = [*others, *(other for other in problem.data if other not in problem.counted)]
        cause = f"the data have {listed(given)}" if given else "no data were given"
        if name in sizes or not others:
            fix = f"add it to the data, or give it with --set {name}=VALUE"
        else:
            fix = f"rename it in the data, or use --column {name}=NAME"
            fix = f"{nearest} If so, {fix}" if (nearest := did_you_mean(name, others)) else f"add it, or {fix}"
        raise DataError(error.message, error.span, cause, fix) from None
