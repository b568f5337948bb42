"""Opening an NPU through torch_npu, set up so that direct aclnn calls and torch's events keep their order."""

from __future__ import annotations

import importlib
import os
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

import torch

from aclbench import cann
from aclbench.backends.npu.acl import Acl
from aclbench.backends.npu.dcmi import Dcmi
from aclbench.backends.npu.kernel import AclnnKernel
from aclbench.backends.streamdevice import StreamDevice
from aclbench.errors import DeviceError, first_line, quote
from aclbench.measure.protocol import CaseFailure
from aclbench.model import DeviceInfo, Health
from aclbench.ops.catalogue import CATALOGUE
from aclbench.ops.headers import Headers, disagreement
from aclbench.ops.operator import Call
from aclbench.socs import SOCS, family_of
from aclbench.units import MIB, plural

_LARGEST_L2_BYTES = 192 * MIB


def _among_visible() -> str:
    """The end of a message on a missing card: the variable that may hide it, and the remedy."""
    text = os.environ.get("ASCEND_RT_VISIBLE_DEVICES")
    if text is None:
        return " (ASCEND_RT_VISIBLE_DEVICES is not set); see the host's cards with `npu-smi info`"
    return f" (ASCEND_RT_VISIBLE_DEVICES={quote(text)}); set it to ids that `npu-smi info` shows, or unset it"


def require_npu() -> tuple[Any, cann.Install]:
    """torch_npu and the CANN under it, if they find a device."""
    install = cann.find_install(os.environ)
    if install is None:
        raise DeviceError(cann.why_no_install(os.environ))
    if find_spec("torch_npu") is None:
        raise DeviceError("torch_npu is not installed; install the release that matches your CANN and torch")
    # With the task queue on, a direct launch would overtake the event recorded before it.
    os.environ["TASK_QUEUE_ENABLE"] = "0"
    try:
        torch_npu = importlib.import_module("torch_npu")
        count = torch_npu.npu.device_count()
    except Exception as error:
        raise DeviceError(
            f"torch_npu does not load with the CANN in {install.root} ({first_line(error)}); "
            "source its set_env.sh, and check that torch, torch_npu and CANN match"
        ) from None
    if not count:
        raise DeviceError(f"torch_npu finds no NPU{_among_visible()}")
    return torch_npu, install


def _reported_version(torch_npu: Any, module: str) -> str | None:
    with suppress(AttributeError, RuntimeError):  # older releases of torch_npu cannot say
        return str(torch_npu.npu.utils.get_cann_version(module)) or None
    return None


def _start(npu: Any, index: int) -> None:
    if cann.is_switched_on(os.environ, "ASCEND_LAUNCH_BLOCKING"):
        raise DeviceError(
            "ASCEND_LAUNCH_BLOCKING makes the host wait at each launch, which spoils every time; unset it"
        )
    if index >= (count := npu.device_count()):
        raise DeviceError(
            f"there is no npu:{index}; this process sees {plural(count, 'NPU')}, numbered from 0"
            f"{_among_visible()}"
        )
    try:
        npu.set_device(index)
        # Else torch's own fills and copies are compiled on 910 and 310P, and tensors may not be in ND format.
        npu.set_compile_mode(jit_compile=False)
        npu.config.allow_internal_format = False
    except RuntimeError as error:
        text, remedy = " ".join(str(error).split()), "check the card with `npu-smi info`"
        if "soc version" in text.lower():
            remedy = "install a torch_npu that knows this SoC"
        elif "500001" in text:
            remedy = cann.compiler_remedy()
        raise DeviceError(f"torch_npu cannot open npu:{index} ({text[:600]}); {remedy}") from None


class NpuBackend(StreamDevice):
    def __init__(self, index: int, filler: str) -> None:
        torch_npu, install = require_npu()
        npu = torch_npu.npu
        _start(npu, index)
        properties = npu.get_device_properties(index)
        soc = str(properties.name)
        listed_l2 = SOCS[soc].l2_bytes if soc in SOCS else None
        l2_bytes = getattr(properties, "L2_cache_size", 0) or listed_l2 or _LARGEST_L2_BYTES
        self.acl = Acl(install)
        self._headers = Headers(install.header_folders)
        self._dcmi = Dcmi(self.acl.libraries, cann.card_id(index, os.environ))
        self._misses: dict[int, float] = {}
        super().__init__(npu, torch.device("npu", index), l2_bytes, filler)
        self._stream = int(self.line.stream.npu_stream)
        entries = {
            api: self.acl.entry_point(api) for op in CATALOGUE.values() for api in map(op.api, op.forms)
        }
        custom = {entry.library for entry in entries.values() if entry and cann.is_custom(entry.library)}
        self.info = DeviceInfo(
            backend="npu",
            soc=soc,
            family=family_of(soc),
            index=index,
            count=npu.device_count(),
            l2_bytes=l2_bytes,
            memory_bytes=properties.total_memory,
            versions={
                **self._versions(),
                "torch_npu": str(torch_npu.__version__),
                "cann": install.version or _reported_version(torch_npu, "CANN"),
                "driver": cann.driver_version() or _reported_version(torch_npu, "DRIVER"),
            },
            near_cores=self._dcmi.near_cores(),
            method="busy_stream",
            settings={**self._settings(), "unloadable": dict(self.acl.libraries.unloadable)},
            libraries={api: entry.library if entry else None for api, entry in entries.items()},
            library_digests={library: cann.build_digest(library) for library in sorted(custom)},
        )

    def kernel(self, call: Call) -> AclnnKernel:
        entry = self.acl.entry_point(call.api)
        if entry is None:
            broken = "".join(f"; {problem}" for problem in self.acl.libraries.unloadable.values())
            raise CaseFailure(
                "unsupported",
                f"no library of CANN {self.info.versions['cann'] or '(version unknown)'} has both {call.api} "
                f"and {call.api}GetWorkspaceSize{broken}",
            )
        declared = self._headers.declarations(call.api, entry.library)
        if difference := disagreement(call.op, call.case.inplace, declared):
            raise CaseFailure("error", f"not called, since a wrong signature corrupts memory: {difference}")
        return AclnnKernel(self.acl, entry, call, self._stream, self.info.family, self._misses)

    def health(self) -> Health:
        return self._dcmi.health()
