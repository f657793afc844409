"""`posterity check`."""

from pathlib import Path
from typing import Annotated

from posterity.cli.options import All, Inputs, Json, Sampling, Scheduler
from posterity.cli.output import show
from posterity.cli.parsing import Option
from posterity.errors import UsageError

# What a saved fit leaves open.
FOR_SAVED_FITS = ("seed", "cores", "progress")


def command(
    inputs: Inputs,
    sampling: Sampling,
    simulate: Annotated[
        int | None,
        Option(metavar="N", help="Simulate N data sets, refit to each, and report coverage, bias and ranks."),
    ] = None,
    at: Annotated[
        Path | None,
        Option(metavar="POINT.json", help="The truth for --simulate. By default it is drawn from the prior."),
    ] = None,
    refits: Annotated[
        int | None, Option(metavar="N", help="Leave-one-out: refit for at most N observations. By default up to 20.")
    ] = None,
    model_file: Annotated[
        Path | None, Option("--model", metavar="MODEL.py", help="The Python model of a saved fit.")
    ] = None,
    report: Annotated[Path | None, Option(metavar="PAGE.html", help="Write one self-contained page.")] = None,
    scheduler: Scheduler = None,
    all: All = False,
    json: Json = False,
) -> None:
    """Predictive checks, leave-one-out and sensitivity to the priors. MODEL may also be a fit saved as .nc.

    The model is checked with its own priors, and then fitted again under each --prior.
    """
    from posterity.api.checking.check import validate
    from posterity.api.saving.storage import open
    from posterity.report.formats import check_page

    validate(simulate, at, refits)
    options = inputs.keywords() | sampling.keywords()
    prior = options.pop("prior", None)
    if report:
        check_page(report, [str(path) for path in (inputs.model, *(inputs.data or ()))])
    if inputs.model.suffix.lower() != ".nc":
        fit = inputs.load().fit(inputs.data, **options)
    elif settled := [*map(str, inputs.data or ()), *(f"--{name}" for name in options if name not in FOR_SAVED_FITS)]:
        raise UsageError(f"a saved fit has its own data and settings, so {settled[0]} cannot be given with it")
    else:
        fit = open(inputs.model, model_file)
    if fit.interrupted:
        raise KeyboardInterrupt
    shared = {name: options.get(name) for name in FOR_SAVED_FITS}
    asked = {"prior": prior, "simulate": simulate, "at": at, "refits": refits, "report": report}
    show(fit.check(scheduler=scheduler, **asked, **shared), json, all)
