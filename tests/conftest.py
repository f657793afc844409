"""Fixtures for all tests."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from posterity.cli import main

os.environ.update(dict.fromkeys(main.BLAS_THREADS, "1"))


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def run(capfd, tmp_path, monkeypatch):
    """Run a command line in this process, in a folder of the test's own."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capfd.readouterr()
        status = main.run(list(map(str, arguments)))
        return Outcome(status, *capfd.readouterr())

    return run


@pytest.fixture
def write(tmp_path):
    """Put a file in the test's folder: text, bytes, or anything else as JSON."""

    def write(name, content):
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture(scope="session")
def shared():
    """Reference data that are kept beside the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the reference data are not here")
    return folder
