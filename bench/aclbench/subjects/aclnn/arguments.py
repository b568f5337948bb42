"""A call's arguments as C takes them, in the order of its signature."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

from aclbench.dtypes import DTYPES
from aclbench.ops.operator import Call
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
    "uint64_t": ctypes.c_uint64,
}


class Arguments:
    """Owns the descriptors. Every argument is a ctypes object, so that a timed query converts nothing."""

    def __init__(self, acl: Acl, call: Call) -> None:
        self._acl, self._call = acl, call
        self._parameters = call.op.signature(call.case.inplace)
        self._shared: dict[str, Any] = {}
        self._owned: list[tuple[Callable[[ctypes.c_void_p], object], ctypes.c_void_p]] = []
        self.types = [_BY_VALUE.get(parameter.kind, ctypes.c_void_p) for parameter in self._parameters]

    def _own(self, destroy: Callable[[ctypes.c_void_p], object], handle: ctypes.c_void_p) -> ctypes.c_void_p:
        self._owned.append((destroy, handle))
        return handle

    def _make(self, parameter: Parameter) -> Any:
        acl, kind = self._acl, parameter.kind
        if kind == "absent":
            return ctypes.c_void_p()
        if kind == "aclDataType":
            return ctypes.c_int(DTYPES[self._call.output.dtype].acl_code)
        value = self._call.value(parameter.name)
        if kind == "aclScalar":
            return self._own(acl.destroy_scalar, acl.create_scalar(value))
        if kind == "aclIntArray":
            return self._own(acl.destroy_array, acl.create_array(value))
        return _BY_VALUE[kind](value.encode() if kind == "string" else value)

    def over(self, addresses: Sequence[int]) -> list[Any]:
        """The arguments for one set of buffers: an address for each of the call's tensors."""
        acl, call = self._acl, self._call
        names = [*call.op.inputs, *(p.name for p in self._parameters if p.kind == "output")]
        tensors = {
            name: self._own(acl.destroy_tensor, acl.create_tensor(spec, address))
            for name, spec, address in zip(names, call.tensors, addresses, strict=True)
        }
        for parameter in self._parameters:
            if parameter.name not in tensors and parameter.name not in self._shared:
                self._shared[parameter.name] = self._make(parameter)
        return [(tensors if p.name in tensors else self._shared)[p.name] for p in self._parameters]

    def close(self) -> None:
        self._shared.clear()
        while self._owned:
            destroy, handle = self._owned.pop()
            destroy(handle)
