"""A bare ctypes caller for the stand-in's own tests. It starts in milliseconds, where torch takes seconds.

Run as a script, it reads a function's source on stdin, calls it with a Client and prints the result as JSON.
"""

import ctypes
import json
import math
import struct
import sys
from ctypes import byref, c_char_p, c_float, c_int, c_int64, c_uint64, c_void_p
from typing import NamedTuple

# The aclDataType of each, and a struct format of the same size.
DTYPES = {
    "f32": (0, "f"),
    "f16": (1, "e"),
    "i8": (2, "b"),
    "i32": (3, "i"),
    "u8": (4, "B"),
    "i16": (6, "h"),
    "i64": (9, "q"),
    "f64": (11, "d"),
    "bool": (12, "?"),
    "bf16": (27, "H"),
}
HOST_TO_DEVICE, DEVICE_TO_HOST = 1, 2
TIME_LINE = 0x8
ND = 2


class Tensor(NamedTuple):
    handle: c_void_p
    address: int
    dtype: str
    stored: int

    @property
    def _as_parameter_(self):
        return self.handle


class Query(NamedTuple):
    status: int
    workspace_bytes: int
    executor: c_void_p


class Client:
    """C functions are attributes. Ints are passed as 64 bits, and results are statuses."""

    def __init__(self, operators="libopapi.so"):
        self.library = ctypes.CDLL(operators)  # its dependencies supply the meta API and the runtime
        for name in ("aclCreateTensor", "aclCreateScalar"):
            getattr(self.library, name).restype = c_void_p
        self.library.aclGetRecentErrMsg.restype = c_char_p
        self.opened = self.aclrtSetDevice(0)
        self.stream = c_void_p()
        self.aclrtCreateStream(byref(self.stream))

    def __getattr__(self, name):
        function = getattr(self.library, name)
        return lambda *args: function(*(c_int64(arg) if isinstance(arg, int) else arg for arg in args))

    def error(self):
        text = self.aclGetRecentErrMsg()
        return text and text.decode()

    def malloc(self, size):
        pointer = c_void_p()
        self.aclrtMalloc(byref(pointer), size, 0)
        return pointer.value or 0

    def tensor(self, shape, dtype="f32", values=None, strides=None, offset=0, stored=None, at=None, form=ND):
        code, letter = DTYPES[dtype]
        if stored is None:
            stored = math.prod(shape) if values is None else len(values)
        address = self.malloc(max(1, stored * struct.calcsize(letter))) if at is None else at
        if values:
            data = struct.pack(f"{stored}{letter}", *values)
            self.aclrtMemcpy(address, len(data), data, len(data), HOST_TO_DEVICE)
        strides = strides or [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        dims = c_int64 * len(shape)
        handle = self.aclCreateTensor(
            dims(*shape), len(shape), code, dims(*strides), offset, form, byref(c_int64(stored)), 1, address
        )
        return Tensor(c_void_p(handle), address, dtype, stored)

    def scalar(self, value):
        code, letter = DTYPES[{bool: "bool", int: "i64", float: "f64"}[type(value)]]
        return c_void_p(self.aclCreateScalar(struct.pack(letter, value), code))

    def query(self, op, *args):
        size, executor = c_uint64(), c_void_p()
        status = getattr(self, f"aclnn{op}GetWorkspaceSize")(*args, byref(size), byref(executor))
        return Query(status, size.value, executor)

    def launch(self, op, query, workspace=None):
        if workspace is None:
            workspace = query.workspace_bytes and self.malloc(query.workspace_bytes)
        return getattr(self, f"aclnn{op}")(workspace, query.workspace_bytes, query.executor, self.stream)

    def run(self, op, *args):
        query = self.query(op, *args)
        return query.status or self.launch(op, query)

    def sync(self):
        return self.aclrtSynchronizeStream(self.stream)

    def read(self, tensor):
        """The tensor's whole storage."""
        layout = f"{tensor.stored}{DTYPES[tensor.dtype][1]}"
        data = ctypes.create_string_buffer(struct.calcsize(layout))
        self.sync()
        self.aclrtMemcpy(data, len(data), tensor.address, len(data), DEVICE_TO_HOST)
        return struct.unpack(layout, data)

    def event(self, flags=TIME_LINE, record=True):
        event = c_void_p()
        self.aclrtCreateEventExWithFlag(byref(event), flags)
        if record:
            self.aclrtRecordEvent(event, self.stream)
        return event

    def finished(self, event):
        status = c_int()
        self.aclrtQueryEventStatus(event, byref(status))
        return bool(status.value)

    def elapsed_us(self, start, end):
        ms = c_float()
        return None if self.aclrtEventElapsedTime(byref(ms), start, end) else ms.value * 1e3

    def begin_capture(self, mode=0):
        return self.aclmdlRICaptureBegin(self.stream, mode)

    def end_capture(self):
        """The model, or a null pointer if the capture failed."""
        model = c_void_p()
        self.aclmdlRICaptureEnd(self.stream, byref(model))
        return model

    def replay(self, model):
        return self.aclmdlRIExecuteAsync(model, self.stream)

    def occupy(self, ms):
        """Queues a fill that takes about `ms` at the default bandwidth and evicts all of L2."""
        size = int(ms * 1.2e9)
        address = self.malloc(size)
        self.aclrtMemsetAsync(address, size, 0, size, self.stream)
        return address


if __name__ == "__main__":
    name, arguments = sys.argv[1], json.loads(sys.argv[2])
    scope = {"ctypes": ctypes, "Client": Client}
    exec(sys.stdin.read(), scope)
    function = scope[name]
    if function.__code__.co_varnames[:1] == ("acl",):
        arguments.insert(0, Client())
    print(json.dumps(function(*arguments)))
