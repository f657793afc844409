"""Workbooks: what they hold, and what LibreOffice makes of their formulas."""

import re
import shutil
import subprocess
import zipfile

import numpy as np
import pytest
from python_calamine import CalamineWorkbook

import posterity

TOSSES = [0, 1, 0, 0, 1, 1, 0, 0, 1, 0]
POINTS = {"bins": 20, "masses": "points"}


def cells(path):
    book = CalamineWorkbook.from_path(str(path))
    sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names)
    return {sheet.name: sheet.to_python(skip_empty_area=False) for sheet in sheets}


def named(rows):
    return {row[0]: row[1:] for row in rows}


def edited(path, target, changes):
    """A copy with some cells of the first sheet typed over, and with no formula's stored value left."""
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            text = re.sub(r"</f><v>[^<]*</v>", "</f>", old.read(name).decode())
            for cell, value in changes.items() if name.endswith("sheet1.xml") else ():
                text, count = re.subn(
                    rf'<c r="{cell}"[^>]*?(/>|><v>[^<]*</v></c>)', f'<c r="{cell}"><v>{value}</v></c>', text
                )
                assert count == 1
            new.writestr(name, text)


@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")
def test_libreoffice_follows_a_changed_toss_and_prior(fit_coin, tmp_path):
    changed = [1, *TOSSES[1:], 1]
    normal = posterity.bugs("model { m ~ dnorm(0, 1); for (i in 1:N) { y[i] ~ dnorm(m, 4) } }")
    grid = {"grid": "m=-2:2", "bins": 30, "masses": "points"}
    fit_coin("coin.py", TOSSES, out=tmp_path / "beta.xlsx")
    fit_coin("coin.py", TOSSES, out=tmp_path / "grid.xlsx", **POINTS)
    normal.fit({"y": [0.2, 0.9], "N": 2}, out=tmp_path / "normal.xlsx", **grid)
    changes = {"beta": {"F5": 1, "F15": 1, "B4": 2.5}, "grid": {"B30": 1, "B40": 1}, "normal": {"B30": -0.4}}
    for name in changes:
        edited(tmp_path / f"{name}.xlsx", tmp_path / f"changed_{name}.xlsx", changes[name])
        edited(tmp_path / f"{name}.xlsx", tmp_path / f"same_{name}.xlsx", {})
    command = [
        "soffice",
        f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}",
        "--headless",
        "--convert-to",
        "xlsx",
    ]
    copies = [*tmp_path.glob("changed_*"), *tmp_path.glob("same_*")]
    subprocess.run([*command, "--outdir", tmp_path / "out", *copies], check=True, capture_output=True, timeout=300)

    exact, book = fit_coin("coin.py", changed, set={"a": 2.5}), cells(tmp_path / "out" / "changed_beta.xlsx")
    names = ["Posterior mean", "Posterior sd", "95% HDI, from", "95% HDI, to", "Log evidence"]
    found = [named(book["Beta"])[name][0] for name in names]
    assert found == pytest.approx([*np.ravel(exact.posterior.figures), exact.log_evidence], abs=1e-7)
    by_cdf = fit_coin("coin.py", changed, set={"a": 2.5}, bins=20).posterior.masses
    assert [row[3] for row in book["Bins"][1:]] == pytest.approx(by_cdf, abs=1e-7)
    for name, ours in (
        ("grid", fit_coin("coin.py", changed, **POINTS)),
        ("normal", normal.fit({"y": [-0.4, 0.9], "N": 2}, **grid)),
    ):
        sheet = named(cells(tmp_path / "out" / f"changed_{name}.xlsx")["Grid"])
        assert sheet["Posterior"][3:] == pytest.approx(ours.posterior.masses, abs=1e-10)
        assert sheet["Log evidence"][0] == pytest.approx(ours.log_evidence)
    for name in changes:  # The stored values are what the formulas give.
        stored, calculated = cells(tmp_path / f"{name}.xlsx"), cells(tmp_path / "out" / f"same_{name}.xlsx")
        for sheet in stored.keys() - {"Draws", "Interval"}:
            for ours, theirs in zip(stored[sheet], calculated[sheet], strict=True):
                assert ours == pytest.approx(theirs, abs=1e-7), (name, sheet)


def test_a_name_that_starts_with_an_equals_sign_stays_text(tmp_path):
    fit = posterity.sample(lambda x: -x @ x, [0, 0], names=["=1+1", "@b"], seed=1, out=tmp_path / "fit.xlsx")
    book = cells(tmp_path / "fit.xlsx")
    assert book["Draws"][0] == ["chain", "draw", "=1+1", "@b"] and len(book["Draws"]) == 1 + fit["@b"].size
    assert named(book["Summary"])["=1+1"][0] == pytest.approx(fit["=1+1"].mean())
    with zipfile.ZipFile(tmp_path / "fit.xlsx") as archive:
        assert not any(b"<f>" in archive.read(name) for name in archive.namelist() if "worksheets" in name)


def test_many_tosses_are_pooled_and_there_is_a_chart(fit_coin, tmp_path):
    tosses = np.arange(12_000) % 3 == 0
    fit_coin(tosses=tosses.astype(int), out=tmp_path / "fit.xlsx", draws=10)
    sheet = named(cells(tmp_path / "fit.xlsx")["Beta"])
    assert (sheet["Posterior a"][0], sheet["Posterior b"][0]) == (4001, 8001)
    with zipfile.ZipFile(tmp_path / "fit.xlsx") as archive:
        assert "xl/charts/chart1.xml" in archive.namelist()
