"""How kernels are compiled.

Kernels allocate nothing, so numba's reference counting is off: at tens of nanoseconds a step it would cost more than
the work. There is no `fastmath`, since proofs rest on the order of float operations.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _compiler(**options: Any) -> Callable[[_Function], _Function]:
    compiler: Callable[[_Function], _Function] = numba.njit(_nrt=False, error_model="numpy", **options)
    return compiler


_INNER = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}

entry = _compiler(cache=True, nogil=True, no_cfunc_wrapper=True)  # called from Python
kernel = _compiler(**_INNER)  # called from other kernels only, and cached as part of them
inlined = _compiler(forceinline=True, **_INNER)  # the same, where passing the arguments would cost more than the body
view = _compiler(inline="always")  # returns part of an array, which numba allows only where no call remains
