"""`posterity compare`."""

from pathlib import Path
from typing import Annotated

from posterity.cli.evidence import Estimating
from posterity.cli.options import DataOptions, Json, Language
from posterity.cli.output import show
from posterity.cli.parsing import Argument, Option


def command(
    models: Annotated[list[Path], Argument(metavar="MODEL MODEL...", help="Bayes factors are against the first.")],
    reading: DataOptions,
    estimating: Estimating,
    data: Annotated[
        list[Path] | None, Option(metavar="FILE", help="The data of all models. Repeat for several.")
    ] = None,
    model_probabilities: Annotated[
        str | None, Option(metavar="P,P,...", help="The models' prior probabilities, equal by default.")
    ] = None,
    language: Language = None,
    json: Json = False,
) -> None:
    """Bayes factors and posterior model probabilities."""
    from posterity.api.compare import compare

    options = reading.keywords() | estimating.keywords()
    show(compare(models, data, model_probabilities=model_probabilities, language=language, **options), json)
