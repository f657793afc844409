"""Compiles a kernel for this processor and links it into the process."""

import ctypes
import hashlib
import itertools
import threading
from collections.abc import Mapping
from ctypes import c_int64, c_void_p
from dataclasses import dataclass
from functools import cache, lru_cache

import llvmlite
import llvmlite.binding as llvm
import numpy as np
from numpy.typing import NDArray

from posterity.compiler.native.module import ENTRY_NAME, OUTSIDE, ROWS_NAME, Module
from posterity.compiler.target import Entry
from posterity.errors import ModelError
from posterity.ir.kernel.code import Block
from posterity.runtime.kernel_cache import cache_folder, host_description, read_cached, write_cached
from posterity.runtime.symbols import address_of
from posterity.runtime.workspace import Slot, Status, Workspace, array_address

EACH_ROW = ctypes.CFUNCTYPE(c_int64, c_void_p, c_void_p, c_int64, c_void_p, c_int64, c_int64)

# The cache has 4,096 files of a few kilobytes at most: a kernel replaces any other whose hash starts as its own does.
CACHE_SLOT_DIGITS = 3
LIBRARIES_PER_LINKER = 128

_compiling = threading.Lock()
_library_numbers = itertools.count()


@dataclass(frozen=True)
class Processor:
    name: str
    features: str
    width: int
    masks_are_free: bool


@cache
def host() -> Processor:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    _, name, features = host_description()
    has = set(features.split(","))
    return Processor(name, features, 8 if "+avx512dq" in has else 4 if "+avx2" in has else 2, "+avx512dq" in has)


@cache
def _target_machine(processor: Processor, level: int) -> llvm.TargetMachine:
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(processor.name, processor.features, opt=level, reloc="pic", codemodel="small")


@lru_cache(1)
def _linker(generation: int) -> llvm.LLJIT:
    """A linker keeps 10 kB of each library that it ever linked, so it is replaced, and dies with its last library.

    JITLink keeps a kernel's code beside its constants. The older linker may put them too far apart, and then aborts.
    """
    return llvm.create_lljit_compiler(use_jit_link=True, suppress_errors=True)


def _passes(hot: bool) -> llvm.ModulePassManager:
    """LLVM's own lightest pipeline takes a third longer, and its code is no faster."""
    passes = llvm.create_new_module_pass_manager()
    if hot:
        passes.add_always_inliner_pass()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    if hot:
        passes.add_instruction_combine_pass()
    return passes


def _object_code(text: str, processor: Processor, hot: bool) -> bytes:
    """The kernel is already vectorised and simplified, so LLVM has little to do but choose instructions."""
    machine = _target_machine(processor, 2 if hot else 1)
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        with llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()) as builder:
            passes = _passes(hot)
            passes.run(module, builder)
            # llvmlite's own `close` finds a base class's empty `_dispose` first, and so leaks 30 kB or more.
            llvm.NewPassManager._dispose(passes)
            passes.detach()
        return machine.emit_object(module)


def _cached_object_code(text: str, processor: Processor, hot: bool) -> bytes:
    """The text holds no data, but for sizes and other scalar ints."""
    key = hashlib.sha256(f"{llvmlite.__version__} {processor} {hot} {text}".encode())
    path = cache_folder() / "models" / f"{key.hexdigest()[:CACHE_SLOT_DIGITS]}.bin"
    if (stored := read_cached(path)) and stored.startswith(key.digest()):
        return stored.removeprefix(key.digest())
    code = _object_code(text, processor, hot)
    write_cached(path, key.digest() + code)
    return code


class NativeCode:
    """A compiled kernel. `tables` gives the type and size of each input that it finds by name."""

    def __init__(self, kernel: Block, hot: bool = True, held_offset: int = 0, rows: bool = False):
        processor = host()
        module = Module(kernel, processor.width, processor.masks_are_free, hot, held_offset, rows)
        self.tables = {op.detail.name: (op.type, op.args[0].constant) for op in module.tables}
        self.nanoseconds, self.may_not_end = module.nanoseconds, module.may_not_end
        self._scratch_bytes, self._uses_arena = module.scratch_bytes, module.uses_arena
        self.draws = any(symbol.startswith("numpy.random") for symbol in module.symbols)
        library = llvm.JITLibraryBuilder().add_current_process().export_symbol(ENTRY_NAME)
        if rows:
            library.export_symbol(ROWS_NAME)
        for symbol in module.symbols:
            library.import_symbol(OUTSIDE + symbol, address_of(symbol))
        with _compiling:
            library.add_object_img(_cached_object_code(module.text, processor, hot))
            number = next(_library_numbers)
            self._library = library.link(_linker(number // LIBRARIES_PER_LINKER), f"model {number}")

    def entry(self, tables: Mapping[str, NDArray], generator: np.random.Generator | None = None) -> Entry:
        if generator is None and self.draws:
            generator = np.random.default_rng(0)
        workspace, arrays = Workspace(generator), [tables[name] for name in self.tables]
        workspace.point(Slot.TABLES, np.array(list(map(array_address, arrays)), np.int64), keep=(self, arrays))
        try:
            workspace.reserve(self._scratch_bytes, self._uses_arena)
        except (MemoryError, ValueError):
            raise ModelError(
                f"the model's arrays need {self._scratch_bytes / 1e9:.3g} GB, more than there is"
            ) from None
        return Entry(self._library[ENTRY_NAME], workspace)

    def each_row(self, workspace: Workspace, positions: NDArray, results: NDArray) -> tuple[int, Status]:
        """Run on each row of two contiguous arrays, until one fails. Returns how many did not, and the status."""
        rows = (array_address(positions), positions.shape[1], array_address(results), results.shape[1], len(positions))
        done, status = divmod(EACH_ROW(self._library[ROWS_NAME])(workspace.address, *rows), 4)
        return done, Status(status)
