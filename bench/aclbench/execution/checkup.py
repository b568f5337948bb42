"""What `doctor` has found, and its checks of the install, the device and the method."""

from __future__ import annotations

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path

import pandas as pd

from aclbench.diagnosis import checks
from aclbench.diagnosis.ladder import usual_dtype
from aclbench.diagnosis.profiled import Beside
from aclbench.errors import DeviceError
from aclbench.messages import Ready
from aclbench.model import Diagnosis
from aclbench.options import Device, Options
from aclbench.runner.supervisor import DeviceGone, Supervisor
from aclbench.runner.watch import Watch


@dataclass
class Checkup:
    device: Device
    findings: list[Diagnosis] = field(default_factory=list)
    ready: Ready | None = None  # unless the device cannot be opened
    times: list[Beside] = field(default_factory=list)
    archive: Path | None = None

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(map(asdict, self.findings))

    def check_machine(self, watch: Watch | None = None, with_product: bool = False) -> None:
        """`with_product` measures the compute roof too."""
        self.findings += checks.check_software(os.environ, wants_npu=self.device.backend == "npu")
        self.findings += checks.check_switches(os.environ)
        supervisor = Supervisor(self.device, Options(), watch=watch)
        try:
            with supervisor:
                self.ready, self.device = supervisor.start(), supervisor.device
                if "npu" in supervisor.passed_over and os.environ.get("ASCEND_HOME_PATH"):
                    detail, _, remedy = supervisor.passed_over["npu"].partition("; ")
                    self.findings.append(
                        Diagnosis("NPU", "problem", detail, remedy or "repair the CANN install")
                    )
                self.findings += checks.check_device(self.ready)
                self.findings += supervisor.self_test()
                if with_product:
                    self.ready = supervisor.measure_products([usual_dtype(self.device.backend)])
        except DeviceError as error:
            first, *last_words = str(error).splitlines()
            detail, _, remedy = (
                first.rpartition("; ") if "; " in first else (first, "", "check the driver and CANN")
            )
            self.findings.append(Diagnosis("device", "problem", "\n".join([detail, *last_words]), remedy))
        except DeviceGone as gone:
            self.findings.append(
                Diagnosis("self-test", "problem", str(gone), "check the card with `npu-smi info`")
            )
        if supervisor.device.backend == "npu" and supervisor.count:  # else the error has said what was found
            self.findings += checks.check_visible_devices(os.environ, supervisor.count)
