"""`doctor`: can this machine measure, and will the numbers be good?"""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import asdict

import pandas as pd

from aclbench.diagnosis import checks
from aclbench.errors import DeviceError
from aclbench.model import Finding
from aclbench.options import Device, Options, parse_device
from aclbench.runner.supervisor import DeviceGone, Supervisor


def _examine_device(device: Device) -> Iterator[Finding]:
    supervisor = Supervisor(device, Options())
    try:
        with supervisor:
            ready = supervisor.start()
            if "npu" in supervisor.passed_over and os.environ.get("ASCEND_HOME_PATH"):
                detail, _, remedy = supervisor.passed_over["npu"].partition("; ")
                yield Finding("NPU", "problem", detail, remedy or "repair the CANN install")
            yield from checks.check_device(ready)
            yield from supervisor.self_test()
    except DeviceError as error:
        first, *last_words = str(error).splitlines()
        detail, _, remedy = (
            first.rpartition("; ") if "; " in first else (first, "", "check the driver and CANN")
        )
        yield Finding("device", "problem", "\n".join([detail, *last_words]), remedy)
    except DeviceGone as gone:
        yield Finding("self-test", "problem", str(gone), "check the card with `npu-smi info`")
    if supervisor.device.backend == "npu" and supervisor.count:  # else the error has said what was found
        yield from checks.check_visible_devices(os.environ, supervisor.count)


def doctor(device: str | None = None) -> pd.DataFrame:
    """A row for each finding: `check`, `level` (ok, info, warning, problem), `detail` and `remedy`."""
    chosen = parse_device(device or "auto").alone("doctor")
    findings = [
        *checks.check_software(os.environ, wants_npu=chosen.backend == "npu"),
        *checks.check_switches(os.environ),
        *_examine_device(chosen),
    ]
    return pd.DataFrame(map(asdict, findings))
