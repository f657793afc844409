"""Routines: Numba functions of numbers and pointers. They never allocate or raise, so their code runs without Numba."""

import importlib
import json
import operator
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeAlias

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir
from numba import extending, from_dtype, njit, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from posterity.runtime.precompiled import host_machine
from posterity.runtime.workspace import ALIGNMENT, ELEMENTS_OFFSET

LANES = ALIGNMENT // 8
VECTOR = ir.VectorType(ir.DoubleType(), LANES)

# For annotations, which Numba does not read.
Pointer: TypeAlias = Any
Record: TypeAlias = Any

# Untyped, since the stubs count the typing context among an intrinsic's arguments.
intrinsic: Any = extending.intrinsic


class _BlockType(types.Type):
    """A cache line of doubles. Arithmetic acts on all of them at once, so short vectors pay for no loop set-up."""


BLOCK = _BlockType("Block")
BLOCKS = types.CPointer(BLOCK)
DOUBLES = types.CPointer(types.float64)
INTEGERS = types.CPointer(types.int64)


@register_model(_BlockType)
class _BlockModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any):
        super().__init__(manager, kind, VECTOR)


def routine(function: Callable, **options: Any) -> Any:
    settings: dict[str, Any] = {
        "error_model": "numpy",
        "_nrt": False,
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
        "no_rewrites": True,
    }
    dispatcher = njit(**settings, **options)(function)
    # Or Numba would compile another copy for each constant that it is called with.
    typed = dispatcher.get_call_template
    dispatcher.get_call_template = lambda kinds, named: typed(tuple(map(types.unliteral, kinds)), named)
    return dispatcher


def inlined(function: Callable) -> Any:
    return routine(function, forceinline=True)


def exported(*arguments: Any) -> Callable[[Callable], Any]:
    """Make a routine that returns an int callable through `load_routines`, with these types of argument."""

    def declare(function: Callable) -> Any:
        dispatcher = routine(function)
        dispatcher.exported_signature = types.int64(*arguments)
        return dispatcher

    return declare


def record_type(dtype: np.dtype, fixed: Iterable[str]) -> Any:
    """No routine may change the `fixed` fields. Knowing that, LLVM keeps them in registers."""
    kind = from_dtype(dtype)

    def load_field(name: str, context: Any, builder: Any, _: Any, record: Any) -> Any:
        field = cgutils.get_record_member(builder, record, kind.offset(name), context.get_data_type(kind.typeof(name)))
        value = builder.load(field)
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    for name in fixed:
        extending.lower_getattr(kind, name)(partial(load_field, name))
    return kind


def compile_routines(module: str) -> bytes:
    """A line of JSON with the kinds of each exported routine's arguments, then one object file that holds them all."""
    exports, code = {}, llvm.parse_assembly("")
    for name, value in vars(importlib.import_module(module)).items():
        if signature := getattr(value, "exported_signature", None):
            value.compile(signature)
            compiled = value.overloads[signature.args]
            exports[name] = [_kind_of(argument) for argument in signature.args]
            wrapper = _wrapper(name, compiled.fndesc.llvm_func_name, exports[name])
            code.link_in(llvm.parse_assembly(compiled.library.get_llvm_str()))
            code.link_in(llvm.parse_assembly(wrapper))
    for function in code.functions:
        if function.name not in exports and not function.is_declaration:
            function.linkage = "internal"
    machine, tuning = host_machine(), llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization, tuning.loop_interleaving, tuning.loop_unrolling = True, True, False
    builder = llvm.create_pass_builder(machine, tuning)
    builder.getModulePassManager().run(code, builder)
    return json.dumps(exports).encode() + b"\n" + machine.emit_object(code)


def _kind_of(argument: Any) -> str:
    kinds: dict[Any, str] = {
        types.Integer: "integer",
        types.Float: "real",
        types.Record: "record",
        types.CPointer: "array",
    }
    return kinds[type(argument)]


def _wrapper(name: str, callee: str, kinds: list[str]) -> str:
    """A C function that finds the elements of each NumPy array, and calls a routine by Numba's convention."""
    spelt = [{"integer": "i64", "real": "double"}.get(kind, "ptr") for kind in kinds]
    given = [f"{word} %given{k}" for k, word in enumerate(spelt)]
    passed, loads = given.copy(), ""
    for k in (k for k, kind in enumerate(kinds) if kind == "array"):
        passed[k] = f"ptr %elements{k}"
        loads += f"%field{k} = getelementptr i8, ptr %given{k}, i64 {ELEMENTS_OFFSET}\n"
        loads += f"%elements{k} = load ptr, ptr %field{k}\n"
    return f"""
        declare i32 @"{callee}"(ptr, ptr, {", ".join(spelt)})
        define i64 @{name}({", ".join(given)}) {{
            %result = alloca i64
            %exception = alloca ptr
            {loads}
            call i32 @"{callee}"(ptr %result, ptr %exception, {", ".join(passed)})
            %value = load i64, ptr %result
            ret i64 %value
        }}"""


def _spread(builder: Any, value: Any) -> Any:
    if value.type == VECTOR:
        return value
    first = builder.insert_element(VECTOR(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _define_arithmetic(instruction: str, operation: Callable) -> None:
    pairs = [(BLOCK, BLOCK), (BLOCK, types.float64), (types.float64, BLOCK)]

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*(_spread(builder, value) for value in values), flags=["contract"])

    type_callable(operation)(lambda context: lambda left, right: BLOCK if (left, right) in pairs else None)
    for pair in pairs:
        lower_builtin(operation, *pair)(generate)


for _instruction, _name in {"fadd": "add", "fsub": "sub", "fmul": "mul", "fdiv": "truediv"}.items():
    _define_arithmetic(_instruction, getattr(operator, _name))
    _define_arithmetic(_instruction, getattr(operator, f"i{_name}"))


@intrinsic
def block_of(typing: Any, value: Any) -> Any:
    return BLOCK(types.float64), lambda context, builder, signature, values: _spread(builder, values[0])


@intrinsic
def block_root(typing: Any, block: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(VECTOR, [VECTOR])
        return builder.call(builder.module.declare_intrinsic(f"llvm.sqrt.v{LANES}f64", fnty=kind), values)

    return BLOCK(BLOCK), generate


@intrinsic
def block_sum(typing: Any, block: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, width = values[0], LANES
        while width := width // 2:
            halves = [ir.VectorType(ir.IntType(32), width)(list(range(start, start + width))) for start in (0, width)]
            vector = builder.fadd(*(builder.shuffle_vector(vector, vector, half) for half in halves))
        return builder.extract_element(vector, ir.IntType(32)(0))

    return types.float64(BLOCK), generate


@intrinsic
def shifted(typing: Any, pointer: Any, count: Any) -> Any:
    """The pointer that is `count` items further on."""
    return pointer(pointer, types.int64), lambda context, builder, signature, values: builder.gep(values[0], values[1:])


def _pointer_cast(result: Any) -> Any:
    def cast(typing: Any, source: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            convert = builder.inttoptr if isinstance(source, types.Integer) else builder.bitcast
            return convert(values[0], context.get_value_type(result))

        return result(source), generate

    return intrinsic(cast)


# Each takes a pointer or an address.
as_blocks = _pointer_cast(BLOCKS)
as_doubles = _pointer_cast(DOUBLES)
as_integers = _pointer_cast(INTEGERS)
