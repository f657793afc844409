"""Pieces of English that messages share: lists, counts, and the nearest spelling."""

from collections.abc import Iterable

FEW = 4  # As many names as a warning has room for.


def listed(words: Iterable[str], most: int = 12) -> str:
    """`nothing`, `a`, `a and b`, or `a, b, c, d and 7 more`. It never says `1 more`, which is as long as the word."""
    words = list(words)
    if len(words) > most + 1:
        words[most:] = [f"{len(words) - most:,} more"]
    return _joined(words, "and")


def alternatives(words: Iterable[str]) -> str:
    """`a`, or `a, b or c`."""
    return _joined(list(words), "or")


def _joined(words: list[str], joint: str) -> str:
    if len(words) > 1:
        return f"{', '.join(words[:-1])} {joint} {words[-1]}"
    return words[0] if words else "nothing"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """`1 chain`, or `4,000 draws`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def did_you_mean(name: str, known: Iterable[str]) -> str | None:
    """A fix that offers the nearest known name, if one is near."""
    import difflib

    by_lower_case = {candidate.lower(): candidate for candidate in known if candidate != name}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.7)
    return f"did you mean '{by_lower_case[nearest[0]]}'?" if nearest else None
