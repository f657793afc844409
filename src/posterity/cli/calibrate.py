"""`posterity calibrate`."""

import re
from pathlib import Path
from typing import Annotated

from posterity.cli.options import Cores, Json, Seed, pairs
from posterity.cli.output import show
from posterity.cli.parsing import Argument, Option
from posterity.cli.progress import clear_progress, progress_bar
from posterity.errors import UsageError


def command(
    standards: Annotated[Path, Argument(metavar="STANDARDS", help="A table of concentrations and responses.")],
    unknowns: Annotated[
        list[Path] | None, Argument(metavar="UNKNOWNS", help="A table of responses; rows with one name are replicates.")
    ] = None,
    unknown: Annotated[
        list[str] | None, Option(metavar="[NAME=]Y,Y", help="One sample's responses. Repeat it for each sample.")
    ] = None,
    limit: Annotated[float | None, Option(metavar="C", help="Report the probability of exceeding this.")] = None,
    leave_out: Annotated[
        list[str] | None, Option(metavar="ROW", help="Exclude the standard in this row, counted from 1.")
    ] = None,
    curve: Annotated[str, Option(metavar="line|quadratic", help="The shape of the curve.")] = "line",
    noise: Annotated[str, Option(metavar="constant|growing", help="Whether it grows with concentration.")] = "constant",
    compare: Annotated[bool, Option("--compare", help="Compare all four curves by their evidence.")] = False,
    range: Annotated[
        str | None,
        Option(metavar="LOW,HIGH", help="Of the unknowns' uniform prior. By default 0 to twice the top standard."),
    ] = None,
    column: Annotated[
        list[str] | None, Option(metavar="ROLE=HEADER", help="The column of the concentration, response or sample.")
    ] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of the standards, by name or number.")] = None,
    print_model: Annotated[bool, Option("--print-model", help="Print the Stan model, and nothing else.")] = False,
    report: Annotated[Path | None, Option(metavar="PAGE.html", help="Write one self-contained page.")] = None,
    draws: Annotated[int | None, Option(metavar="N", help="For each of the 4 chains; 10,000 by default.")] = None,
    seed: Seed = None,
    cores: Cores = None,
    json: Json = False,
) -> None:
    """Fit a calibration curve to standards, test it, and give the concentrations of unknown samples."""
    from posterity.api.calibration.calibrate import calibrate

    samples: dict[str, list[float]] = {}
    for number, text in enumerate(unknown or (), 1):
        name, _, values = (part.strip() for part in text.rpartition("="))
        if re.fullmatch(r"-?0,\d+", values):
            raise UsageError(f"--unknown {text} would be two replicates", fix="write decimals with a point")
        samples.setdefault(name or f"sample {number}", []).extend(_numbers("--unknown", values))
    result = calibrate(
        standards,
        [*(unknowns or ()), samples],
        limit=limit,
        leave_out=[row for text in leave_out or () for row in _numbers("--leave-out", text)],  # type: ignore[misc]
        curve=curve,
        noise=noise,
        compare=compare,
        range=None if range is None else _numbers("--range", range),
        column=pairs("--column", column),
        sheet=sheet,
        draws=draws,
        seed=seed,
        cores=cores,
        progress=progress_bar(),
        report=report,
    )
    if print_model and not json:
        clear_progress()
        print(result.source, end="")
    else:
        show(result, json)


def _numbers(option: str, text: str) -> list[float]:
    try:
        return [float(item) for item in text.split(",")]
    except ValueError:
        raise UsageError(f"{option} takes numbers with commas between them, but was given {text!r}") from None
