"""Every example in the README and the manual runs.

Each page has its own empty folder. Its Python blocks share one namespace, and its shell lines run one by one. A block
that starts with a comment holding only a file name, or is fenced with title="NAME", is written to that file.
"""

import linecache
import os
import re
import shlex
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

import posterity

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w*)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
FILE_COMMENT = re.compile(r"(?://|#) *([\w-]+\.\w+)\n")
NOT_RUN = ("pip ", "make ", "git ", "python benchmarks/", ".ci/", "dask ", "#")


def run_line(line, run):
    expected = 2 if line.endswith("# fails") else 0
    words = shlex.split(line, comments=True)
    if words[0] == "cd" and len(words) == 2:
        os.chdir(words[1])
    elif words[0] == "posterity" and not {"|", ">", "&&"} & set(words) and "*" not in line:
        outcome = run(*words[1:])
        assert outcome.status == expected, f"{line}\n{outcome.err}"
    else:
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        process = subprocess.run(line, shell=True, env=os.environ | {"PATH": path}, capture_output=True, text=True)
        assert process.returncode == expected, f"{line}\n{process.stderr}"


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
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", posterity.PosterityWarning)
                exec(compile(text, place, "exec"), namespace)
        elif language == "sh":
            for line in map(str.strip, text.replace("\\\n", " ").splitlines()):
                if line and not line.startswith(NOT_RUN):
                    run_line(line, run)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", re.sub(r"`[^`]*`", "", BLOCK.sub("", page.read_text("utf-8"))))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
