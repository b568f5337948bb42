"""A run on this host's cards.

pandas and pyarrow are imported after the worker has been started, so that they load while it loads torch.
"""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from aclbench.errors import DeviceError
from aclbench.execution.request import Plan, Request, prepare_folders
from aclbench.options import Device
from aclbench.runner.cards import Cards
from aclbench.runner.watch import Watch
from aclbench.socs import derived_tflops

if TYPE_CHECKING:
    from aclbench.execution.loop import Finished
    from aclbench.store.writer import RunWriter


def why_no_profiler(backend: str) -> str | None:
    lacking = backend == "npu" and not shutil.which("msprof")
    return "msprof is not on PATH, and the NPU's profiler needs it" if lacking else None


def on_host(
    request: Request, plan: Plan, resumed: Sequence[RunWriter] = (), watch: Watch | None = None
) -> Finished:
    """Start a run, or finish the one in `resumed`."""
    began, device, options = time.monotonic(), request.device or Device(), request.options_for(plan)
    watch = watch or Watch()
    with (
        ExitStack() as logs,
        Cards(device, options, plan.catalogue, watch, request.standby) as cards,
        ExitStack() as stack,
    ):
        prepare_folders(request)

        from aclbench.execution.loop import execute
        from aclbench.execution.recorder import start_run
        from aclbench.runner.provenance import describe, require_same
        from aclbench.store.extras import keep_output
        from aclbench.store.roofs import product_dtypes

        ready = cards.start()
        plan = plan.on(ready.info.backend)
        if watch and watch.capture and (why := why_no_profiler(ready.info.backend)):
            raise DeviceError(f"{why}; source CANN's set_env.sh")
        for writer in resumed:
            require_same(writer.manifest, describe(ready, options, os.environ))
            if device.several or ready.info.index != writer.manifest.device:
                writer.manifest.device, writer.manifest.devices = None, str(device)
        if not resumed and not (plan.is_a_turn and derived_tflops(ready.info.soc)):
            ready = cards.measure_products(product_dtypes(plan.cases, plan.catalogue))
        writers = resumed or [stack.enter_context(start_run(request, plan, ready, os.environ))]
        if plan.sweep.code:
            logs.callback(keep_output, writers[0].folder, watch.output.values())
        return execute(plan, writers, cards, began + cards.waited_s, request.progress)
