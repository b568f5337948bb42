"""`doctor`."""

from typer import Exit

from aclbench.cli.shared import Format, OutputFormat, emit
from aclbench.cli.sweepflags import DeviceName
from aclbench.errors import FINDING, FINE, NOTHING


def doctor(device: DeviceName = None, output: OutputFormat = Format.table) -> None:
    """Check this machine, and test the method on its device."""
    from aclbench.api.doctor import doctor as examine
    from aclbench.views.doctor import doctor_view

    findings = examine(device)
    emit(findings, output, doctor_view(findings))
    problems = findings[findings["level"] == "problem"]
    raise Exit(FINE if problems.empty else NOTHING if "device" in set(problems["check"]) else FINDING)
