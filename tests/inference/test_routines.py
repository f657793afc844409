"""The cache of compiled routines."""

import numpy as np
from scipy import stats

from posterity.runtime import kernel_cache, precompiled

FIGURES = "posterity.inference.native.figures"


def test_code_is_compiled_once_and_again_if_its_file_is_damaged(tmp_path, monkeypatch, capsys):
    code, compiles = precompiled._compile(FIGURES), []
    monkeypatch.setattr(precompiled, "_compile", lambda module: compiles.append(module) or code)
    monkeypatch.setattr(precompiled, "cache_folder", lambda: tmp_path)
    kernel_cache.announce_compile.cache_clear()
    precompiled._load(FIGURES)
    assert "once after installation" in capsys.readouterr().err
    routines, scores = precompiled._load(FIGURES), np.empty(2 * 50 - 1)
    routines.normal_scores(scores, 50)
    assert np.allclose(scores[::2], stats.norm.ppf((np.arange(1, 51) - 3 / 8) / 50.25), rtol=1e-12, atol=1e-14)
    assert len(compiles) == 1

    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:-100])
    precompiled._load(FIGURES)
    assert len(compiles) == 2

    monkeypatch.setattr(precompiled, "cache_folder", lambda: file / "cannot be made")
    assert precompiled._load(FIGURES).normal_scores(scores, 50) == 0


def test_the_stamp_follows_imports(tmp_path, monkeypatch):
    monkeypatch.setattr(kernel_cache, "PACKAGE", tmp_path)
    (tmp_path / "caller.py").write_text("from posterity.callee import f\n")
    stamps = set()
    for body in ("f = 1", "f = 2"):
        (tmp_path / "callee.py").write_text(body)
        stamps.add(kernel_cache.source_stamp.__wrapped__(tmp_path / "caller.py"))
    assert len(stamps) == 2
