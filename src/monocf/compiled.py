"""How kernels are compiled.

Kernels allocate nothing, so numba's reference counting is off: at tens of nanoseconds a step it would cost more than
the work. There is no `fastmath`, since proofs rest on the order of float operations.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.extending import intrinsic, register_jitable

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _compiler(decorator: Any, **options: Any) -> Callable[[_Function], _Function]:
    compiler: Callable[[_Function], _Function] = decorator(_nrt=False, error_model="numpy", **options)
    return compiler


# Called from Python, without the GIL.
entry = _compiler(numba.njit, cache=True, nogil=True, no_cfunc_wrapper=True)
# Called from other kernels only, and cached as part of them.
kernel = _compiler(register_jitable, no_cfunc_wrapper=True)
# The same, where a call would cost more than the body.
inlined = _compiler(register_jitable, no_cfunc_wrapper=True, forceinline=True)
# For a function with one caller and large callees. numba optimises the callees again for each function it compiles.
spliced = _compiler(numba.njit, inline="always")


def _either(_: Any, condition: Any, if_so: Any, if_not: Any) -> Any:
    """A choice without a jump, where the processor could not predict one."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        choice = builder.select(*arguments)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return if_so(condition, if_so, if_so), generate


either = intrinsic(_either)
