"""Eight words as one value, which LLVM maps to the processor's vector registers.

Left to itself, the compiler guards each loop over a row of masks with tests for overlap and a tail. For a forest of
100 trees those cost more than the loop.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

BLOCK = 8
_VECTOR = ir.VectorType(ir.IntType(64), BLOCK)


class _Block(types.Type):  # type: ignore[misc]
    pass


_block = _Block("block of words")
register_model(_Block)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kinds = signature.args
    indices = [context.cast(builder, arguments[at], kinds[at], types.intp) for at in (1, 2)]
    table = context.make_array(kinds[0])(context, builder, arguments[0])
    return builder.bitcast(cgutils.get_item_pointer(context, builder, kinds[0], table, indices), _VECTOR.as_pointer())


def _load(_: Any, table: Any, row: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _block(table, row, start), generate


def _store(_: Any, table: Any, row: Any, start: Any, block: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[3], _address(context, builder, signature, arguments), align=8)
        return context.get_dummy_value()

    return types.none(table, row, start, block), generate


def _differences(_: Any, first: Any, second: Any) -> Any:
    """One bit for each word, set where two blocks differ."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        bits = builder.bitcast(builder.icmp_unsigned("!=", *arguments), ir.IntType(BLOCK))
        return builder.zext(bits, ir.IntType(64))

    return types.uint64(first, second), generate


def _define(symbol: Any, instruction: str) -> None:
    type_callable(symbol)(lambda _: lambda first, second: _block if first == second == _block else None)
    lower_builtin(symbol, _Block, _Block)(lambda _, builder, __, arguments: getattr(builder, instruction)(*arguments))


_define(operator.and_, "and_")
_define(operator.xor, "xor")
_define(operator.sub, "sub")
load = intrinsic(_load)
store = intrinsic(_store)
differences = intrinsic(_differences)
