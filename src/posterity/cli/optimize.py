"""`posterity optimize`."""

from pathlib import Path
from typing import Annotated

from posterity.cli.options import All, Inputs, Json, Seed
from posterity.cli.output import show
from posterity.cli.parsing import Option


def command(
    inputs: Inputs,
    inits: Annotated[list[Path] | None, Option(metavar="FILE", help="Where to start; repeat for several.")] = None,
    monitor: Annotated[str | None, Option(metavar="A,B", help="Report only these.")] = None,
    seed: Seed = None,
    all: All = False,
    json: Json = False,
) -> None:
    """The maximum likelihood estimate, the posterior mode, and the Laplace approximation."""
    result = inputs.load().optimize(inputs.data, inits=inits, monitor=monitor, seed=seed, **inputs.keywords())
    show(result, json, all)
