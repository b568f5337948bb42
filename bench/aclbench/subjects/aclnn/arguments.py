"""A call's tree of arguments as C takes it. Nothing here knows an operator."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from ctypes import c_void_p
from typing import Any

from aclbench.dtypes import DTYPES
from aclbench.ops.call import Call
from aclbench.ops.signature import Parameter
from aclbench.subjects.aclnn.acl import Acl

# Any other kind is a pointer to a descriptor.
_BY_VALUE = {
    "aclDataType": ctypes.c_int,
    "bool": ctypes.c_bool,
    "double": ctypes.c_double,
    "float": ctypes.c_float,
    "int": ctypes.c_int,
    "int8_t": ctypes.c_int8,
    "int32_t": ctypes.c_int32,
    "int64_t": ctypes.c_int64,
    "string": ctypes.c_char_p,
    "uint32_t": ctypes.c_uint32,
    "uint64_t": ctypes.c_uint64,
}


def c_types(parameters: Sequence[Parameter]) -> list[Any]:
    return [_BY_VALUE.get(parameter.kind, c_void_p) for parameter in parameters]


class Arguments:
    """The descriptors for one set of buffers, as ctypes objects, so that a timed query converts nothing."""

    def __init__(
        self, acl: Acl, call: Call, parameters: Sequence[Parameter], addresses: Sequence[int]
    ) -> None:
        self._acl, self._call, self._addresses = acl, call, addresses
        self._owned: dict[int | None, tuple[str, c_void_p]] = {}
        self.tensors: dict[int, c_void_p] = {}  # by position in the call
        try:
            self.values = tuple(map(self._make, parameters))
        except Exception:
            self.close()
            raise

    def _own(self, kind: str, handle: c_void_p) -> c_void_p:
        self._owned[handle.value] = kind, handle
        return handle

    def _tensor(self, position: int) -> c_void_p:
        """Always a new one, even for a tensor that is passed twice, since a list cannot share a member."""
        handle = self._acl.create_tensor(self._call.tensors[position], self._addresses[position])
        self.tensors[position] = handle
        return self._own("Tensor", handle)

    def _scalar(self, value: Any) -> c_void_p:
        return self._own("Scalar", self._acl.create_scalar(value))

    def _list(self, kind: str, members: Sequence[c_void_p]) -> c_void_p:
        """An empty one is NULL, as from torch_npu. Destroying a list destroys its members."""
        if not members:
            return c_void_p()
        handle = self._acl.create(kind, members)
        for member in members:
            del self._owned[member.value]
        return self._own(kind, handle)

    def _make(self, parameter: Parameter) -> Any:
        call, kind = self._call, parameter.kind
        if parameter.role:
            place = call.places.get(parameter.name, ())
            return (
                self._tensor(place)
                if isinstance(place, int)
                else self._list("TensorList", list(map(self._tensor, place)))
            )
        value = call.value(parameter.name)
        if kind == "aclDataType":
            return ctypes.c_int(DTYPES[value or call.output.dtype].acl_code)
        if kind == "string":
            return ctypes.c_char_p(None if value is None else value.encode())
        if kind in _BY_VALUE:
            return _BY_VALUE[kind](value)
        if value is None:
            return c_void_p()
        if kind == "aclScalar":
            return self._scalar(value)
        if kind == "aclScalarList":
            return self._list("ScalarList", list(map(self._scalar, value)))
        return self._own(kind.removeprefix("acl"), self._acl.create(kind.removeprefix("acl"), value))

    def close(self) -> None:
        while self._owned:
            self._acl.destroy(*self._owned.popitem()[1])
