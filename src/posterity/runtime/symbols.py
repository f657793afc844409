"""The addresses of the outside functions that compiled code calls. Each library is loaded only when it is needed.

A symbol is `library:name`, or a bare name from the C maths library.
"""

import ctypes
import re
import sys
from functools import cache
from importlib import import_module
from typing import Any

from posterity.runtime.transcript import CALLBACKS

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
ALL_DOUBLES = re.compile(rb"double \((double, )+int __pyx_skip_dispatch\)")


def _pointer(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def capsule_pointer(capsule: object) -> int:
    return _capsule_pointer(capsule, _capsule_name(capsule))


def _special_function(name: str) -> int:
    """The variants of a function are numbered in no fixed order, so only the signature tells them apart."""
    capsules = import_module("scipy.special.cython_special").__pyx_capi__
    variants = (capsule for key, capsule in capsules.items() if re.fullmatch(rf"(__pyx_fuse_[\d_]+)?{name}", key))
    return capsule_pointer(next(capsule for capsule in variants if ALL_DOUBLES.fullmatch(_capsule_name(capsule))))


@cache
def _one_blas_thread() -> None:
    """Chains have threads of their own, and sums that are split among more would not repeat bit for bit."""
    from threadpoolctl import ThreadpoolController

    ThreadpoolController().select(user_api="blas").limit(limits=1)


def _linear_algebra(name: str) -> int:
    blas, lapack = (import_module(f"scipy.linalg.cython_{part}").__pyx_capi__ for part in ("blas", "lapack"))
    _one_blas_thread()
    return capsule_pointer(blas.get(name) or lapack[name])


@cache
def address_of(symbol: str) -> int:
    library, _, name = symbol.rpartition(":")
    match library:
        case "posterity":
            return _pointer(CALLBACKS[name])
        case "scipy.special":
            return _special_function(name)
        case "scipy.linalg":
            return _linear_algebra(name)
        case "numpy.random":
            return _pointer(ctypes.CDLL(import_module("numpy.random._generator").__file__)[name])
    return _pointer(ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)[name])
