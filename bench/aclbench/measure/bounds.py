"""How far an element is from its reference, and how far it may be: by our bound, and by the vendor's."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor

from aclbench.dtypes import DTYPES, integer_range, is_exact
from aclbench.measure.data import POISON_BYTE, WIDE, torch_dtype
from aclbench.ops.call import Call
from aclbench.ops.tensors import TensorSpec


class Bounds(NamedTuple):
    """The first three are in the unit of `Gauge.errors`."""

    ours: float
    vendors_mean: float
    vendors_worst: float
    near_zero: float = 0
    """Where the reference is smaller than this, the vendor also accepts `near_zero_difference`."""
    near_zero_difference: float = 0


# Ours is two units in the last place for the half types. Wider types leave room for the polynomial
# approximations of accelerators, which are not correctly rounded. The vendor's are those of
# docs/en/ops_precision_standard in hicann/opbase, and near zero those of hicann/cann-bench.
_SINGLE = Bounds(1e-4, 2**-13, 10 * 2**-13, 2**-14, 2**-30)
# The vendor has no figures for doubles, so it promises no more of them than of float32.
_DOUBLE = _SINGLE._replace(ours=1e-9)
_EQUAL, _ONE_STEP = Bounds(0, 0, 0), Bounds(1, 1, 1)
BOUNDS = {
    "float16": Bounds(2**-9, 2**-10, 10 * 2**-10, 2**-11, 2**-16),
    "bfloat16": Bounds(2**-6, 2**-7, 10 * 2**-7, 2**-8, 2**-16),
    "float8_e4m3fn": Bounds(2**-3, 2**-3, 10 * 2**-3),
    "float8_e5m2": Bounds(2**-2, 2**-2, 10 * 2**-2),
    "float8_e8m0": _EQUAL,
    "float32": _SINGLE,
    "complex64": _SINGLE,
    "float64": _DOUBLE,
    "complex128": _DOUBLE,
}


def _both_nan(got: Tensor, expected: Tensor) -> Tensor:
    both = got.isnan() & expected.isnan()
    if got.dtype == torch.float16:  # the one dtype in which an unwritten element is a NaN
        both &= got.view(torch.int16) != POISON_BYTE * 0x101
    return both


class Gauge:
    """The errors of one output of a call."""

    def __init__(self, call: Call, spec: TensorSpec) -> None:
        self._dtype = dtype = spec.dtype
        self._in_steps = spec.check == "step"
        self.is_relative = not (self._in_steps or is_exact(dtype))
        self.bounds = _EQUAL
        if self._in_steps:
            self.bounds = _ONE_STEP
        elif not is_exact(dtype):
            computed_in = call.result_dtype if DTYPES[call.result_dtype].bits > 8 else dtype
            self.bounds = max(BOUNDS[dtype], BOUNDS.get(spec.through or computed_in, _EQUAL))  # the coarser
            if call.code:  # that allowance is for the vendor's own kernels
                self.bounds = self.bounds._replace(near_zero=0)
            self._tiny = torch.finfo(torch_dtype(dtype)).tiny
            self._slack, self._gain = call.op.check.slack(call), call.op.check.gain(call)

    def _ranks(self, values: Tensor) -> Tensor:
        """Each value's place among those that the dtype holds, after rounding to the nearest of them."""
        if is_exact(self._dtype):
            return values.double().round().clamp_(*integer_range(self._dtype))
        dtype = torch_dtype(self._dtype)
        if values.dtype != dtype:
            values = values.clamp(-torch.finfo(dtype).max, torch.finfo(dtype).max).to(dtype)
        codes = values.view(torch.uint8).double()
        ranks = torch.where(codes < 128, codes, 128 - codes) if dtype.is_signed else codes
        return ranks.masked_fill_(~values.float().isfinite(), math.inf)

    def errors(self, got: Tensor, expected: Tensor, sizes: Tensor | None) -> tuple[Tensor, float]:
        """Each element's error, and the largest.

        That is (|got - expected| - slack) / (gain * sizes), at least 0 and never NaN. Of integers it is the
        plain difference, and of quantised values the number of steps between them. Those need no `sizes`.
        """
        if self._in_steps:
            errors = (self._ranks(got) - self._ranks(expected)).abs_().nan_to_num_(math.inf, math.inf)
            return errors, float(errors.max())
        if DTYPES[self._dtype].bits == 8 and not is_exact(self._dtype):  # torch computes little in these
            got = got.float()
        if is_exact(self._dtype):
            if self._dtype == "bool":  # as bytes, or an unwritten one would pass for true
                got, expected = got.view(torch.uint8), expected.bool()
            expected = expected.to(got.dtype)
            # Two int64s can differ and still be one float64.
            errors = (got.double() - expected.double()).abs_().clamp_(min=(got != expected).double())
            return errors, float(errors.max())
        errors = self._differences(got, expected)
        if self._slack:
            errors.sub_(self._slack).clamp_(min=0)
        assert sizes is not None
        errors.div_(sizes + self._tiny)
        if self._gain != 1:
            errors.div_(self._gain)
        if not (largest := float(errors.max())) <= self.bounds.ours:
            # An overflow to infinity is right where the reference overflows this dtype too.
            right = (got == expected.to(got.dtype)) & ~got.isfinite() | _both_nan(got, expected)
            errors = errors.nan_to_num_(math.inf, math.inf).masked_fill_(right, 0)
            largest = float(errors.max())
        return errors, largest

    def is_held(self, expected: Tensor) -> Tensor:
        """Which elements are numbers that the dtype holds with room to spare."""
        most = torch.finfo(torch_dtype(self._dtype)).max / 2 if self.is_relative else math.inf
        return (expected if expected.is_complex() else expected.double()).abs() < most

    def refused(self, got: Tensor, expected: Tensor, errors: Tensor) -> Tensor:
        """Which elements are past the vendor's bound for the worst one."""
        past = errors > self.bounds.vendors_worst
        if not self.is_relative:
            return past
        small = expected.to(WIDE[DTYPES[self._dtype].kind]).abs() < self.bounds.near_zero
        return past & ~(small & (self._differences(got, expected) <= self.bounds.near_zero_difference))

    def _differences(self, got: Tensor, expected: Tensor) -> Tensor:
        wide = got.to(WIDE[DTYPES[self._dtype].kind])
        return (wide - (expected.to(wide.dtype) if expected.dtype == torch.bool else expected)).abs()
