"""One call of a user's function on stored inputs, with nothing around it."""

from __future__ import annotations

import traceback
from importlib import import_module
from pathlib import Path

import torch

from aclbench.errors import DeviceError, first_line
from aclbench.measure.calls import Calls
from aclbench.measure.data import view
from aclbench.measure.evidence import stored_inputs
from aclbench.measure.protocol import CaseFailure
from aclbench.measure.settings import settings_of
from aclbench.measure.spoiling import Spoiling
from aclbench.measure.verify import judge
from aclbench.model import Case
from aclbench.ops.catalogue import Catalogue
from aclbench.subjects.function import Function


def _open(device: torch.device) -> None:
    if device.type != "cpu":
        getattr(torch, device.type).set_device(device.index)


def called_again(case: Case, catalogue: Catalogue, seed: int, name: str, path: Path) -> tuple[str, str]:
    """Its status and the reason."""
    try:
        import_module("torch_npu" if name.startswith("npu") else "torch")
        _open(device := torch.device(name))
    except Exception as error:
        raise DeviceError(
            f"cannot open {name} ({first_line(error)}); replay where the run was made"
        ) from None
    try:
        call, _ = Calls(catalogue, seed, device.type).of(case)
        storages, scrutiny = stored_inputs(call, path)
        inputs = list(map(view, (storage.to(device, copy=True) for storage in storages), call.inputs))
        function = Function(call)
        assert call.code
        with settings_of(call.code["function"], call.code["folder"]):
            bound = function.bind(inputs)
            try:
                with Spoiling():
                    returned = bound()
            except Exception as error:
                return "error", f"it raised\n{''.join(traceback.format_exception(error)).rstrip()}"
        results = function.outputs(returned, lambda position: inputs[position].cpu())
        found = judge(call, list(map(view, storages, call.inputs)), results, function.result_shapes, scrutiny)
    except CaseFailure as failure:
        return failure.status, failure.reason
    doubts = "; ".join(f"{caution}: {why}" for caution, why in found.cautions.items())
    return "ok", f"{doubts or 'this one call is right on these inputs'}; `aclbench run` checks the rest"
