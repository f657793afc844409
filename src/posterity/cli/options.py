"""The options that commands share."""

import json
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from posterity.cli.parsing import Argument, Option
from posterity.cli.progress import progress_bar
from posterity.errors import UsageError

if TYPE_CHECKING:
    from posterity.api.model import Model

Json = Annotated[bool, Option("--json", help="Print one JSON object, and nothing else, on standard output.")]
All = Annotated[bool, Option("--all", help="Print every row of a long table.")]
Seed = Annotated[int | None, Option(metavar="N", help="Makes the run repeatable. A fresh one is recorded by default.")]
Cores = Annotated[int | None, Option(metavar="N", help="The most threads to use. It never changes the numbers.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Send the many fits to this Dask cluster.")]
Monitor = Annotated[list[str] | None, Option(metavar="A,B", help="Report only these variables or elements.")]
Language = Annotated[str | None, Option(metavar="stan|bugs|python", help="By default the file's ending decides.")]
FitPath = Annotated[Path, Argument(metavar="FIT", help="A fit saved with --out FIT.nc.")]


@dataclass(kw_only=True)
class DataOptions:
    set: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="One value, as in n=10 or y=1,0,1.")] = None
    column: Annotated[
        list[str] | None,
        Option(metavar="NAME=HEADER", help="Read a variable from this column; from several, as X=a,b, for a matrix."),
    ] = None
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a spreadsheet, by name or number.")] = None
    observed: Annotated[
        list[str] | None, Option(metavar="Y,Z", help="Which data are observations, if the model leaves it unclear.")
    ] = None
    prior: Annotated[
        list[str] | None, Option(metavar="STATEMENT", help="Replace one prior, as in 'slope ~ normal(0, 1)'.")
    ] = None

    def keywords(self) -> dict[str, Any]:
        """Those that were given, as the Python calls take them."""
        values = {name: _value(text) for name, text in pairs("--set", self.set).items()}
        keywords = {"set": values, "column": pairs("--column", self.column)}
        keywords_as_given = {"sheet": self.sheet, "observed": self.observed, "prior": self.prior}
        return {name: value for name, value in {**keywords, **keywords_as_given}.items() if value}


@dataclass(kw_only=True)
class Inputs(DataOptions):
    model: Annotated[Path, Argument(metavar="MODEL", help="Stan (.stan), Python (.py), or BUGS (any other ending).")]
    data: Annotated[
        list[Path] | None, Argument(metavar="DATA...", help="JSON, CSV, TSV, xlsx, R dump or WinBUGS files.")
    ] = None
    language: Language = None

    def load(self) -> "Model":
        from posterity.api.model import load

        return load(self.model, self.language)


@dataclass(kw_only=True)
class RunOptions:
    def keywords(self) -> dict[str, Any]:
        """Those that were given, as the Python calls take them, with a progress bar if there is a terminal."""
        keywords = {option.name: getattr(self, option.name) for option in fields(self)} | {"progress": progress_bar()}
        return {name: value for name, value in keywords.items() if value is not None and value is not False}


@dataclass(kw_only=True)
class Sampling(RunOptions):
    sampler: Annotated[
        str | None,
        Option(metavar="NAME", help="auto, nuts, metropolis, gibbs, grid or exact. auto is exact where it can be."),
    ] = None
    chains: Annotated[int | None, Option(metavar="N", help="4 by default.")] = None
    draws: Annotated[
        int | None, Option(metavar="N", help="Keep exactly N in each chain. By default 1,000, and more if needed.")
    ] = None
    until_ess: Annotated[
        int | None, Option(metavar="N", help="Go on until every quantity has this bulk and tail ESS.")
    ] = None
    warmup: Annotated[int | None, Option(metavar="N", help="By default, until the tuning has settled.")] = None
    thin: Annotated[int | None, Option(metavar="N", help="Keep every Nth draw.")] = None
    seed: Seed = None
    cores: Cores = None
    inits: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Starting values, in any data format. Repeat for each chain.")
    ] = None
    monitor: Monitor = None
    target_accept: Annotated[float | None, Option(metavar="P", help="NUTS: higher means smaller steps.")] = None
    max_depth: Annotated[int | None, Option(metavar="N", help="NUTS: at most 2^N steps for a draw.")] = None
    metric: Annotated[str | None, Option(metavar="NAME", help="NUTS: auto, diagonal or dense.")] = None
    width: Annotated[float | None, Option(metavar="SD", help="Metropolis: fix the width of proposals.")] = None
    keep_warmup: Annotated[bool, Option("--keep-warmup", help="Metropolis: keep the burn-in.")] = False
    bins: Annotated[int | None, Option(metavar="N", help="Grid: bins along each unknown.")] = None
    grid: Annotated[
        list[str] | None, Option(metavar="NAME=VALUES", help="Grid: a range, theta=0:1, or values, theta=0.2,0.5,0.8.")
    ] = None
    weights: Annotated[str | None, Option(metavar="W,W,...", help="Grid: the prior weight of each value.")] = None
    masses: Annotated[
        str | None,
        Option(
            metavar="cdf|points",
            help="Grid: a bin's mass is the posterior's integral over it (cdf), or comes from its midpoint (points).",
        ),
    ] = None
    history: Annotated[bool, Option("--history", help="Exact or grid: the posterior after each observation.")] = False
    no_pass: Annotated[list[str] | None, Option(metavar="NAME", help="Switch off a pass of the compiler.")] = None


def pairs(option: str, texts: list[str] | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in texts or ():
        name, _, value = (part.strip() for part in text.partition("="))
        if not name or not value:
            raise UsageError(f"{option} takes NAME=VALUE, but was given {text!r}")
        if option == "--set" and "=" in value:
            raise UsageError(f"--set takes one NAME=VALUE, but was given {text!r}", fix="repeat --set for each name")
        if found.setdefault(name, value) != value:
            raise UsageError(f"{option} gives {name} twice with different values")
    return found


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        items = text.strip("[]").split(",")
        return items if len(items) > 1 else text
