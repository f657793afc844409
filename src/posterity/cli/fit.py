"""`posterity fit`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from posterity.cli.options import All, Inputs, Json, Sampling, Scheduler
from posterity.cli.output import show
from posterity.cli.parsing import Option
from posterity.errors import WriteError


def command(
    inputs: Inputs,
    sampling: Sampling,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Save the fit: .nc (ArviZ), .csv (CmdStan) or .xlsx.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Continue or extend the run saved at --out.")] = False,
    coda: Annotated[Path | None, Option(metavar="STEM", help="Write STEMindex.txt, STEMchain1.txt, ...")] = None,
    report: Annotated[Path | None, Option(metavar="PAGE.html", help="Write one self-contained page.")] = None,
    by: Annotated[str | None, Option(metavar="COLUMN", help="Fit each group of rows by itself.")] = None,
    scheduler: Scheduler = None,
    all: All = False,
    json: Json = False,
) -> None:
    """Sample or solve a model, and print the summary."""
    options = inputs.keywords() | sampling.keywords()
    outputs = {"out": out, "resume": resume, "coda": coda, "report": report}
    try:
        result = inputs.load().fit(inputs.data, by=by, scheduler=scheduler, **outputs, **options)
    except WriteError as error:
        if error.result is not None:
            with suppress(KeyboardInterrupt):  # As `show` ends for a run that was stopped.
                show(error.result, json, all)
        raise
    show(result, json, all)
