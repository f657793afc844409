"""`posterity graph`."""

import json as json_format
from pathlib import Path
from typing import Annotated

from posterity.cli.options import Inputs, Json
from posterity.cli.parsing import Option


def command(
    inputs: Inputs,
    out: Annotated[Path, Option(metavar="GRAPH.svg", help="The picture to write: .svg, .png or .pdf.")],
    json: Json = False,
) -> None:
    """Draw the model's graph, with plates. Stan and BUGS models can be drawn without their data."""
    inputs.load().graph(inputs.data or None, out=out, **inputs.keywords())
    print(json_format.dumps({"out": str(out)}) if json else f"Wrote {out}.")
