"""What a running Python function is about to do, read from its bytecode, so that a model needs no source text."""

import ctypes
import dis
import linecache
import os
import sys
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate, takewhile
from pathlib import Path
from types import CodeType, FrameType, FunctionType
from typing import Any

import numpy as np

from posterity.errors import Source, Span

Site = tuple[CodeType, int]  # A place in the user's code: a function and an offset in its bytecode.

LIBRARIES = tuple(
    f"{folder}{os.sep}"
    for folder in (
        Path(__file__).parent,
        *(Path(np.__path__[0]).with_name(name) for name in ("numpy", "scipy", "pandas")),
    )
)
STORES = ("STORE_FAST", "STORE_DEREF", "STORE_NAME")
FILLERS = ("EXTENDED_ARG", "NOP", "PRECALL", "NOT_TAKEN")
# A loop that holds one of these changes something other than its function's own names.
SIDE_EFFECTS = ("LIST_APPEND", "SET_ADD", "MAP_ADD", "YIELD_VALUE", "STORE_ATTR", "STORE_GLOBAL")


def is_users(code: CodeType) -> bool:
    return not code.co_filename.startswith(LIBRARIES)


def users_frame() -> FrameType:
    frame = sys._getframe(1)
    while not is_users(frame.f_code) and frame.f_back:
        frame = frame.f_back
    return frame


def site_of(frame: FrameType) -> Site:
    return frame.f_code, _instructions(frame.f_code)[_running(frame.f_code, frame.f_lasti)].offset


@lru_cache(maxsize=256)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [instruction for instruction in dis.get_instructions(code) if instruction.opname not in FILLERS]


def _running(code: CodeType, offset: int) -> int:
    instructions = _instructions(code)
    found = bisect_right(instructions, offset, key=lambda instruction: instruction.offset) - 1
    # Python 3.11 makes some calls from the PRECALL that stands before their CALL.
    return found + 1 if offset >= 0 and dis.opname[code.co_code[offset]] == "PRECALL" else max(found, 0)


def _coming(frame: FrameType) -> Iterator[dis.Instruction]:
    instructions = _instructions(frame.f_code)
    return (instructions[at] for at in range(_running(frame.f_code, frame.f_lasti) + 1, len(instructions)))


def _stored(instruction: dis.Instruction) -> tuple[str, ...]:
    if not instruction.opname.startswith(STORES):
        return ()
    names = instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
    return names[:1] if "LOAD" in instruction.opname else names


def receiver(frame: FrameType) -> tuple[FrameType, str] | None:
    """The name that is about to be given the value now being computed, here or in the caller that it returns to."""
    following = next(_coming(frame))
    if following.opname == "RETURN_VALUE" and frame.f_back and is_users(frame.f_back.f_code):
        return receiver(frame.f_back)
    return (frame, names[0]) if (names := _stored(following)) else None


def assigned_next(frame: FrameType) -> tuple[FrameType, tuple[str, ...]]:
    """The names on the left of the running statement."""
    coming = _coming(frame)
    for instruction in coming:
        if names := _stored(instruction):
            return frame, (*names, *(name for more in takewhile(_stored, coming) for name in _stored(more)))
        if instruction.opname == "RETURN_VALUE" and frame.f_back and is_users(frame.f_back.f_code):
            return assigned_next(frame.f_back)
        if instruction.opname in ("POP_TOP", "RETURN_VALUE", "STORE_SUBSCR", "STORE_SLICE"):
            break
    return frame, ()


def running(frame: FrameType) -> str:
    """The name of the instruction, which tells `a += b` from a call of `np.add`."""
    return _instructions(frame.f_code)[_running(frame.f_code, frame.f_lasti)].opname


def loop_ahead(frame: FrameType) -> tuple[set[str], set[str]] | None:
    """If what is running feeds a plain `for` statement, the names that its body mentions, and those it assigns to."""
    coming = _coming(frame)
    if running(frame) != "GET_ITER" and next(coming).opname != "GET_ITER":
        return None
    if (head := next(coming)).opname != "FOR_ITER":
        return None
    counter: list[str] = []
    targets = 1
    while len(counter) < targets:
        if (instruction := next(coming)).opname == "UNPACK_SEQUENCE":
            targets += instruction.argval - 1
        elif _stored(instruction):
            counter += _stored(instruction)
        else:
            return None
    body = list(takewhile(lambda instruction: instruction.offset < head.argval, coming))
    if any(instruction.opname in SIDE_EFFECTS for instruction in body):
        return None
    mentioned: set[str] = set()
    for instruction in body:
        argument = instruction.argval
        if isinstance(argument, CodeType):
            mentioned |= names_in(argument)
        elif instruction.opname != "LOAD_CONST":
            mentioned.update(
                name for name in (argument if type(argument) is tuple else [argument]) if type(name) is str
            )
    return mentioned - set(counter), {name for instruction in body for name in _stored(instruction)} - set(counter)


def names_in(code: CodeType) -> set[str]:
    """The global names and the attributes that a function mentions."""
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*map(names_in, inner))


def closure_of(function: FunctionType) -> dict[str, Any]:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # It has no value yet.
            found[name] = cell.cell_contents
    return found


def parameters(frame: FrameType) -> tuple[str, ...]:
    code = frame.f_code
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


def set_locals(frame: FrameType, values: dict[str, Any]) -> None:
    """As a debugger does. From Python 3.13, `f_locals` writes through by itself."""
    names = frame.f_locals
    for name, value in values.items():
        names[name] = value
    if sys.version_info < (3, 13):
        ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), ctypes.c_int(0))


class Places:
    """Spans in the user's files."""

    def __init__(self) -> None:
        self._files: dict[str, tuple[Source, list[str], list[int]]] = {}

    def source(self, name: str) -> Source:
        if name not in self._files:
            linecache.checkcache(name)  # The file may have been edited and run again.
            lines = linecache.getlines(name)
            self._files[name] = Source(name, "".join(lines)), lines, [0, *accumulate(map(len, lines))]
        return self._files[name][0]

    def span(self, site: Site) -> Span | None:
        code, offset = site
        source, at = self.source(code.co_filename), _instructions(code)[_running(code, offset)].positions
        _, lines, starts = self._files[source.name]
        if not at or not at.lineno or not at.end_lineno or at.end_lineno > len(lines):
            return None

        def place(line: int, column: int | None) -> int:  # Python counts columns in bytes.
            return starts[line - 1] + len(lines[line - 1].encode()[: column or 0].decode(errors="ignore"))

        return Span(source, place(at.lineno, at.col_offset), place(at.end_lineno, at.end_col_offset))

    def line(self, site: Site) -> Span:
        """The span, or just the line's number where the code was typed at a prompt."""
        code, offset = site
        at = _instructions(code)[_running(code, offset)].positions
        number = (at and at.lineno) or code.co_firstlineno
        return self.span(site) or Span(Source(code.co_filename, "\n" * number), number - 1, number - 1)
