"""Starts Python programs that need torch as forks of a process that has loaded it, to save seconds on each.

The fork is a true child of the caller, with the caller's files, folder and variables, and it loads
torch_npu and CANN itself. Only the processes that pytest's own process starts are forked, and those that such
a process starts after it has called `serve_own_children`.
"""

import atexit
import ctypes
import fcntl
import gc
import importlib
import inspect
import io
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
import types
from pathlib import Path

# A program for `python -c` is forked if it has this line.
WITH_TORCH = "import torch\n"
_FORKED = (WITH_TORCH, "aclbench.worker", "aclbench.own.trial")
# Read as Python, the loader or torch starts, so that a fork cannot have other values than the server.
_READ_AT_START = ("PYTHON", "LD_", "OMP_", "MKL_", "MALLOC_", "TORCH_", "LC_")
# torch, the parts of it that torch_npu loads, and what a worker imports before it is told its device.
_PRELOADED = [
    *(f"torch.distributed.{part}" for part in ("tensor", "fsdp", "checkpoint", "run")),
    *(
        f"aclbench.{part}"
        for part in ("backends.select", "measure.batch", "own.build", "diagnosis.selftests")
    ),
    "unittest.mock",
]
_PR_SET_CHILD_SUBREAPER = 36
_ABOVE_THOSE_IN_USE = 900
_execute_child = subprocess.Popen._execute_child
_slot = None  # in a fork, the descriptor that stands for its CANN's libraries


def _at_start(environment):
    names = environment.keys() - {"LD_LIBRARY_PATH", "PYTHONPATH"}
    return {name: environment[name] for name in names if name.startswith(_READ_AT_START)}


def _library_folders(environment):
    return [folder for folder in environment.get("LD_LIBRARY_PATH", "").split(os.pathsep) if folder]


def _adopt_orphans(on):
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(on))


class ForkServer:
    def __init__(self):
        self._environment, self._lock = dict(os.environ), threading.Lock()
        self._process = None

    def _start(self):
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._channel.settimeout(300)
        # The loader reads LD_LIBRARY_PATH once. So it names a descriptor, which a fork points at its CANN.
        self._empty = tempfile.TemporaryDirectory()
        folder = os.open(self._empty.name, os.O_RDONLY)
        slot = fcntl.fcntl(folder, fcntl.F_DUPFD_CLOEXEC, _ABOVE_THOSE_IN_USE)
        os.close(folder)
        path = os.pathsep.join([f"/proc/self/fd/{slot}", *_library_folders(self._environment)])
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-u", __file__, str(theirs.fileno()), str(slot)],
                env=self._environment | {"LD_LIBRARY_PATH": path},
                stdin=subprocess.DEVNULL,
                pass_fds=(theirs.fileno(), slot),
            )
        os.close(slot)

    def close(self):
        if self._process:
            self._channel.close()
            self._process.wait()
            self._empty.cleanup()

    def _request(self, call):
        """What the server needs to know, or None for a process that must be started afresh."""
        if call.shell or call.executable or call.preexec_fn or not isinstance(call.args, list):
            return None
        python, *arguments = map(os.fsdecode, call.args)
        arguments = arguments[1:] if arguments[:1] == ["-u"] else arguments
        if python != sys.executable or arguments[:1] != ["-c"]:
            return None
        environment = dict(os.environ if call.env is None else call.env)
        folders, usual = _library_folders(environment), _library_folders(self._environment)
        if (
            not any(mark in arguments[1] for mark in _FORKED)
            or _at_start(environment) != _at_start(self._environment)
            or usual not in (folders, folders[1:])
        ):
            return None
        return {
            "arguments": arguments[1:],
            "environment": environment,
            "libraries": None if folders == usual else folders[0],
            "folder": os.path.abspath(call.cwd or "."),
            "own_session": call.start_new_session,
            "numbers": [0, 1, 2, *call.pass_fds],
            "parent": os.getpid(),
        }

    def execute_child(self, popen, *arguments):
        """Takes the place of `Popen._execute_child`."""
        call = types.SimpleNamespace(**inspect.signature(_execute_child).bind(popen, *arguments).arguments)
        if (request := self._request(call)) is None:
            return _execute_child(popen, *arguments)
        streams = [
            own if fd == -1 else fd for own, fd in enumerate((call.p2cread, call.c2pwrite, call.errwrite))
        ]
        with self._lock:
            if not self._process:
                self._start()
            _adopt_orphans(True)
            try:
                socket.send_fds(self._channel, [json.dumps(request).encode()], [*streams, *call.pass_fds])
                popen.pid, popen._child_created = int(self._channel.recv(32)), True
            finally:
                _adopt_orphans(False)
        popen._close_pipe_fds(
            call.p2cread, call.p2cwrite, call.c2pread, call.c2pwrite, call.errread, call.errwrite
        )
        return None


def _serve(channel):
    """Returns in each fork, which is orphaned so that the caller adopts it."""
    while True:
        message, descriptors, _, _ = socket.recv_fds(channel, 2**18, 16)
        if not message:
            os._exit(0)
        if not os.fork():
            if os.fork():
                os._exit(0)
            return json.loads(message), descriptors
        os.wait()
        for descriptor in descriptors:
            os.close(descriptor)


def serve_own_children():
    """In a fork: start a server that is a fork too, and so has nothing to load."""
    server = ForkServer()
    server._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    if not os.fork():
        server._channel.close()
        os.setsid()
        for stream in range(3):  # or whoever reads the program's output would wait for the server too
            os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        _serve_and_run(theirs, _slot)
    theirs.close()
    server._process = True
    subprocess.Popen._execute_child = lambda *call: server.execute_child(*call)


def _main():
    gc.disable()
    for module in _PRELOADED:
        importlib.import_module(module)
    gc.freeze()
    gc.enable()
    sys.modules["forkserver"] = sys.modules["__main__"]
    _serve_and_run(socket.socket(fileno=int(sys.argv[1])), int(sys.argv[2]))


def _serve_and_run(channel, slot):
    global _slot
    _slot = slot
    request, received = _serve(channel)
    deadline = time.monotonic() + 120
    while os.getppid() != request["parent"]:
        assert time.monotonic() < deadline, "the caller has not adopted the fork"
        time.sleep(0.001)
    if request["own_session"]:
        os.setsid()
    with channel:
        channel.send(str(os.getpid()).encode())

    if request["libraries"] and Path(request["libraries"]).is_dir():
        received.append(os.open(request["libraries"], os.O_RDONLY))
    copies = [fcntl.fcntl(descriptor, fcntl.F_DUPFD, slot) for descriptor in received]
    for descriptor in received:
        os.close(descriptor)
    for copy, number in zip(copies, [*request["numbers"], slot], strict=False):
        os.dup2(copy, number)
        os.close(copy)
    for name, number in (("stdout", 1), ("stderr", 2)):  # the server's remember whether its files could seek
        stream = io.TextIOWrapper(
            io.FileIO(number, "w", closefd=False), errors="backslashreplace", write_through=True
        )
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)
    os.chdir(request["folder"])
    os.environ.clear()
    os.environ.update(request["environment"])
    program, *arguments = request["arguments"]
    sys.argv = ["-c", *arguments]
    sys.path[:1] = ["", *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    exec(compile(program, "<string>", "exec"), {"__name__": "__main__"})
    # Python's and C's exit handlers run, but not the slow dismantling of torch's modules.
    atexit._run_exitfuncs()
    gc.collect()
    ctypes.PyDLL(None).exit(0)


if __name__ == "__main__":
    _main()
