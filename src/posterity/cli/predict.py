"""`posterity predict`."""

from pathlib import Path
from typing import Annotated

from posterity.cli.options import All, DataOptions, FitPath, Json, Seed
from posterity.cli.output import show
from posterity.cli.parsing import Argument, Option


def command(
    fit: FitPath,
    data: Annotated[list[Path] | None, Argument(metavar="DATA...", help="The new rows, in any data format.")] = None,
    set: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="New values, as in x=0.08,0.3.")] = None,
    column: Annotated[list[str] | None, Option(metavar="NAME=HEADER", help="Read a variable from this column.")] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a spreadsheet, by name or number.")] = None,
    probability: Annotated[
        list[str] | None, Option(metavar="STATEMENT", help="The probability of a statement, such as 'slope > 1'.")
    ] = None,
    model: Annotated[Path | None, Option(metavar="MODEL.py", help="The model again, if it is in Python.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE.csv", help="Save the predictions.")] = None,
    seed: Seed = None,
    all: All = False,
    json: Json = False,
) -> None:
    """The mean response and a new observation for each new row, or the probability of a statement."""
    from posterity.api.saving.storage import open

    saved, options = open(fit, model), DataOptions(set=set, column=column, sheet=sheet).keywords()
    if probability and not (data or options or out):
        from posterity.api.probability import Probabilities

        show(Probabilities([saved.probability(statement) for statement in probability]), json)
    else:
        show(saved.predict(data, probability=probability or (), seed=seed, out=out, **options), json, all)
