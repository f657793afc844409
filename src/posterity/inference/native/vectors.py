"""Arithmetic on vectors that are padded with zeros to whole cache lines."""

from posterity.runtime.routines import Pointer, as_blocks, block_of, block_sum, inlined


@inlined
def copy(source: Pointer, destination: Pointer, blocks: int) -> None:
    for i in range(blocks):
        as_blocks(destination)[i] = as_blocks(source)[i]


@inlined
def dot(x: Pointer, y: Pointer, blocks: int) -> float:
    products = block_of(0.0)
    for i in range(blocks):
        products += as_blocks(x)[i] * as_blocks(y)[i]
    return block_sum(products)


@inlined
def add_multiple(total: Pointer, weight: float, x: Pointer, blocks: int) -> None:
    for i in range(blocks):
        as_blocks(total)[i] += weight * as_blocks(x)[i]


@inlined
def multiply(x: Pointer, weight: float, blocks: int) -> None:
    for i in range(blocks):
        as_blocks(x)[i] *= weight
