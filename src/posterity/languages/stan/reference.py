"""Writes the reference page of what is supported, from the tables that the checker reads.

python -m posterity.languages.stan.reference > docs/stan-reference.md
"""

from collections.abc import Iterable

from posterity.languages.stan.distributions import function_names
from posterity.languages.stan.higher_order import HIGHER_ORDER
from posterity.languages.stan.signatures import ALIASES, DISTRIBUTION_ROWS, FUNCTION_ROWS, LEFT_FOR_LATER, TAKES_COMPLEX
from posterity.languages.stan.types import DECLARED_TYPES

_INTRODUCTION = """\
# Stan reference

Every type, distribution and function that posterity takes in a Stan program. [Coming from Stan](stan.md) has the
differences from Stan itself. `python -m posterity.languages.stan.reference` writes this page.
"""
_NOTATION = {
    "a/b": "either type; an int does wherever a real is wanted",
    "real[]": "`array[] real`",
    "real[+]": "an array of any depth",
    "vector[*]": "a vector, or an array of any depth of vectors",
    "real*": "a scalar or any container, taken element by element",
    "any": "any numeric type",
    "#2": "the type of the second argument",
    "common": "the type to which the arguments promote",
    **{alias: f"`{meaning.replace('|', '/')}`" for alias, meaning in ALIASES.items()},
}


def page() -> str:
    supported: dict[tuple[str, bool], list[str]] = {}
    for name in sorted(FUNCTION_ROWS, key=str.lower):
        supported.setdefault((FUNCTION_ROWS[name], name in TAKES_COMPLEX), []).append(name)
    families = (
        (f"`{family}`", _code(name.removeprefix(family) for name in function_names(family)), _signatures(row))
        for family, row in sorted(DISTRIBUTION_ROWS.items())
    )
    functions = (
        (_code(names), _signatures(row), "yes" if takes_complex else "")
        for (row, takes_complex), names in supported.items()
    )
    refused = ((f"`{name}`", kind) for name, kind in LEFT_FOR_LATER.items())
    sections = {
        "Types": f"{_code([*DECLARED_TYPES, 'array', 'tuple'])}.\n",
        "Notation": _table(("Written", "Means"), ((f"`{written}`", means) for written, means in _NOTATION.items())),
        "Distributions": _table(("Name", "Functions", "Value and arguments"), families),
        "Functions": _table(("Names", "Signatures", "Also complex"), functions),
        "Functions that take a function": f"{_code(sorted(HIGHER_ORDER))}.\n",
        "Refused by name": _table(("Name", "What it is"), refused),
    }
    return _INTRODUCTION + "".join(f"\n## {title}\n\n{text}" for title, text in sections.items())


def _code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _signatures(row: str) -> str:
    return "<br>".join(f"`{text.strip().replace('|', '/')}`" for text in row.split(";"))


def _table(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ("---",) * len(header), *rows))


if __name__ == "__main__":
    print(page(), end="")
