"""How a run is to be made: the samplers' own settings, and the choice of sampler and of output."""

import math
import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

from posterity.errors import UsageError
from posterity.files.data import gather
from posterity.inference.settings import Settings as SamplerSettings

# Each sampler and the module of `api` whose `solve(problem, settings)` runs it.
SAMPLERS = {
    "auto": "sampling",
    "nuts": "sampling",
    "metropolis": "classic.metropolis",
    "gibbs": "gibbs",
    "grid": "classic.grid",
    "exact": "classic.exact",
}

# Settings that mean something to one sampler alone, so that giving one chooses it.
PARTICULAR = {
    **dict.fromkeys(["width", "proposal", "proposal_log_density", "keep_warmup"], "metropolis"),
    **dict.fromkeys(["bins", "grid", "weights", "masses"], "grid"),
}

# A saved fit leaves out functions, and what never changes the numbers.
UNRECORDED = ("proposal", "proposal_log_density", "progress", "cores", "out", "resume")

COUNTS = ("chains", "draws", "warmup", "thin", "seed", "cores", "until_ess", "max_depth")

# The options that nothing else checks, each with its type and how to say that.
KINDS: dict[str, tuple[Any, str]] = {
    "target_accept": (Real, "a number"),
    "set": (Mapping, 'a mapping such as {"n": 10}'),
    "column": (Mapping, 'a mapping such as {"x": "Area ratio"}'),
    "progress": (Callable, "a function of (stage, done, total)"),
    "out": (str | os.PathLike, "a path"),
}

Progress = Callable[[str, int, int], None]


@dataclass(frozen=True)
class Settings(SamplerSettings):
    sampler: str = "auto"
    no_pass: tuple[str, ...] = ()
    width: float | Mapping[str, float] | None = None  # Of Metropolis proposals.
    proposal: Callable | None = None
    proposal_log_density: Callable | None = None
    keep_warmup: bool = False
    bins: int | None = None  # Of a grid, along each unknown.
    grid: Any = None  # Texts such as `theta=0:1`, or a mapping from unknowns to ranges or values.
    weights: Any = None  # The prior, on the values of a grid.
    masses: str | None = None
    history: bool = False  # Keep an exact or grid posterior after each observation.
    out: os.PathLike | str | None = None
    resume: bool = False
    progress: Progress | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sampler not in SAMPLERS:
            raise UsageError(f"there is no sampler called {self.sampler!r}", fix=f"use one of {', '.join(SAMPLERS)}")
        if self.history and self.sampler not in ("auto", "exact", "grid"):
            raise UsageError(f"history needs an exact or grid posterior, and this run is by {self.sampler}")
        if self.resume and not str(self.out).lower().endswith(".nc"):
            raise UsageError("there is no saved run to resume", fix="name its .nc file with --out")

    def recorded(self) -> dict[str, Any]:
        """What a saved fit keeps."""
        return {name: getattr(self, name) for name in SETTINGS if name not in UNRECORDED}


SETTINGS = tuple(setting.name for setting in fields(Settings))


def settings_from(options: Mapping[str, Any], others: Sequence[str] = ()) -> Settings:
    """From keywords as users give them. `None` keeps a default, and the names in `others` are passed over."""
    for name in options:
        if name not in SETTINGS and name not in others:
            from posterity.api.misspelt_options import no_such_option

            raise no_such_option(name, [*SETTINGS, *others])
        if name in KINDS and not isinstance(options[name], KINDS[name][0] | None):
            raise UsageError(f"{name} must be {KINDS[name][1]}, but is {options[name]!r:.60}")
    given = {name: value for name, value in options.items() if name in SETTINGS and value is not None}
    # As in draws=1e4.
    given |= {name: int(given[name]) for name in COUNTS if isinstance(given.get(name), Real) and _whole(given[name])}
    inits = given.get("inits", ())
    given["inits"] = tuple(map(_starting_values, inits if isinstance(inits, list | tuple) else [inits]))
    given["monitor"] = split_names(given.get("monitor")) or None
    given["no_pass"] = split_names(given.get("no_pass"))
    given["sampler"] = str(given.get("sampler", "auto")).lower()
    for name, sampler in PARTICULAR.items():
        if given.get(name, False) is False:
            continue
        if given["sampler"] not in ("auto", sampler):
            raise UsageError(f"{name} applies only to the {sampler} sampler, and this run is by {given['sampler']}")
        given["sampler"] = sampler
    return Settings(**given)


def _whole(value: Any) -> bool:
    return not isinstance(value, bool) and abs(value) < math.inf and value == int(value)


def _starting_values(inits: Any) -> dict[str, Any]:
    if callable(inits) or isinstance(inits, Real):
        raise UsageError("inits must give each value by name", fix='give a file, or a mapping such as {"slope": 1}')
    dataset = gather(inits)
    # JAGS keeps the state of its own generator among the starting values.
    return {name: dataset.numbers(name) for name in dataset.entries if not name.startswith(".RNG.")}


def split_names(names: str | Collection[str] | None) -> tuple[str, ...]:
    """From `"a, Sigma[1,2]"`, or from a list of such texts."""
    if not isinstance(names, Collection | None) or not all(isinstance(name, str) for name in names or ()):
        raise UsageError(f"variables are given by their names, and {names!r:.60} is not a name or a list of names")
    text = names if isinstance(names, str) else ",".join(names or ())
    return tuple(name.strip() for name in re.findall(r"(?:\[[^\]]*\]|[^,])+", text) if name.strip())
