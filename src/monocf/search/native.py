"""Three things that kernels need and numba lacks: a bit scan, a clock, and a flag that another thread sets."""

import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_INT64 = ir.IntType(64)


def _lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest set bit of a word that is not 0."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        wide = builder.zext(arguments[0], _INT64) if word.bitwidth < 64 else arguments[0]
        return builder.cttz(wide, cgutils.true_bit)

    return types.uint64(word), generate


def _nanoseconds(_: Any) -> Any:
    """The clock behind `time.monotonic`, read without the GIL."""

    def generate(_: Any, builder: Any, __: Any, ___: Any) -> Any:
        if sys.version_info < (3, 13):
            kind = ir.FunctionType(_INT64, [])
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, "_PyTime_GetMonotonicClock"), [])
        kind, result = ir.FunctionType(ir.IntType(32), [_INT64.as_pointer()]), cgutils.alloca_once(builder, _INT64)
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "PyTime_MonotonicRaw"), [result])
        return builder.load(result)

    return types.int64(), generate


def _read_flag(_: Any, flag: Any) -> Any:
    """The first item of an int64 array, loaded afresh each time."""

    def generate(context: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.load_atomic(context.make_array(flag)(context, builder, arguments[0]).data, "monotonic", 8)

    return types.int64(flag), generate


lowest_bit = intrinsic(_lowest_bit)
nanoseconds = intrinsic(_nanoseconds)
read_flag = intrinsic(_read_flag)
