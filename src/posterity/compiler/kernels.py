"""Takes Python that builds a kernel to native code, and turns a bad status back into a message."""

import re
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.compiler.gradient.rules import with_inexact_routines
from posterity.compiler.loops.dependence import DataOnly
from posterity.compiler.loops.liveness import prune
from posterity.compiler.loops.simplify import simplify
from posterity.compiler.lowering.inputs import DTYPES, laid_out
from posterity.compiler.lowering.variables import UNASSIGNED_INT, as_array
from posterity.compiler.native.machine import NativeCode
from posterity.compiler.target import Entry
from posterity.errors import ModelError
from posterity.ir.kernel.arrays import Operand
from posterity.ir.kernel.builder import Builder
from posterity.ir.kernel.calls import export
from posterity.ir.kernel.code import Block, Value
from posterity.ir.kernel.faults import Heading, say
from posterity.runtime.transcript import Transcript, as_text, listening
from posterity.runtime.workspace import ARENA_BYTES, Status

LONGEST_CAUSE = 400
# Lowering recurses a few frames for each level of a model's nesting, which the languages limit.
RECURSION_LIMIT = 20_000
NOTHING = np.zeros(1)


class _Clock(threading.local):
    seconds = 0.0
    running = False


CLOCK = _Clock()
_lock = threading.RLock()


@contextmanager
def compiling() -> Iterator[None]:
    """One thread compiles at a time, and `CLOCK.seconds` counts its time."""
    with _lock:
        if CLOCK.running:
            yield
            return
        limit, start, CLOCK.running = sys.getrecursionlimit(), time.perf_counter(), True
        sys.setrecursionlimit(max(limit, RECURSION_LIMIT))
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)
            CLOCK.seconds, CLOCK.running = CLOCK.seconds + time.perf_counter() - start, False


class compiled_once:
    """Like `functools.cached_property`, for what is compiled."""

    def __init__(self, make: Callable[[Any], Any]):
        self.make = make

    def __get__(self, owner: Any, _: type) -> Any:
        with compiling():
            if (name := self.make.__name__) not in vars(owner):
                vars(owner)[name] = self.make(owner)
        return vars(owner)[name]


def built(build: Callable[[], object], explains: bool = False, differentiates: bool = False) -> Block:
    with Builder(explains, differentiates) as builder:
        build()
    return builder.root


def interruptibly(call: Callable[[], Any], entry: Entry) -> Any:
    """Python takes Ctrl-C only in its main thread, and only between native calls, so this one gets another thread."""
    if threading.current_thread() is not threading.main_thread():
        return call()
    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(call).result()
        except KeyboardInterrupt:
            entry.workspace.stop()
            raise


def fault_in(heard: Transcript) -> ModelError:
    """The message that a failed run of an explaining kernel left."""
    starts = [position for position, piece in enumerate(heard.pieces) if isinstance(piece, Heading)]
    if not starts:
        return ModelError(f"the model needs more than {ARENA_BYTES >> 30} GB of working memory, or recurses too deeply")
    heading, cause = heard.pieces[starts[-1]], as_text(heard.pieces[starts[-1] + 1 :], digits=10)
    spoilt = re.search(rf"\bnan\b|{UNASSIGNED_INT}", cause)
    cause = cause if len(cause) <= LONGEST_CAUSE else cause[:LONGEST_CAUSE] + "..."
    if not heading.message:
        return ModelError(cause or "the model rejects this point", heading.span)
    if spoilt and heard.remark:
        return ModelError(
            heading.message, heading.span, f"{cause}; {as_text(heard.remark)}", "assign it before it is read"
        )
    return ModelError(heading.message, heading.span, cause or None, heading.fix)


class _DataChecks(DataOnly):
    def copy(self, op: Value) -> None:
        if op.code != "say":
            super().copy(op)
        elif op.args and op.args[0] in self.varies:
            say("unknown")
        else:
            say(self.value(op.args[0]) if op.args else op.detail)


class Kernel:
    """A fast form and an explaining form of one kernel, each compiled when first needed."""

    def __init__(self, build: Callable[[], object], hot: bool = False, held_offset: int = 0):
        self.build = build
        self.hot = hot
        self.held_offset = held_offset

    @compiled_once
    def fast(self) -> NativeCode:
        root = built(self.build)
        root = with_inexact_routines(simplify(root)) if self.hot else prune(root)
        return NativeCode(root, self.hot, self.held_offset, rows=True)

    @compiled_once
    def explaining(self) -> NativeCode:
        root = prune(built(self.build, explains=True))
        return NativeCode(root, False, self.held_offset)

    def explain_data(self, tables: Mapping[str, NDArray]) -> ModelError | None:
        """The first check that fails whatever the position."""
        with compiling():
            root = prune(built(self.build, explains=True))
            code = NativeCode(prune(_DataChecks(root).run(root)), hot=False)
        with listening() as heard:
            return None if code.entry(tables)(NOTHING, None, NOTHING) == Status.OK else fault_in(heard)

    def explain(
        self,
        tables: Mapping[str, NDArray],
        position: NDArray = NOTHING,
        results: NDArray = NOTHING,
        generator: np.random.Generator | None = None,
    ) -> ModelError | None:
        with listening() as heard:
            status = self.explaining.entry(tables, generator)(position.copy(), None, results.copy())
            return None if status == Status.OK else fault_in(heard)

    def run(
        self,
        tables: Mapping[str, NDArray],
        position: NDArray = NOTHING,
        results: NDArray = NOTHING,
        generator: np.random.Generator | None = None,
    ) -> list[Any]:
        """Run once, and return what it said. A rejection or a fault raises."""
        replay = deepcopy(generator) if self.fast.draws else None
        entry = self.fast.entry(tables, generator)

        def call() -> list[Any] | None:
            with listening() as heard:
                return heard.pieces if entry(position, None, results) == Status.OK else None

        if (pieces := interruptibly(call, entry) if self.fast.may_not_end else call()) is not None:
            return pieces
        raise self.explain(tables, position, results, replay) or fault_in(Transcript())


def hand_over(operand: Operand) -> None:
    """Within a kernel: give a value of any shape to `received`."""
    array = as_array(operand)
    copy = array.copy()
    say(array.type, *array.shape)
    export(copy)


def received(pieces: list[Any]) -> list[NDArray]:
    arrays, start = [], 0
    for position, piece in enumerate(pieces):
        if isinstance(piece, np.ndarray):
            element, *shape = pieces[start:position]
            arrays.append(laid_out(piece.view(DTYPES[element]).reshape(shape), element))
            start = position + 1
    return arrays
