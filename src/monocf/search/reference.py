"""Pass a named tuple between kernels by its address.

numba passes a tuple as one argument for each field of each array in it. For the search's state that is several hundred
arguments a call, which is slow both to run and to compile. A reference has the same attributes, loaded on use.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model


class _Reference(types.Type):  # type: ignore[misc]
    def __init__(self, target: Any) -> None:
        self.dtype = target
        super().__init__(f"reference to {target.instance_class.__name__}")

    @property
    def key(self) -> Any:
        return self.dtype

    def field(self, name: str) -> Any:
        kind = self.dtype[self.dtype.fields.index(name)]
        return _Reference(kind) if isinstance(kind, types.BaseNamedTuple) else kind


class _Attributes(AttributeTemplate):  # type: ignore[misc]
    key = _Reference

    def generic_resolve(self, reference: _Reference, name: str) -> Any:
        return reference.field(name) if name in reference.dtype.fields else None


def _load_field(context: Any, builder: Any, reference: _Reference, address: Any, name: str) -> Any:
    field = cgutils.gep_inbounds(builder, address, 0, reference.dtype.fields.index(name))
    kind = reference.field(name)
    return field if isinstance(kind, _Reference) else context.unpack_value(builder, kind, field)


def _refer_to(_: Any, target: Any) -> Any:
    """A reference that is valid until the calling kernel returns."""

    def generate(context: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return cgutils.alloca_once_value(builder, context.get_value_as_data(builder, target, arguments[0]))

    return _Reference(target)(target), generate


register_model(_Reference)(models.PointerModel)
infer_getattr(_Attributes)
lower_getattr_generic(_Reference)(_load_field)
refer_to = intrinsic(_refer_to)
