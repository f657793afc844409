"""The calling convention of compiled code, and the memory that one thread gives it."""

import ctypes
import math
from enum import IntEnum

import numpy as np

from posterity.runtime.symbols import capsule_pointer

# status = entry(context, position, gradient, results). The last three point at doubles; an unused one may be null.
ENTRY = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)

ALIGNMENT = 64

# Tapes and arrays whose size is known only at run time. The system commits a page only once it is touched.
ARENA_BYTES = 1 << 31


# NumPy's C interface fixes the address of the elements as an array's first field.
ELEMENTS_OFFSET = object.__basicsize__


def array_address(array: np.ndarray) -> int:
    """The same as `array.ctypes.data`, which takes longer than many a gradient."""
    return ctypes.c_size_t.from_address(id(array) + ELEMENTS_OFFSET).value


def doubles_at(address: int, count: int) -> np.ndarray:
    """A view of memory that native code passed."""
    return np.ctypeslib.as_array((ctypes.c_double * count).from_address(address))


class Status(IntEnum):
    """What an entry returns. Unless it is `OK`, the gradient and the results hold nothing."""

    OK = 0
    REJECTED = 1  # The point has zero density.
    FAULT = 2  # The model is wrong (an index out of range, `fatal_error`), so the run must end.
    STOPPED = 3  # `Workspace.stop` was called.


class Slot(IntEnum):
    """The 64-bit words of a context."""

    TABLES = 0  # The address of an array of addresses: the data, and what was prepared from them.
    SCRATCH = 1
    ARENA_START = 2
    ARENA_END = 3
    GENERATOR = 4  # NumPy's `bitgen_t`.
    STOP_FLAG = 5  # The address of the outermost context's `STOP`.
    STOP = 6
    STACK_START = 7  # Zero in the outermost context. A recursive call gets a context of its own.


def aligned_empty(size: int) -> np.ndarray:
    """Uninitialised bytes that start on a cache line."""
    memory = np.empty(size + ALIGNMENT, np.uint8)
    return memory[-array_address(memory) % ALIGNMENT :][:size]


def aligned_zeros(*shape: int) -> np.ndarray:
    count = math.prod(shape)
    memory = np.zeros(count + ALIGNMENT // 8)
    first = -array_address(memory) % ALIGNMENT // 8
    return memory[first : first + count].reshape(shape)


class Workspace:
    """One thread's context. Pass `address` to an entry, and keep this object alive while the entry runs."""

    def __init__(self, generator: np.random.Generator | None = None):
        self.generator = generator
        self.context = np.zeros(len(Slot), np.int64)
        self.address: int = array_address(self.context)
        self.context[Slot.STOP_FLAG] = self.address + Slot.STOP * self.context.itemsize
        if generator is not None:
            self.context[Slot.GENERATOR] = capsule_pointer(generator.bit_generator.capsule)
        self._memory: dict[Slot, object] = {}

    def point(self, slot: Slot, memory: np.ndarray, keep: object = None) -> None:
        """`keep` is whatever else must live as long as the memory is in use."""
        self._memory[slot] = (memory, keep)
        self.context[slot] = array_address(memory)

    def reserve(self, scratch_bytes: int, arena: bool) -> None:
        self.point(Slot.SCRATCH, aligned_empty(scratch_bytes))
        if arena:
            self.point(Slot.ARENA_START, aligned_empty(ARENA_BYTES))
            self.context[Slot.ARENA_END] = self.context[Slot.ARENA_START] + ARENA_BYTES

    @property
    def stopped(self) -> bool:
        return self.context.item(Slot.STOP) != 0

    def stop(self) -> None:
        """From any thread: make a `while` loop or a recursion in this workspace give up."""
        self.context[Slot.STOP] = 1
