"""Draw the manual's pictures again, from the built-in examples and the manual's own files.

python docs/pictures/make.py
"""

import re
import tempfile
import warnings
from pathlib import Path

from PIL import Image

import posterity
from posterity.cli.example import EXAMPLES

FOLDER = Path(__file__).resolve().parent
DOTS_PER_INCH, COLOURS = 110, 256


def save(figure, name):
    """With few colours, which keeps the repository small."""
    path = FOLDER / f"{name}.png"
    figure.savefig(path, dpi=DOTS_PER_INCH)
    Image.open(path).convert("RGB").quantize(COLOURS, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)


def fit(example, model, data, **options):
    return posterity.load(EXAMPLES / example / model).fit(EXAMPLES / example / data, seed=1, **options)


def first_analysis():
    page = (FOLDER.parent / "first-analysis.md").read_text("utf-8")
    table, model = (re.search(rf"```{language}.*?\n(.*?)```", page, re.DOTALL)[1] for language in ("csv", "stan"))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "growth.csv").write_text(table, "utf-8")
        return posterity.stan(model).fit(Path(folder, "growth.csv"), seed=1)


def main():
    warnings.simplefilter("ignore", posterity.PosterityWarning)
    save(fit("coin", "coin.py", "tosses.csv", set={"a": 8, "b": 2}).plot(), "coin")
    save(fit("coin", "coin.py", "tosses.csv", bins=20, masses="points").plot("history"), "history")
    save(fit("proposals", "mean.py", "readings.csv", width=0.6).plot("walk"), "walk")
    save(first_analysis().plot("density", monitor="slope,noise"), "growth")
    save(posterity.load(EXAMPLES / "hierarchy/batches.py").graph(EXAMPLES / "hierarchy/runs.csv"), "graph")
    calibration = posterity.calibrate(EXAMPLES / "calibration/standards.csv", {"A": [0.62, 0.64]}, limit=0.15, seed=1)
    save(calibration.plot(), "calibration")


if __name__ == "__main__":
    main()
