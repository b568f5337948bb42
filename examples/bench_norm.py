"""A residual sum and an RMS norm, as separate operators and with torch's own norm.

Run it with `aclbench run examples/bench_norm.py`, on a CPU, a GPU or an NPU, with torch 2.4 or later.
"""

import torch

import aclbench

EPS = 1e-6


@aclbench.benchmark(sizes={"T": "1..1024", "H": 4096}, dtypes=["bfloat16"])
def AddNorm(T, H, dtype):
    """The step between two layers of a transformer."""
    return torch.randn(T, H, dtype=dtype), torch.randn(T, H, dtype=dtype), torch.rand(H, dtype=dtype)


@AddNorm.reference
def formula(x, residual, weight):
    total = x + residual
    return total / (total.square().mean(-1, keepdim=True) + EPS).sqrt() * weight, total


@AddNorm.impl
def unfused(x, residual, weight):
    total = x + residual
    wide = total.float()
    normed = wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + EPS)
    return weight * normed.to(x.dtype), total


@AddNorm.impl
def fused(x, residual, weight):
    if x.device.type == "npu":
        normed, _, total = torch.ops.npu.npu_add_rms_norm(x, residual, weight, EPS)
        return normed, total
    total = x + residual
    return torch.nn.functional.rms_norm(total, weight.shape, weight, EPS), total
