"""A gated activation as a Triton kernel, beside torch's two kernels. It needs Triton and a GPU or an NPU.

Run it with `aclbench run examples/bench_triton.py --mode both`.
"""

import torch
import triton
import triton.language as tl

import aclbench


@aclbench.benchmark(sizes={"T": "1..4096", "H": 4096}, dtypes=["bfloat16"])
def Gate(T, H, dtype):
    return torch.randn(T, H, dtype=dtype), torch.randn(T, H, dtype=dtype)


@Gate.impl
def unfused(gate, up):
    return torch.nn.functional.silu(gate) * up


@triton.jit
def gate_kernel(gate, up, out, count, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = places < count
    wide = tl.load(gate + places, mask=inside).to(tl.float32)
    tl.store(out + places, wide * tl.sigmoid(wide) * tl.load(up + places, mask=inside), mask=inside)


@Gate.impl(params={"BLOCK": [512, 2048, 8192]})
def fused(gate, up, BLOCK=2048):
    out = torch.empty_like(gate)
    gate_kernel[(triton.cdiv(out.numel(), BLOCK),)](gate, up, out, out.numel(), BLOCK)
    return out
