"""`doctor`."""

from typing import Annotated

from typer import Exit, Option

from aclbench.cli.shared import Format, OutputFormat, emit
from aclbench.cli.sweepflags import DeviceName
from aclbench.errors import FINDING, FINE, NOTHING


def doctor(
    device: DeviceName = None,
    full: Annotated[
        bool,
        Option(
            "--full", help="Also run the catalogue, ask the profiler and write an archive, in ten minutes."
        ),
    ] = False,
    archive: Annotated[
        str | None,
        Option("-o", "--output", metavar="FILE.zip", help="The archive.  [default: aclbench-doctor-SOC.zip]"),
    ] = None,
    output: OutputFormat = Format.table,
) -> None:
    """Check this machine, and test the method on its device."""
    from aclbench.api.doctor import examine
    from aclbench.views.doctor import doctor_view, full_view

    checkup = examine(device, full, archive, progress=True)
    findings = checkup.findings
    emit(
        checkup.frame(),
        output,
        full_view(findings, checkup.times, checkup.archive) if full else doctor_view(findings),
    )
    problems = {one.check for one in findings if one.level == "problem"}
    raise Exit(NOTHING if "device" in problems else FINDING if problems else FINE)
