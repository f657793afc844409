"""`posterity.sample`: draws from any density that is known up to a constant."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.api.classic.metropolis import walk
from posterity.api.features import feature
from posterity.api.fit import Fit
from posterity.api.result import announced
from posterity.api.sampling import run
from posterity.api.settings import settings_from, split_names
from posterity.errors import PosterityWarning, UsageError
from posterity.inference.classic.callback import CallbackTarget
from posterity.inference.classic.hastings import with_generator
from posterity.inference.states import Field, Layout

PROPOSALS_TRIED = 20


def sample(
    log_density: Callable,
    start: Any,
    *,
    gradient: Callable | bool | None = None,
    bounds: Any = None,
    names: str | Sequence[str] | None = None,
    discrete: bool | Sequence[str] = False,
    **options: Any,
) -> Fit:
    """Sample `log_density(state)`. The state is like `start`: a number, an array, or a dictionary of those.

    With a `gradient` (a function, or True if `log_density` returns both), the sampler is NUTS; otherwise it is a
    tuned Metropolis. `width` fixes the random walk. `proposal(state, generator)` replaces it, and must be symmetric
    unless `proposal_log_density(new, old)` is given. `bounds` is a pair (lower, upper), with None for an open end,
    or one pair for each element or name. The other keywords are those of `Model.fit`.
    """
    started = time.perf_counter()
    settings = settings_from(options | {"inits": _named_starts(options.get("inits"), start, split_names(names))})
    if not callable(log_density):
        raise UsageError("sample takes a function that returns a log density", fix="for a model, use model.fit(data)")
    if settings.sampler not in ("auto", "nuts", "metropolis"):
        raise UsageError(f"the {settings.sampler} sampler needs a model, and this is a plain density")
    if settings.resume or settings.history:
        raise UsageError("resume and history need a model, and this is a plain density")
    if settings.out:
        feature("saving.storage", "check_outputs")(settings.out, None, settings.chains, [])
    layout, position, lower, upper, labels = state_space(start, bounds, names, discrete, settings.proposal)
    own_steps = settings.proposal is not None or settings.width is not None
    target = CallbackTarget(
        log_density,
        layout,
        position,
        gradient=gradient,
        lower=lower,
        upper=upper,
        transformed=not own_steps,
        names=labels,
    )
    if not target.native or settings.proposal is not None:
        settings = replace(settings, cores=1)  # Python runs one thread at a time, and the function may keep state.
    by_nuts = settings.sampler == "nuts" or (settings.sampler == "auto" and gradient and not target.held)
    doubts = _gradient_doubts(target) if by_nuts else []
    if by_nuts and (settings.sampler == "nuts" or not doubts):  # On a wrong gradient, NUTS spends its whole budget.
        fit = run(None, settings, target, started=started)
    else:
        fit = walk(None, settings, target, layout, leaps=settings.sampler == "auto", started=started)
    fit.warnings[:0] = doubts
    if settings.out:
        fit.save(settings.out)
    return announced(fit)


def _named_starts(inits: Any, start: Any, labels: Sequence[str]) -> Any:
    """A list of starts may have them in the form of the first."""
    if isinstance(start, Mapping) or not isinstance(inits, list | tuple | np.ndarray):
        return inits

    def named(state: Any) -> Any:
        if isinstance(state, Mapping | str | os.PathLike):
            return state
        if np.shape(state) != np.shape(start):
            raise UsageError(f"inits has one start for each chain, of shape {np.shape(start)}, but holds {state!r:.60}")
        return dict(zip(labels, np.ravel(state), strict=False)) if len(labels) > 1 else {(*labels, "x")[0]: state}

    return list(map(named, inits))


def state_space(
    start: Any, bounds: Any, names: Any, discrete: Any, proposal: Callable | None = None
) -> tuple[Layout, NDArray, NDArray, NDArray, list[str]]:
    """The layout of a state, the start in it, the lower and upper bounds, and the names of a bare array's elements."""
    labels = list(split_names(names))
    values = _start_values(start, labels)
    layout = _layout(values, _whole_names(values, discrete, proposal, start), not isinstance(start, Mapping))
    position = np.zeros(layout.size)
    layout.pack(start, position, "the start")
    labels = labels if layout.bare and labels != list(values) else []
    return layout, position, *_bounds(bounds, layout, labels), labels


def _start_values(start: Any, labels: list[str]) -> dict[str, NDArray]:
    if isinstance(start, Mapping) and labels:
        raise UsageError("a dictionary names its own variables, so names cannot be given too")
    named = start if isinstance(start, Mapping) else {labels[0] if len(labels) == 1 else "x": start}
    try:
        values = {str(name): np.asarray(value) for name, value in named.items()}
    except ValueError:
        values = {}
    if not values or any(value.dtype.kind not in "iubf" or not value.size for value in values.values()):
        raise UsageError(f"the start must be a number, an array or a dictionary of those, but is {start!r:.80}")
    for name in (*labels, *values):
        if not name or set(name) & set(" ,[]"):
            raise UsageError(f"{name!r} cannot name a variable", fix="leave out spaces, commas and brackets")
    if len(labels) > 1 and not len(set(labels)) == len(labels) == values["x"].size:
        raise UsageError(f"{values['x'].size} unknowns need as many different names, not {', '.join(labels)}")
    return values


