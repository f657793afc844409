"""Receives what compiled code says: the pieces of a message or of a `print`, and arrays that it exports."""

import ctypes
import sys
import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

# Ends the pieces of a `print`.
END_OF_LINE = "\0end of line"
# Enclose a remark. Only the latest is kept, as a loop may make any number of them.
START_OF_REMARK, END_OF_REMARK = "\0start of remark", "\0end of remark"

_numbers: dict[Hashable, int] = {}
_pieces: list[Hashable] = []
_registering = threading.Lock()


class Transcript(threading.local):
    def __init__(self) -> None:
        self.pieces: list[Any] = []
        self.remark: list[Any] = []
        self.remark_start = 0


_current = Transcript()


def number_of(piece: Hashable) -> int:
    """The number by which compiled code refers to a text or a heading."""
    with _registering:
        if piece not in _numbers:
            _numbers[piece] = len(_pieces)
            _pieces.append(piece)
        return _numbers[piece]


def as_text(pieces: list[Any], digits: int = 6) -> str:
    return "".join(f"{piece:.{digits}g}" if isinstance(piece, float) else str(piece) for piece in pieces)


@contextmanager
def listening() -> Iterator[Transcript]:
    """What this thread's kernels say from now on."""
    _current.pieces, _current.remark = [], []
    try:
        yield _current
    finally:
        _current.pieces, _current.remark = [], []


def _say_piece(number: int) -> None:
    piece, heard = _pieces[number], _current
    if piece == END_OF_LINE:
        print(as_text(heard.pieces), file=sys.stderr)
        heard.pieces = []
    elif piece == START_OF_REMARK:
        heard.remark_start = len(heard.pieces)
    elif piece == END_OF_REMARK:
        heard.remark = heard.pieces[heard.remark_start :]
        del heard.pieces[heard.remark_start :]
    else:
        heard.pieces.append(piece)


def _say_number(number: float) -> None:
    _current.pieces.append(number)


def _export(address: int, words: int) -> None:
    copy = np.empty(words, np.int64)
    ctypes.memmove(copy.ctypes.data, address or 0, copy.nbytes)
    _current.pieces.append(copy)


CALLBACKS = {
    "say_piece": ctypes.CFUNCTYPE(None, ctypes.c_int64)(_say_piece),
    "say_int": ctypes.CFUNCTYPE(None, ctypes.c_int64)(_say_number),
    "say_real": ctypes.CFUNCTYPE(None, ctypes.c_double)(_say_number),
    "export": ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(_export),
}
