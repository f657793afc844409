"""`posterity report`."""

import json as json_format
import sys
from pathlib import Path
from typing import Annotated

from posterity.cli.options import Json, Monitor
from posterity.cli.parsing import Argument, Option
from posterity.report.formats import check_page


def command(
    files: Annotated[
        list[Path], Argument(metavar="FIT", help="A .nc fit, CmdStan CSV files, or CODA files or their stem.")
    ],
    out: Annotated[Path, Option(metavar="PAGE.html", help="The page to write.")],
    evidence: Annotated[bool, Option("--evidence", help="Work out the marginal likelihood too.")] = False,
    model: Annotated[Path | None, Option(metavar="MODEL.py", help="The Python model that was fitted.")] = None,
    monitor: Monitor = None,
    json: Json = False,
) -> None:
    """Write one HTML page about a saved fit: the answer, the model, the estimates, the checks and the record."""
    from posterity.api.reporting.report import write_report
    from posterity.api.saving.storage import open

    check_page(out, map(str, files))
    contents = write_report(open(files, model), out, evidence, monitor)
    print(json_format.dumps(contents.numbers()) if json else f"Wrote {out}.")
    for warning in contents.warnings:
        print(f"warning: {warning}", file=sys.stderr)
