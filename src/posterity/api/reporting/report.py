"""`Fit.report`: one page about a fit, in eight parts. A part that cannot be made says why, and costs no other."""

from __future__ import annotations

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

import posterity
from posterity.api.features import feature
from posterity.api.fit import Fit
from posterity.files.atomic import replacing
from posterity.report.formats import check_page

TITLES = (
    "Answer", "Model", "Estimates", "Regression", "Checks of the model", "Checks of the sampler", "Evidence",
    "How to repeat it",
)  # fmt: skip


def report(
    result: Any, path: str | os.PathLike, *, evidence: bool = False, monitor: str | Collection[str] | None = None
) -> Path:
    """Write one HTML file that needs nothing else, about a fit, a check or a calibration.

    With `evidence`, the marginal likelihood is worked out too. `monitor` chooses the quantities that are shown.
    """
    write_report(result, path, evidence, monitor)
    return Path(path)


def write_report(result: Any, path: str | os.PathLike, evidence: bool, monitor: str | Collection[str] | None) -> Any:
    """Returns the `Contents` that were written."""
    from posterity.api.plotting.plot import pictures_of
    from posterity.api.reporting.contents import Contents
    from posterity.report.page import Section, render

    pictures = pictures_of(result, monitor)
    check_page(path, pictures.inputs)
    kind = feature("reporting.calibration", "CalibrationContents") if hasattr(result, "standards") else Contents
    contents = kind(pictures, evidence, checked=not isinstance(result, Fit))
    sections = [Section(title, blocks) for title, blocks in zip(TITLES, contents.parts(), strict=True)]
    page = render(contents.title, f"{contents.subtitle} Written by posterity {posterity.__version__}.", sections)
    with replacing(path) as temporary:
        temporary.write_text(page, "utf-8", errors="replace")
    return contents
