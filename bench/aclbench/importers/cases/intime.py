"""Holding a case against the time of the kernel that it was made from.

A profile has a tensor's room and not how much of it is in use, so a case may do far more than its kernel.
"""

from __future__ import annotations

from bisect import bisect_left

from aclbench.ops.accept import Fitted, accept
from aclbench.ops.call import Call
from aclbench.ops.catalogue import Catalogue
from aclbench.ops.foreign.proposal import Inexpressible
from aclbench.socs import SOCS, derived_tflops
from aclbench.store.roofs import product_dtype

# A profile does not name its chip. Caches and weights come from memory, and are fitted to the fastest A2's.
_MEMORY_GBPS = SOCS["Ascend910B1"].peak_gbps or 0
_ANY_GBPS = 16_000  # above what any chip's L2 gives
_RATES = [derived_tflops(name) for name in SOCS]
_SHARES = [2 ** (-step / 16) for step in range(16 * 20)]
RULED_OUT = "its case would do more than any chip can in the kernel's time"


def _least_us(call: Call, gbps: float) -> float:
    tflops = max(rates.get(product_dtype(call) or "", 0) for rates in _RATES)
    return max(call.bytes / gbps / 1000, (call.flops or 0) / tflops / 1e6 if tflops else 0)


def within_time(fitted: Fitted, time_us: float, catalogue: Catalogue) -> Fitted:
    """Shortened until that time allows it, where something in it can be. Raises Inexpressible."""
    if (shortened := fitted.proposal.shortened) and _least_us(fitted.call, _MEMORY_GBPS) > time_us:

        def at(share: float) -> Fitted:
            return accept([shortened.to(share)], catalogue, "")

        place = bisect_left(
            _SHARES, True, key=lambda share: _least_us(at(share).call, _MEMORY_GBPS) <= time_us
        )
        fitted = at(_SHARES[min(place, len(_SHARES) - 1)])
        told = (
            f"{shortened.what} is fitted to the kernel's time at {_MEMORY_GBPS:,.0f} GB/s, so it may be less"
        )
        fitted = fitted._replace(assumed=[*fitted.assumed, told])
    if _least_us(fitted.call, _ANY_GBPS) > time_us:
        raise Inexpressible(RULED_OUT)
    return fitted
