"""Writes the reference page of what is supported, from the tables that the checker reads.

python -m posterity.languages.stan.reference > docs/stan-reference.md
"""

from collections.abc import Iterable

from posterity.errors import ModelError, Source, Span
from posterity.languages.stan.distributions import function_names
from posterity.languages.stan.higher_order import HIGHER_ORDER
from posterity.languages.stan.library import call_builtin
from posterity.languages.stan.overloads import examples, resolve
from posterity.languages.stan.scope import Scope
from posterity.languages.stan.signatures import ALIASES, DISTRIBUTION_ROWS, FUNCTION_ROWS, LEFT_FOR_LATER, TAKES_COMPLEX
from posterity.languages.stan.types import DECLARED_TYPES
from posterity.languages.stan.values import named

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
    lacking = dict(LEFT_FOR_LATER)
    for name in sorted(FUNCTION_ROWS, key=str.lower):
        if is_supported(name):
            supported.setdefault((FUNCTION_ROWS[name], name in TAKES_COMPLEX), []).append(name)
        else:
            lacking[name] = "a function"
    families = (
        (f"`{family}`", _code(name.removeprefix(family) for name in function_names(family)), _signatures(row))
        for family, row in sorted(DISTRIBUTION_ROWS.items())
    )
    functions = (
        (_code(names), _signatures(row), "yes" if takes_complex else "")
        for (row, takes_complex), names in supported.items()
    )
    sections = {
        "Types": f"{_code([*DECLARED_TYPES, 'array', 'tuple'])}.\n",
        "Notation": _table(("Written", "Means"), ((f"`{written}`", means) for written, means in _NOTATION.items())),
        "Distributions": _table(("Name", "Functions", "Value and arguments"), families),
        "Functions": _table(("Names", "Signatures", "Also complex"), functions),
        "Functions that take a function": f"{_code(sorted(HIGHER_ORDER))}.\n",
        "Refused by name": _table(("Name", "What it is"), ((f"`{name}`", kind) for name, kind in lacking.items())),
    }
    return _INTRODUCTION + "".join(f"\n## {title}\n\n{text}" for title, text in sections.items())


def is_supported(name: str) -> bool:
    """Whether the maths library has what the checker would call for a function of the signature table."""
    span, row = Span(Source(name, name), 0, 0), FUNCTION_ROWS[name]
    types = next(examples(row))
    match = resolve(row, types)
    assert match
    try:
        call_builtin(Scope(), name, match, [named("x", type, span, data=True) for type in types], span)
    except ModelError:
        return False
    return True


def _code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _signatures(row: str) -> str:
    return "<br>".join(f"`{text.strip().replace('|', '/')}`" for text in row.split(";"))


def _table(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ("---",) * len(header), *rows))


if __name__ == "__main__":
    print(page(), end="")
