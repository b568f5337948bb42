"""Opening an NPU through torch_npu, set up so that direct aclnn calls and torch's events keep their order."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from functools import cache
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from aclbench.backends.dcmi import Dcmi
from aclbench.backends.streamdevice import StreamDevice
from aclbench.cann.install import (
    Install,
    build_digest,
    card_id,
    compiler_remedy,
    driver_version,
    find_install,
    is_custom,
    is_switched_on,
    why_no_install,
)
from aclbench.cann.tap import NoTap, Tap
from aclbench.errors import DeviceError, first_line, quote
from aclbench.measure.streambench import StreamBench
from aclbench.model import THROUGH_TORCH, DeviceInfo, Health
from aclbench.ops.call import Call
from aclbench.ops.catalogue import Catalogue
from aclbench.options import Options
from aclbench.socs import SOCS, family_of
from aclbench.subjects.aclnn.operators import AclnnOperators
from aclbench.subjects.aclnn.subject import AclnnSubject
from aclbench.units import MIB, plural

_LARGEST_L2_BYTES = 192 * MIB


def _among_visible() -> str:
    """The end of a message on a missing card: the variable that may hide it, and the remedy."""
    text = os.environ.get("ASCEND_RT_VISIBLE_DEVICES")
    if text is None:
        return " (ASCEND_RT_VISIBLE_DEVICES is not set); see the host's cards with `npu-smi info`"
    return f" (ASCEND_RT_VISIBLE_DEVICES={quote(text)}); set it to ids that `npu-smi info` shows, or unset it"


@cache
def _tap(install: Install) -> Tap | str:
    try:
        return Tap(install)
    except NoTap as why:
        return str(why)


def require_npu(tapped: bool = False) -> tuple[Any, Install]:
    """torch_npu and the CANN under it, if they find a device."""
    install = find_install(os.environ)
    if install is None:
        raise DeviceError(why_no_install(os.environ))
    if find_spec("torch_npu") is None:
        raise DeviceError("torch_npu is not installed; install the release that matches your CANN and torch")
    # With the task queue on, a direct launch would overtake the event recorded before it.
    os.environ["TASK_QUEUE_ENABLE"] = "0"
    tap = _tap(install) if tapped and "torch_npu" not in sys.modules else None
    try:
        with tap.installed() if isinstance(tap, Tap) else nullcontext():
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
    if is_switched_on(os.environ, "ASCEND_LAUNCH_BLOCKING"):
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
            remedy = compiler_remedy()
        raise DeviceError(f"torch_npu cannot open npu:{index} ({text[:600]}); {remedy}") from None


class NpuBackend(StreamDevice):
    def __init__(self, index: int, options: Options, catalogue: Catalogue) -> None:
        torch_npu, install = require_npu(options.tapped)
        npu, tap = torch_npu.npu, _tap(install) if options.tapped else None
        _start(npu, index)
        properties = npu.get_device_properties(index)
        soc = str(properties.name)
        listed_l2 = SOCS[soc].l2_bytes if soc in SOCS else None
        l2_bytes = getattr(properties, "L2_cache_size", 0) or listed_l2 or _LARGEST_L2_BYTES
        self._aclnn = AclnnOperators(install, family_of(soc))
        self._dcmi = Dcmi(self._aclnn.libraries, card_id(index, os.environ))
        super().__init__(npu, torch.device("npu", index), l2_bytes, options)
        self.tap = tap if isinstance(tap, Tap) else None
        no_tap = {"no_tap": tap} if isinstance(tap, str) else {}
        libraries = self._aclnn.library_of_each(catalogue)
        custom = {library for library in libraries.values() if library and is_custom(library)}
        digest_of = cache(build_digest)  # which reads every binary of a package
        digests = {library: digest_of(library) for library in sorted(custom)}
        if options.tapped:
            searched = [os.path.realpath(one) for one in install.operator_libraries() if is_custom(one)]
            libraries[THROUGH_TORCH] = (joined := os.pathsep.join(searched)) or None
            digests |= {joined: "+".join(map(digest_of, searched))} if searched else {}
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
                "driver": driver_version() or _reported_version(torch_npu, "DRIVER"),
            },
            near_cores=self._dcmi.near_cores(),
            method="busy_stream",
            settings={**self._settings(), "unloadable": dict(self._aclnn.libraries.unloadable), **no_tap},
            libraries=libraries,
            library_digests=digests,
        )

    def open(self, call: Call, storages: Sequence[Tensor]) -> StreamBench:
        if call.op.calling.through_torch and not (call.code or call.op.own):
            self._aclnn.require_any_version(call)
        return super().open(call, storages)

    def subject(self, call: Call) -> AclnnSubject:
        return self._aclnn.subject(call, int(self.line.stream.npu_stream))

    def health(self) -> Health:
        return self._dcmi.health()
