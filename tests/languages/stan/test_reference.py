"""The reference page is what the tables say."""

from pathlib import Path

from posterity.languages.stan.reference import page


def test_the_reference_page_is_current():
    written = (Path(__file__).parents[3] / "docs" / "stan-reference.md").read_text(encoding="utf-8")
    assert written == page(), "run: python -m posterity.languages.stan.reference > docs/stan-reference.md"
