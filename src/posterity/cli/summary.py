"""`posterity summary`."""

from pathlib import Path
from typing import Annotated

from posterity.cli.options import All, Json, Monitor
from posterity.cli.output import show
from posterity.cli.parsing import Argument


def command(
    files: Annotated[
        list[Path], Argument(metavar="FIT", help="A .nc fit, CmdStan CSV files, or CODA files or their stem.")
    ],
    monitor: Monitor = None,
    all: All = False,
    json: Json = False,
) -> None:
    """The summary of a saved fit, of CmdStan CSV files or of CODA files."""
    from posterity.api.saving.storage import open

    fit = open(files)
    if monitor:
        fit.figures = fit.summary(monitor).figures
    show(fit, json, all)
