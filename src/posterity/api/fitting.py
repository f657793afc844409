"""`Model.fit`: from data and options to a fit, and to the files that were asked for."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from posterity.api.features import feature
from posterity.api.result import announced
from posterity.errors import PosterityWarning, UsageError
from posterity.report.formats import check_page

if TYPE_CHECKING:
    from posterity.api.fit import Fit
    from posterity.api.model import Model
    from posterity.api.settings import Settings

Place = str | os.PathLike | None


def fit(
    model: Model,
    data: Any = None,
    *,
    coda: Place = None,
    report: Place = None,
    by: str | None = None,
    scheduler: Any = None,
    **options: Any,
) -> Any:
    """The posterior, as a `Fit`; with `by`, one table of the posteriors of all groups.

    `data` is a mapping, a data frame, a path, or a list of those. The keywords are the options of `posterity fit`.
    """
    out = options.get("out")
    if by is not None:
        if coda or report or options.get("resume"):
            raise UsageError("coda, report and resume need the draws of one fit, which a fit by groups does not keep")
        return announced(feature("groups", "fit_groups")(model, data, by, scheduler, options))
    if scheduler is not None:
        raise UsageError("a scheduler runs many fits, and this is one", fix="add --by COLUMN, or leave it out")
    problem, settings = model.prepare(data, **options)
    if out or coda:
        feature("saving.storage", "check_outputs")(out, coda, settings.chains, problem.inputs)
    if report:
        check_page(report, problem.inputs)
    if settings.resume:
        settings = feature("saving.resuming", "resumed_settings")(problem, settings, options)
    result = model.solve(problem, settings)
    try:
        _write(result, settings, coda, report)
    except KeyboardInterrupt:
        if result.interrupted:
            raise
        result.interrupted = True  # The first Ctrl-C never costs the draws: only what can be worked out from them.
        left_out = ", and no report was written" if report else ""
        result.warnings.insert(
            0, PosterityWarning("interrupted", f"The run was stopped after its last draw{left_out}.")
        )
        _write(result, settings, coda, report)
    return announced(result)


def _write(result: Fit, settings: Settings, coda: Place, report: Place) -> None:
    if settings.out:
        result.save(settings.out)
        feature("saving.resuming", "finish")(settings)
    if coda:
        result.save_coda(coda)
    if report and not result.interrupted:
        result.report(report)
