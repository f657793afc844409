"""Writes the reference page of what is supported, from the tables that the checker reads.

python -m posterity.languages.stan.reference > docs/stan-reference.md
"""

from collections.abc import Iterable

from posterity.errors import ModelError, Source, Span
from posterity.languages.stan.distributions import function_names
from posterity.languages.stan.higher_order import HIGHER_ORDER
from posterity.languages.stan.library import call_builtin
from posterity.languages.stan.overloads import Overload, examples, overloads, resolve
from posterity.languages.stan.scope import Scope
from posterity.languages.stan.signatures import DISTRIBUTION_ROWS, FUNCTION_ROWS, LEFT_FOR_LATER, TAKES_COMPLEX
from posterity.languages.stan.types import DECLARED_TYPES
from posterity.languages.stan.values import named

_INTRODUCTION = """\
# Stan reference

Every type, distribution and function that posterity takes in a Stan program. [Coming from Stan](stan.md) has the
differences from Stan itself. `python -m posterity.languages.stan.reference` writes this page.

A parameter that takes several types lists them with `/`. `reals` and `ints` stand for a scalar or any container of
them, taken element by element. `T` is any numeric type. An int does wherever a real is wanted.
"""


def page() -> str:
    supported: dict[tuple[str, bool], list[str]] = {}
    lacking = dict(LEFT_FOR_LATER)
    for name in sorted(FUNCTION_ROWS, key=str.lower):
        if is_supported(name):
            supported.setdefault((FUNCTION_ROWS[name], name in TAKES_COMPLEX), []).append(name)
        else:
            lacking[name] = "a function"
    families = (
        (f"`{family}`", _code(name.removeprefix(family) for name in function_names(family)), _signatures(row, False))
        for family, row in sorted(DISTRIBUTION_ROWS.items())
    )
    functions = (
        (_code(names), _signatures(row, True), "yes" if takes_complex else "")
        for (row, takes_complex), names in supported.items()
    )
    sections = {
        "Types": f"{_code([*DECLARED_TYPES, 'array', 'tuple'])}.\n",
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


def _signatures(row: str, with_result: bool) -> str:
    shown = (f"{overload} → {_result(overload)}" if with_result else str(overload) for overload in overloads(row))
    return "<br>".join(f"`{text.replace(' | ', '/')}`" for text in shown)


def _result(overload: Overload) -> str:
    first = overload.results[0]
    if len(overload.results) > 1:
        return f"tuple({', '.join(map(str, overload.results))})"
    return str(first._replace(name=first.name.replace("#", "as argument ").replace("common", "as the arguments")))


def _table(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ("---",) * len(header), *rows))


if __name__ == "__main__":
    print(page(), end="")
