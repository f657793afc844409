"""Loads the machine code of a module of routines. Numba, which is slow to import, is needed only to make it."""

import ctypes
import hashlib
import json
import os
import sys
import threading
from collections.abc import Callable, Collection
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from posterity.runtime.kernel_cache import (
    PACKAGE,
    announce_compile,
    cache_folder,
    host_description,
    read_cached,
    source_stamp,
    write_cached,
)

ARGUMENT_TYPES: dict[str, Any] = {
    "integer": ctypes.c_int64,
    "real": ctypes.c_double,
    "record": ctypes.c_void_p,
    "array": ctypes.py_object,
}

_lock = threading.Lock()
_loaded: dict[str, SimpleNamespace] = {}


def load_routines(module: str, companions: Collection[str] = ()) -> SimpleNamespace:
    """The exported routines of a module, by name. They return an int and release the GIL.

    Nothing is checked: give a NumPy array for each pointer, and an address for each record. If the module has yet to be
    compiled, so are its `companions`, on other cores.
    """
    with _lock:
        if module not in _loaded:
            _loaded[module] = _load(module, companions)
        return _loaded[module]


def host_machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, cpu, features = host_description()
    return llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=3, jit=True)


def _load(module: str, companions: Collection[str] = ()) -> SimpleNamespace:
    if (content := read_cached(_cache_path(module))) is None:
        from concurrent.futures import ThreadPoolExecutor

        announce_compile()
        with ThreadPoolExecutor() as pool:
            content, *_ = pool.map(_cached_or_compiled, (module, *companions))
    header, _, code = content.partition(b"\n")
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), host_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    routines = {name: _bind(engine.get_function_address(name), kinds) for name, kinds in json.loads(header).items()}
    return SimpleNamespace(_engine=engine, **routines)


def _cache_path(module: str) -> Path:
    source = PACKAGE.parent.joinpath(*module.split(".")).with_suffix(".py")
    key = hashlib.sha256(f"{source_stamp(source)} {host_description()} {llvmlite.__version__}".encode())
    return cache_folder() / f"{source.stem}-{key.hexdigest()[:24]}.bin"


def _cached_or_compiled(module: str) -> bytes:
    if (content := read_cached(path := _cache_path(module))) is None:
        write_cached(path, content := _compile(module))
    return content


def _compile(module: str) -> bytes:
    """In a process where Numba does not optimise: it would redo each callee for each caller, four times slower."""
    import subprocess

    script = (
        "import sys; from posterity.runtime.routines import compile_routines as c;"
        "sys.stdout.buffer.write(c(sys.argv[1]))"
    )
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment |= {"NUMBA_OPT": "0", "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    process = subprocess.run([sys.executable, "-P", "-c", script, module], env=environment, capture_output=True)
    if process.returncode:
        raise RuntimeError(f"{module} did not compile:\n{process.stderr.decode(errors='replace')}")
    return process.stdout


def _bind(address: int, kinds: list[str]) -> Callable[..., int]:
    return ctypes.CFUNCTYPE(ctypes.c_int64, *(ARGUMENT_TYPES[kind] for kind in kinds))(address)
