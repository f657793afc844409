"""CSV and TSV files, whatever their separator and decimal mark."""

import re
from collections.abc import Collection
from contextlib import suppress

from posterity.errors import DataError
from posterity.files import layout
from posterity.files.dataset import Dataset
from posterity.files.dialect import find_dialect, split_rows
from posterity.files.text import Content, decode

# From this size, Arrow's speed repays the 40 ms that it takes to import.
LARGE_BYTES = 1 << 19


def read_delimited(content: Content, origin: str, wanted: Collection[str]) -> Dataset:
    if len(content) > LARGE_BYTES and b"\0" not in content[:100]:  # Arrow does not split UTF-16.
        from posterity.files.large_tables import read_large

        head = decode(content[: content.rfind(b"\n", 0, LARGE_BYTES) + 1], origin).text
        with suppress(DataError):  # The reader of small files finds its exact place.
            if dataset := read_large(content, origin, find_dialect(head, origin, wanted), wanted):
                return dataset
    return read_delimited_text(decode(content, origin).text, origin, wanted)


def read_delimited_text(text: str, origin: str, wanted: Collection[str]) -> Dataset:
    text = _with_row_names_headed(text)
    dialect = find_dialect(text[:LARGE_BYTES], origin, wanted)
    if len(dialect.header.names) == 1:  # So pandas and others tell a missing value from an empty line.
        text = re.sub(r'(?m)^""$', "NA", text)
    return layout.read_rows(origin, split_rows(text, dialect.separator, origin), dialect.header, dialect.mark)


def _with_row_names_headed(text: str) -> str:
    """R's `write.table` starts each row with its number in quotes, and gives that column no header."""
    start = re.match(r'(".*")\n("\d+"([ \t]).*)\n', text[:LARGE_BYTES])
    if not start:
        return text
    names, cells = (next(split_rows(line, start[3], "", strict=False))[1] for line in start.group(1, 2))
    quoted = start[3].join(f'"{name}"' for name in names) == start[1]
    return f'""{start[3]}{text}' if quoted and len(cells) == len(names) + 1 else text
