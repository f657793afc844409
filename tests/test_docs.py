"""Every example in the README and the manual runs.

Each page has its own empty folder. Its Python blocks share one namespace, and its shell lines run one by one. A block
that starts with a comment holding only a file name, or is fenced with title="NAME", is written to that file. A table of
figures in a text block must be what the last command printed, to within Monte Carlo error.
"""

import csv
import linecache
import os
import re
import shlex
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w*)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
FILE_COMMENT = re.compile(r"(?://|#) *([\w-]+\.\w+)\n")
NUMBER = re.compile(r"-?\d[\d,.]*(e-?\d+)?")
NOT_RUN = ("pip ", "make ", "git ", "python benchmarks/", ".ci/", "dask ", "#")


def run_line(line, run):
    expected = 2 if line.endswith("# fails") else 0
    words = shlex.split(line, comments=True)
    if words[0] == "cd" and len(words) == 2:
        return os.chdir(words[1])
    if words[0] == "posterity" and not {"|", ">", "&&"} & set(words) and "*" not in line:
        outcome = run(*words[1:])
        assert outcome.status == expected, f"{line}\n{outcome.err}"
        return outcome.out
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    process = subprocess.run(line, shell=True, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert process.returncode == expected, f"{line}\n{process.stderr}"
    return process.stdout


def assert_shows(shown, printed):
    """The same words as far as they go, and in each row of the table an estimate within a fifth of its sd."""
    words = NUMBER.sub("0", shown).split()
    assert words == NUMBER.sub("0", printed).split()[: len(words)]
    tables = (text.partition("\n\n")[0].splitlines()[1:] for text in (shown, printed))
    for ours, theirs in zip(*tables, strict=True):
        estimate, sd = map(float, theirs.split()[1:3])
        assert abs(float(ours.split()[1]) - estimate) < sd / 5


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, run, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    namespace = {"__name__": "__main__"}
    for number, (language, title, text) in enumerate(BLOCK.findall(page.read_text("utf-8"))):
        if name := title or ((comment := FILE_COMMENT.match(text)) and comment[1]):
            Path(name).write_text(text, "utf-8")
        elif language == "python":
            place = f"{page.name}, block {number + 1}"
            linecache.cache[place] = (len(text), None, text.splitlines(keepends=True), place)
            exec(compile(text, place, "exec"), namespace)
        elif language == "sh":
            for line in map(str.strip, text.replace("\\\n", " ").splitlines()):
                if line and not line.startswith(NOT_RUN):
                    printed = run_line(line, run)
        elif language == "text" and re.match(r" +(mean|mle) ", text):
            assert_shows(text, printed)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", re.sub(r"`[^`]*`", "", BLOCK.sub("", page.read_text("utf-8"))))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def constant(path, unit=1):
    module, _, name = path.rpartition(".")
    return getattr(import_module(f"posterity.{module}"), name) / unit


def test_limits_are_those_of_the_code():
    """Each row of the table by its opening words, with the numbers that it must state, in order."""
    limits = {
        "A model's text": map(constant, ["languages.parsing.MAX_SOURCE_CHARACTERS", "languages.parsing.MAX_NESTING"]),
        "Stan's": map(constant, ["languages.stan.tokens.MAX_INCLUDES", "languages.stan.tokens.MAX_INCLUDE_DEPTH"]),
        "Dimensions": map(constant, ["languages.stan.expressions.MAX_RANK", "files.objects.DEEPEST"]),
        "A BUGS": map(constant, ["languages.bugs.arrays.MAX_ELEMENTS", "languages.bugs.arrays.MAX_EDGES"]),
        "A Python model": [constant("languages.python.trace.MOST_STATEMENTS")],
        "A compiled model": [constant("ir.kernel.builder.MOST_OPERATIONS")],
        "Working memory": [constant("runtime.workspace.ARENA_BYTES", 1 << 30)],
        "Recursion": [constant("compiler.native.memory.MOST_RECURSION_BYTES", 1 << 20)],
        "An R dump": map(constant, ["files.r_syntax.MAX_VALUES", "files.r_syntax.MAX_DEPTH"]),
        "A cell": [csv.field_size_limit()],
        "Chains": [constant("inference.settings.MOST_CHAINS")],
        "Kept draws": [round(constant("inference.memory.MEMORY_SHARE", 0.01))],
        "A model's graph": map(constant, ["api.graph.MOST_VERTICES", "api.graph.MOST_ARROWS"]),
        "A grid": [constant("inference.classic.grid.MOST_REALS")],
        "New rows": [constant("api.predicting.predict.MOST_NUMBERS") / constant("api.predicting.predict.FEWEST_DRAWS")],
        "A statement": [constant("checks.statements.MOST_CHARACTERS")],
        "`--simulate`": map(constant, ["api.checking.check.MOST_RUNS", "checks.datasets.MOST_LAGGED"]),
    }
    page = (ROOT / "docs" / "limits.md").read_text("utf-8")
    rows = re.findall(r"^\| (.*) \| (.*) \|$", page, re.MULTILINE)[1:]
    for (what, stated), (opening, numbers) in zip(rows, limits.items(), strict=True):
        figures = [int(figure.replace(",", "")) for figure in re.findall(r"\d[\d,]*", stated)]
        assert what.startswith(opening) and figures == list(numbers), what
    for path in ("files.objects.LARGEST_COPIED_MATRIX", "files.layout.HEAD_ROWS"):
        assert f" {constant(path):,.0f} " in page


def test_the_kinds_of_warning_are_those_of_the_code():
    page = (ROOT / "docs" / "warnings.md").read_text("utf-8")
    entries = re.findall(r"^(?:## |\| )((?:`\w+`(?:, )?)+)(?: \||$)", page, re.MULTILINE)
    documented = set(re.findall(r"\w+", " ".join(entries)))
    source = "".join(path.read_text("utf-8") for path in (ROOT / "src").rglob("*.py"))
    assert set(re.findall(r'PosterityWarning\(\s*"(\w+)"', source)) <= documented
    assert [kind for kind in documented if f'"{kind}"' not in source] == []
