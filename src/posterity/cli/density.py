"""`posterity density`."""

from pathlib import Path
from typing import Annotated

from posterity.cli.options import All, Inputs, Json, Seed
from posterity.cli.output import show
from posterity.cli.parsing import Option


def command(
    inputs: Inputs,
    at: Annotated[
        Path | None, Option(metavar="POINT.json", help="The value of each unknown, in any data format.")
    ] = None,
    unconstrained: Annotated[
        bool, Option("--unconstrained", help="The point is on the sampler's scale; include the Jacobian.")
    ] = False,
    seed: Seed = None,
    all: All = False,
    json: Json = False,
) -> None:
    """The log density, with all constants, and its gradient at one point."""
    result = inputs.load().density(inputs.data, at=at, unconstrained=unconstrained, seed=seed, **inputs.keywords())
    show(result, json, all)
