"""The aclnn C interface: descriptors, entry points and status codes."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_uint64, c_void_p
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch

from aclbench.cann.install import Install
from aclbench.cann.libraries import Libraries, declare
from aclbench.dtypes import DTYPES
from aclbench.errors import DeviceError
from aclbench.measure.data import torch_dtype
from aclbench.measure.protocol import CaseFailure, Fault
from aclbench.model import Number, Shape
from aclbench.ops.operator import Typed
from aclbench.ops.tensors import FORMAT_CODES, TensorSpec

# Each kind of descriptor that is made from a pointer and a count, and the type of its items.
_ITEMS: dict[str, Any] = {
    "IntArray": c_int64,
    "FloatArray": ctypes.c_float,
    "BoolArray": ctypes.c_bool,
    "TensorList": c_void_p,
    "ScalarList": c_void_p,
}
_OUT_OF_MEMORY = 207001
_NAMES = {
    161001: "ACLNN_ERR_PARAM_NULLPTR",
    161002: "ACLNN_ERR_PARAM_INVALID",
    207000: "ACL_ERROR_RT_FEATURE_NOT_SUPPORT",
    207001: "ACL_ERROR_RT_MEMORY_ALLOCATION",
    361001: "ACLNN_ERR_RUNTIME_ERROR",
    561000: "ACLNN_ERR_INNER",
    561001: "ACLNN_ERR_INNER_INFERSHAPE_ERROR",
    561002: "ACLNN_ERR_INNER_TILING_ERROR",
    561003: "ACLNN_ERR_INNER_FIND_KERNEL_ERROR",
    561103: "ACLNN_ERR_INNER_NULLPTR",
    561107: "ACLNN_ERR_INNER_OPP_PATH_NOT_FOUND",
    561112: "ACLNN_ERR_INNER_OPP_KERNEL_PKG_NOT_FOUND",
}


def is_internal(code: int) -> bool:
    """Whether CANN failed in its own work, as when a kernel is missing, and not in checking the arguments."""
    return code // 1000 == 561


@dataclass(frozen=True)
class Functions:
    query_address: int
    launch_address: int
    library: str


class Acl:
    def __init__(self, install: Install) -> None:
        self.libraries = Libraries()
        self._operator_libraries = install.operator_libraries()
        self._entry_points: dict[str, Functions | None] = {}
        sizes = POINTER(c_int64)
        self._create_tensor = self._require(
            "aclCreateTensor",
            c_void_p,
            sizes,
            c_uint64,
            c_int,
            sizes,
            c_int64,
            c_int,
            sizes,
            c_uint64,
            c_void_p,
        )
        self._create_scalar = self._require("aclCreateScalar", c_void_p, c_void_p, c_int)
        self._function = cache(self._require)
        self._recent_error = self._require("aclGetRecentErrMsg", c_char_p)
        self._leave_cache_mode = self._find("UnInitPTACacheThreadLocal", None)
        self._leave_arena = self._find("UnInitHugeMemThreadLocal", None, c_void_p, ctypes.c_bool)

    def _find(self, name: str, result: Any, *parameters: Any) -> Any:
        found = self.libraries.find([name], ["libascendcl.so", "libnnopbase.so", *self._operator_libraries])
        return found and declare(found[0], result, *parameters)

    def _require(self, name: str, result: Any, *parameters: Any) -> Any:
        if (function := self._find(name, result, *parameters)) is None:
            why = "; ".join(self.libraries.unloadable.values()) or "source the set_env.sh of CANN 8 or later"
            raise DeviceError(f"no CANN library has {name}; {why}")
        return function

    def leave_torch_modes(self) -> None:
        """torch_npu throws without ending its cache mode and its arena (op_api_common.h in Ascend/op-plugin).

        CANN would then file our next executor under torch's key, and run our kernel when torch calls again.
        A CANN that lacks these functions lacks the modes.
        """
        if self._leave_cache_mode:
            self._leave_cache_mode()
        if self._leave_arena:
            self._leave_arena(None, False)

    def destroy_executor(self, executor: c_void_p) -> None:
        """Looked up only when needed, which is rare, so that an early CANN without it can still measure."""
        self._function("aclDestroyAclOpExecutor", c_int32, c_void_p)(executor)

    def entry_point(self, api: str) -> Functions | None:
        """Both phases from one library, since an executor means nothing to another."""
        if api not in self._entry_points:
            found = self.libraries.find([f"{api}GetWorkspaceSize", api], self._operator_libraries)
            entry = Functions(found[0], found[1], self.libraries.file_of(found[0])) if found else None
            self._entry_points[api] = entry
        return self._entry_points[api]

    def create_tensor(self, spec: TensorSpec, storage_address: int) -> c_void_p:
        rank = len(spec.shape)
        shape, strides = (c_int64 * rank)(*spec.shape), (c_int64 * rank)(*spec.strides)
        stored, code = spec.storage_shape, DTYPES[spec.dtype].acl_code
        storage, format_code = (c_int64 * len(stored))(*stored), FORMAT_CODES[spec.format_name]
        handle = self._create_tensor(
            shape, rank, code, strides, spec.offset, format_code, storage, len(stored), storage_address
        )
        return self._created("aclCreateTensor", handle)

    def create_scalar(self, value: Number | Typed) -> c_void_p:
        """A plain number goes as torch_npu passes it."""
        if not isinstance(value, Typed):
            value = Typed(value, {bool: "bool", int: "int64", float: "float64"}[type(value)])
        held = torch.tensor(value.value, dtype=torch_dtype(value.dtype))
        return self._created(
            "aclCreateScalar", self._create_scalar(held.data_ptr(), DTYPES[value.dtype].acl_code)
        )

    def create(self, kind: str, items: Sequence[Any]) -> c_void_p:
        """An array, or a list, which takes its members over."""
        function = self._function(f"aclCreate{kind}", c_void_p, c_void_p, c_uint64)
        return self._created(f"aclCreate{kind}", function((_ITEMS[kind] * len(items))(*items), len(items)))

    def destroy(self, kind: str, handle: c_void_p) -> None:
        self._function(f"aclDestroy{kind}", c_int32, c_void_p)(handle)

    def shape_of(self, tensor: c_void_p) -> Shape:
        sizes, rank = POINTER(c_int64)(), c_uint64()
        function = self._function("aclGetViewShape", c_int32, c_void_p, c_void_p, c_void_p)
        if code := function(tensor, ctypes.byref(sizes), ctypes.byref(rank)):
            raise self.failure("aclGetViewShape", code)
        shape = tuple(sizes[: rank.value])
        self._function("_ZdaPv", None, c_void_p)(sizes)  # C++'s delete[], since CANN made it with new[]
        return shape

    def _created(self, function: str, handle: int | None) -> c_void_p:
        if not handle:
            raise CaseFailure("error", f"{function} returned NULL: {self.error_text()}")
        return c_void_p(handle)

    def error_text(self) -> str:
        """CANN's text for this thread's last error. Reading clears it."""
        return " ".join((self._recent_error() or b"CANN gave no text").decode(errors="replace").split())

    def failure(self, function: str, code: int, status: str = "error", hint: str | None = None) -> Exception:
        """A status code as an exception. After one from the runtime or the device, the process is spent."""
        name = f" ({_NAMES[code]})" if code in _NAMES else ""
        reason = f"{function} returned {code}{name}: {self.error_text()}"
        if code == _OUT_OF_MEMORY:
            return Fault("oom", reason)
        if code == 361001 or code // 1000 in (107, 507):
            return Fault("error", reason)
        return CaseFailure(status, f"{reason}; {hint}" if hint else reason)
