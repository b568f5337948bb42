"""The inputs, the results and the references of a wrong case, as a file that NumPy loads with no pickle."""

from __future__ import annotations

import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import torch
from torch import Tensor

from aclbench.errors import InputError
from aclbench.measure.data import padded_bytes
from aclbench.measure.reference import expectations
from aclbench.measure.tally import Scrutiny
from aclbench.ops.call import Call
from aclbench.ops.tensors import TensorSpec
from aclbench.units import MIB

MOST_BYTES = 64 * MIB
_MOST_NUMEL = 2**25  # of a reference that is put together, which is then 256 MiB
_NUMPY_LACKS = ("bfloat16", "float8", "complex32")


def whole_references(call: Call, inputs: Sequence[Tensor]) -> list[Tensor | None]:
    """Of each output, with NaN where it was not computed."""
    found: list[Tensor | None] = [None] * len(call.outputs)
    if sum(spec.numel for spec in call.outputs) > _MOST_NUMEL:
        return found
    for one in expectations(call, inputs):
        if (spec := call.outputs[one.output]).shrinks:
            continue
        if (whole := found[one.output]) is None:
            dtype = torch.promote_types(
                torch.float64, torch.complex64 if one.values.is_complex() else torch.bool
            )
            whole = found[one.output] = torch.full(spec.shape, math.nan, dtype=dtype)
        whole[one.where] = one.values.to(whole.dtype)
    return found


def _array(tensor: Tensor) -> Any:
    wide = torch.complex64 if tensor.is_complex() else torch.float32
    plain = tensor.detach().resolve_conj()
    return (plain.to(wide) if any(name in str(plain.dtype) for name in _NUMPY_LACKS) else plain).numpy()


def _bytes(tensor: Tensor, spec: TensorSpec) -> Any:
    """All that its strides span."""
    flat = tensor.detach().as_strided([spec.storage_numel], [1], tensor.storage_offset() - spec.offset)
    return flat.view(torch.uint8).numpy()


def as_file(
    call: Call,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor | None],
    references: Sequence[Tensor | None],
    scrutiny: Scrutiny,
) -> bytes | None:
    """None if it would be too large."""
    if 2 * sum(spec.bytes for spec in call.tensors) > MOST_BYTES:
        return None
    arrays = {call.name_of(position): _array(tensor) for position, tensor in enumerate(inputs)}
    for position, *pair in zip(call.output_positions, outputs, references, strict=True):
        of = f" of {call.name_of(position)}" * (len(outputs) > 1)
        each = zip(("result", "reference"), pair, strict=True)
        arrays |= {f"{kind}{of}": _array(tensor) for kind, tensor in each if tensor is not None}
    if call.code:  # these are for `replay`
        arrays |= {f".{at}": _bytes(*given) for at, given in enumerate(zip(inputs, call.inputs, strict=True))}
        arrays[".scrutiny"] = np.array([scrutiny.extreme, *scrutiny.floors], dtype=float)
    if sum(array.nbytes for array in arrays.values()) > MOST_BYTES:
        return None
    np.savez(file := io.BytesIO(), **{name + "_" * (name == "file"): one for name, one in arrays.items()})
    return file.getvalue()


def stored_inputs(call: Call, path: Path) -> tuple[list[Tensor], Scrutiny]:
    """The bytes of each, and how their result was judged."""
    storages = [torch.zeros(padded_bytes(spec), dtype=torch.uint8) for spec in call.inputs]
    try:
        with np.load(path) as arrays:
            for position, (storage, spec) in enumerate(zip(storages, call.inputs, strict=True)):
                storage[: spec.storage_bytes].view(-1).numpy()[...] = arrays[f".{position}"].reshape(
                    spec.storage_bytes
                )
            extreme, *floors = arrays[".scrutiny"].tolist()
    except (OSError, KeyError, ValueError, EOFError, BadZipFile) as error:
        raise InputError(
            f"{path}: does not fit the case's inputs as they now are ({error}); run it again"
        ) from None
    return storages, Scrutiny(floors, extreme=bool(extreme))