def _whole_names(values: dict[str, NDArray], discrete: Any, proposal: Callable | None, start: Any) -> set[str]:
    """A start of 0 is no sign of a discrete state. A proposal that keeps returning integers is."""
    if discrete is True:
        return set(values)
    if discrete:
        if strangers := set(split_names(discrete)) - set(values):
            raise UsageError(f"discrete takes True or names of the start's dictionary, not {', '.join(strangers)}")
        return set(split_names(discrete))
    whole = {name for name, value in values.items() if value.dtype.kind != "f"}
    if proposal is None or not whole:
        return set()
    # It is tried on reals, since one that adds to an array of integers would lose its fractions without a word.
    layout, generator = _layout(values, set(), not isinstance(start, Mapping)), np.random.default_rng(0)
    position, candidate = np.zeros((2, layout.size))
    layout.pack(start, position, "the start")
    for _ in range(PROPOSALS_TRIED):
        try:
            state = with_generator(proposal)(layout.unpack(position), generator)
        except (TypeError, LookupError):  # It uses the state as an index, or flips its bits.
            break
        layout.pack(state, candidate, "the proposal")
        whole = {name for name in whole if not (candidate[layout.fields[name].places] % 1).any()}
    return whole


def _layout(values: dict[str, NDArray], whole: set[str], bare: bool) -> Layout:
    """The reals come first among the coordinates."""
    fields, first = {}, 0
    for name in sorted(values, key=lambda name: name in whole):
        fields[name] = Field(first + np.arange(values[name].size).reshape(values[name].shape), name in whole)
        first += values[name].size
    return Layout({name: fields[name] for name in values}, bare)


def _bounds(bounds: Any, layout: Layout, labels: list[str]) -> tuple[NDArray, NDArray]:
    ends = np.tile([-np.inf, np.inf], (layout.size, 1))
    places = {label: np.array(at) for at, label in enumerate(labels)} or {n: f.places for n, f in layout.fields.items()}
    if isinstance(bounds, Mapping) and not set(bounds) <= set(places):
        raise UsageError(f"the bounds name {', '.join(map(str, bounds))}, and the unknowns are {', '.join(places)}")
    if isinstance(bounds, Mapping):
        given = [(places[name], pairs) for name, pairs in bounds.items()]
    else:
        given = [] if bounds is None else [(np.concatenate([np.ravel(place) for place in places.values()]), bounds)]
    for place, pairs in given:
        try:
            numbers = np.array(pairs, float, ndmin=2)
            numbers = numbers if numbers.shape[-1] == 2 else np.moveaxis(numbers, 0, -1)  # Lower bounds, then upper.
            lower, upper = np.moveaxis(numbers, -1, 0)
            numbers = np.broadcast_to(np.column_stack([lower.ravel(), upper.ravel()]), (np.size(place), 2))
        except (TypeError, ValueError):
            fix = "give one pair (lower, upper), or one for each unknown, with None for an open end"
            raise UsageError(f"cannot read the bounds {pairs!r:.80}", fix=fix) from None
        ends[np.ravel(place)] = np.where(np.isnan(numbers), [-np.inf, np.inf], numbers)
    if not (ends[:, 0] < ends[:, 1]).all():
        raise UsageError(f"a lower bound must be below its upper bound, but the bounds are {bounds!r:.80}")
    return ends[:, 0], ends[:, 1]


def _gradient_doubts(target: CallbackTarget) -> list[PosterityWarning]:
    """Compare the gradient with finite differences of several sizes, near the start, which may be a mode."""
    generator = np.random.default_rng(0)
    direction, point = generator.standard_normal(target.dimension), target.start(generator)
    point += 0.01 * generator.standard_normal(target.dimension)
    with np.errstate(all="ignore"):
        claimed = target.log_density_gradient(point)[1] @ direction
        steps = 10.0 ** np.arange(-8, -1)
        values = np.array(
            [[target.log_density_gradient(point + sign * step * direction)[0] for step in steps] for sign in (1, -1)]
        )
        found = (values[0] - values[1]) / (2 * steps)
    if not np.isfinite(values).all() or np.isclose(found, claimed, rtol=0.01, atol=1e-9).any():
        return []
    message = (
        f"The gradient seems wrong: near the start it gives a slope of {claimed:.4g}, and the log density has "
        f"{found[3]:.4g}. Check it, or leave it out."
    )
    return [PosterityWarning("gradient", message)]
