"""`posterity plot`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from posterity.api.plotting.kinds import KINDS, checked_kind
from posterity.cli.example import EXAMPLES
from posterity.cli.options import DataOptions, Json, Language, Sampling
from posterity.cli.output import show
from posterity.cli.parsing import Argument, Option
from posterity.errors import UsageError
from posterity.report.formats import check_picture

if TYPE_CHECKING:
    from posterity.api.fit import Fit


def command(
    files: Annotated[
        list[Path], Argument(metavar="FIT | MODEL [DATA] | EXAMPLE", help="A saved fit, a model to fit, or an example.")
    ],
    out: Annotated[Path, Option(metavar="PICTURE.png", help="The picture to write: .png, .svg or .pdf.")],
    data: DataOptions,
    sampling: Sampling,
    kind: Annotated[str, Option(metavar="NAME", help=f"{', '.join(KINDS)}.")] = "posterior",
    model: Annotated[Path | None, Option(metavar="MODEL.py", help="The Python model of a saved fit.")] = None,
    language: Language = None,
    json: Json = False,
) -> None:
    """Draw one picture of a fit. By default it shows the prior, the likelihood and the posterior together."""
    from posterity.api.model import load
    from posterity.api.saving.storage import open

    kind = checked_kind(kind)
    check_picture(out, map(str, files))
    options = data.keywords() | sampling.keywords()
    fit: Fit
    if files[0].suffix.lower() in (".nc", ".csv"):
        if idle := sorted(options.keys() - {"monitor", "progress"}):
            raise UsageError(f"--{idle[0].replace('_', '-')} is for fitting a model, and {files[0]} is a saved fit")
        fit = open(files, model)
    else:
        if model:
            raise UsageError(f"--model is for a saved fit, and {files[0]} is not one")
        if len(files) == 1 and not files[0].is_file():
            files = _example(files[0])
        options.pop("monitor", None)
        if kind == "walk":
            options.setdefault("sampler", "metropolis")
        fit = load(files[0], language).fit(files[1:], **options)
    if not fit.interrupted:
        fit.plot(kind, monitor=sampling.monitor, out=out)
    show(fit, json)
    if not json:
        print(f"Wrote {out}.")


def _example(name: Path) -> list[Path]:
    """The files of the first fit in a built-in example's guide. Any other name is left to fail as a model's."""
    folder = EXAMPLES / name.name.lower()
    if len(name.parts) > 1 or not (folder / "README.txt").is_file():
        return [name]
    lines = (folder / "README.txt").read_text("utf-8").splitlines()
    words = shlex.split(next(line for line in lines if line.startswith("posterity fit ")))
    return [folder / word for word in words if (folder / word).is_file()]
