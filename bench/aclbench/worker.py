"""The only process that loads torch. It does as its supervisor asks, and exits at the first fault."""

from __future__ import annotations

import ctypes
import gc
import os
import signal
import sys
import traceback
from contextlib import suppress
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

from aclbench import messages
from aclbench.errors import DeviceError, is_out_of_memory

_PR_SET_PDEATHSIG = 1


def _die_with(parent: int) -> None:
    """Have Linux kill us with the parent, even inside a hung call. Elsewhere the closed channel ends us."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        with suppress(OSError):  # when memory runs out, the parent is the one to keep
            Path("/proc/self/oom_score_adj").write_text("800")
    if os.getppid() != parent:
        os._exit(1)


def _serve(channel: Connection, beacon: messages.Beacon) -> None:
    # What torch and torch_npu make as they load lives for good, so collecting among it only costs time.
    gc.disable()
    from aclbench.backends.capture import capture
    from aclbench.backends.select import first_present, open_backend
    from aclbench.diagnosis.selftests import SelfTests
    from aclbench.measure.batch import Measurer
    from aclbench.own.build import catalogue_of
    from aclbench.own.digests import code_digests
    from aclbench.own.trial import in_a_fork

    while isinstance(asked := channel.recv(), messages.Try):
        channel.send(in_a_fork(asked.questions))
    name, count, passed_over = first_present(asked.backends, asked.tapped)
    gc.freeze()
    gc.enable()
    channel.send(messages.Found(name, count, tuple(passed_over)))
    opening: messages.Open = channel.recv()
    catalogue = catalogue_of(opening.operators, opening.code)
    backend = open_backend(name, opening.index, opening.options, catalogue)
    # A copy is no limit on a CPU, where a read alone, a write in place and a shared cache all pass it.
    copy_gbps = None if backend.info.backend == "cpu" else backend.copy_gbps()
    info = replace(backend.info, code_digests=code_digests(catalogue.code))
    channel.send(messages.Ready(info, copy_gbps, backend.health()))
    measurer = Measurer(backend, beacon, opening.options, catalogue)
    self_tests = SelfTests(backend)
    while True:
        request = channel.recv()
        if isinstance(request, messages.SelfTest):
            channel.send(messages.Findings(tuple(self_tests.run(request.check))))
            continue
        profile = partial(capture, backend, asked=request.capture, beacon=beacon) if request.capture else None
        for outcomes in measurer.measure(request.cases, request.seconds, request.rounds, profile):
            if outcomes or request.rounds:
                channel.send(messages.Results(tuple(outcomes)))
            if request.rounds:
                channel.recv()
        beacon.set(beacon.NO_CASE, "releasing")
        channel.send(messages.Done(backend.health()))


def _describe(error: Exception) -> messages.Faulted:
    if isinstance(error, DeviceError):
        return messages.Faulted("error", str(error))
    text = " ".join(str(error).split())[:2000]
    if status := getattr(error, "status", None):
        return messages.Faulted(status, str(error))
    if is_out_of_memory(error):
        return messages.Faulted("oom", text or "out of memory")
    if not isinstance(error, RuntimeError):  # not torch's report of the device, so likely a bug of ours
        traceback.print_exception(error)
    return messages.Faulted("error", f"{type(error).__name__}: {text}")


def main(channel_descriptor: int, beacon_descriptor: int, parent: int) -> None:
    _die_with(parent)
    # Without CANN, torch's automatic import of torch_npu would take torch down with it.
    os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
    for descriptor in (channel_descriptor, beacon_descriptor):
        os.set_inheritable(descriptor, False)
    channel, beacon = Connection(channel_descriptor), messages.Beacon(beacon_descriptor)
    beacon.take_dumps(beacon_descriptor)
    try:
        _serve(channel, beacon)
    except (EOFError, ConnectionError):
        return
    except Exception as error:
        channel.send(_describe(error))
        sys.stderr.flush()
        os._exit(1)  # an orderly shutdown would wait for the faulted device
