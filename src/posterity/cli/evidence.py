"""`posterity evidence`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from posterity.cli.options import Cores, Inputs, Json, RunOptions, Seed
from posterity.cli.output import show
from posterity.cli.parsing import Option


@dataclass(kw_only=True)
class Estimating(RunOptions):
    method: Annotated[
        str | None,
        Option(metavar="NAME", help="auto, exact, quadrature, bridge or nested. auto checks one against another."),
    ] = None
    error: Annotated[
        float | None, Option(metavar="NATS", help="Go on until the log evidence has this standard error.")
    ] = None
    seed: Seed = None
    cores: Cores = None
    chains: Annotated[int | None, Option(metavar="N", help="Bridge: 4 by default.")] = None
    draws: Annotated[int | None, Option(metavar="N", help="Bridge: exactly N in each chain.")] = None
    warmup: Annotated[int | None, Option(metavar="N", help="Bridge: by default, until the tuning has settled.")] = None
    thin: Annotated[int | None, Option(metavar="N", help="Bridge: keep every Nth draw.")] = None
    inits: Annotated[list[Path] | None, Option(metavar="FILE", help="Bridge: where the chains start.")] = None
    target_accept: Annotated[float | None, Option(metavar="P", help="Bridge: higher means smaller steps.")] = None


def command(
    inputs: Inputs,
    estimating: Estimating,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Use nested sampling, and save its pictures: .png, .svg or .pdf.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Use nested sampling, and save its posterior draws as a fit.")
    ] = None,
    json: Json = False,
) -> None:
    """The log marginal likelihood, with its standard error."""
    show(inputs.load().evidence(inputs.data, plot=plot, out=out, **inputs.keywords(), **estimating.keywords()), json)
