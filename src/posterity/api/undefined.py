"""The warning that says why some rows of a summary have no figures."""

import numpy as np

from posterity.api.fit import Fit
from posterity.compiler.lowering.variables import UNASSIGNED_INT
from posterity.errors import PosterityWarning
from posterity.wording import listed


def warn_of_undefined(fit: Fit) -> None:
    """Rejected generated quantities are NaN too, and have a warning of their own."""
    figures = fit.figures
    suspects = np.flatnonzero(np.isnan(figures.mean) | (figures.hdi_low == UNASSIGNED_INT))
    if not suspects.size or any(warning.kind == "generated" for warning in fit.warnings):
        return
    labels, names = {figures.labels[row] for row in suspects}, []
    for label, values in zip(fit.draws.labels, np.moveaxis(fit.draws.values, 2, 0), strict=True):
        if label in labels and (np.isnan(values) | (values == UNASSIGNED_INT)).any():
            names.append(label)
    if names:
        causes = "Look for an element that is never assigned, or a function outside its range, as in log(-1)."
        fit.warnings.append(PosterityWarning("generated", f"Some draws have no value for {listed(names, 5)}. {causes}"))
