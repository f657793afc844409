"""Lets the lanes of a vector loop read the rows of a matrix that is stored row by row, with no gathers.

Each turn transposes its rows in registers into a tile that has a vector for each column.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from posterity.compiler.native.instructions import lane_numbers, literal, suffix, type_text
from posterity.ir.kernel.code import BOOL, INT, REAL, Value

if TYPE_CHECKING:
    from posterity.compiler.native.vector import VectorWriter

# The processor's own prefetching falls behind when reads alternate with this much arithmetic.
PREFETCH_WORDS = 2048
COLUMN_PREFETCH_WORDS = 96
SMALLEST_PREFETCHED = 1 << 18
WORDS_IN_A_LINE = 8


@dataclass(frozen=True)
class Tile:
    address: str
    upcoming: str | None  # A slot that points at the next words to ask for.
    share: int  # How many words each read asks for.


def is_prefetched(buffer: Value) -> bool:
    return buffer.code == "input" and buffer.args[0].low >= SMALLEST_PREFETCHED


def prefetch(writer: VectorWriter, address: str, words: int, ahead: int = 0) -> None:
    for offset in range(ahead, ahead + words, WORDS_IN_A_LINE):
        line = writer.let(f"getelementptr double, ptr {address}, i64 {offset}")
        writer.function.call("void", "llvm.prefetch.p0", ("ptr", line), ("i32", "0"), ("i32", "3"), ("i32", "1"))


def _ask_for(writer: VectorWriter, upcoming: str | None, words: int) -> None:
    if upcoming:
        address = writer.let(f"load ptr, ptr {upcoming}")
        prefetch(writer, address, words)
        writer.function.do(
            f"store ptr {writer.let(f'getelementptr double, ptr {address}, i64 {words}')}, ptr {upcoming}"
        )


def _transposed(writer: VectorWriter, rows: list[str]) -> list[str]:
    """Each round interleaves the first half of the vectors with the second."""
    side = len(rows)
    text, half = type_text(REAL, side), side // 2
    orders = [", ".join(f"i32 {start + n // 2 + n % 2 * side}" for n in range(side)) for start in (0, half)]
    for _ in range(side.bit_length() - 1):
        rows = [
            writer.let(f"shufflevector {text} {rows[n]}, {text} {rows[n + half]}, <{side} x i32> <{order}>")
            for n in range(half)
            for order in orders
        ]
    return rows


def fill_tile(writer: VectorWriter, buffer: Value, first: str, columns: int, rows_left: str, readers: int) -> Tile:
    """A tile of the rows that start at element `first`. Rows beyond the last repeat it.

    Filling it and reading it both ask for a later tile's rows, a little at a time, which keeps memory busy throughout.
    """
    function, let, width = writer.function, writer.let, writer.width
    side = min(width, writer.scalar.module.width)
    reals, ints = type_text(REAL, side), type_text(INT, side)
    tile = writer.scalar.memory.fixed(REAL, columns + -columns % side, width)
    start = writer.scalar.address(buffer, first)
    last = let(f"sub i64 {rows_left}, 1")
    upcoming, share = function.slot("ptr") if is_prefetched(buffer) else None, width // (readers + 1)
    share -= share % WORDS_IN_A_LINE
    if upcoming:
        later = let(f"getelementptr double, ptr {start}, i64 {max(PREFETCH_WORDS, columns * width)}")
        function.do(f"store ptr {later}, ptr {upcoming}")
    with function.counted(str(width), side) as first_row, function.counted(str(columns), side) as column:
        blocks = width // side * math.ceil(columns / side)
        _ask_for(writer, upcoming, math.ceil(columns * (width - readers * share) / blocks))
        left = function.splat(let(f"sub i64 {columns}, {column}"), INT, side)
        mask = (type_text(BOOL, side), let(f"icmp slt {ints} {lane_numbers(side)}, {left}"))
        rows = []
        for step in range(side):
            row = function.call("i64", "llvm.smin.i64", ("i64", let(f"add i64 {first_row}, {step}")), ("i64", last))
            position = let(f"add i64 {let(f'mul i64 {row}, {columns}')}, {column}")
            address = let(f"getelementptr double, ptr {start}, i64 {position}")
            name = f"llvm.masked.load.{suffix(REAL, side)}.p0"
            rows.append(
                function.call(reals, name, ("ptr", f"align 8 {address}"), mask, (reals, literal(0.0, REAL, side)))
            )
        corner = let(f"add i64 {let(f'mul i64 {column}, {width}')}, {first_row}")
        for step, vector in enumerate(_transposed(writer, rows)):
            position = let(f"add i64 {corner}, {step * width}")
            function.do(f"store {reals} {vector}, ptr {let(f'getelementptr double, ptr {tile}, i64 {position}')}")
    return Tile(tile, upcoming, share)


def read_tile(writer: VectorWriter, load: Value, tile: Tile) -> str:
    let, width, column = writer.let, writer.width, writer.names[load.block.counter]
    _ask_for(writer, tile.upcoming, tile.share)
    text = type_text(REAL, width)
    return let(f"load {text}, ptr {let(f'getelementptr {text}, ptr {tile.address}, i64 {column}')}")
