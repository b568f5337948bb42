"""A row-wise norm in blocks of rows, tuned over the block's size. It runs on a CPU as it stands.

Run it with `aclbench run examples/bench_tune.py`, and try other values with `--param BLOCK=4..1024`.
"""

import torch

import aclbench


@aclbench.benchmark(sizes={"T": [64, 512, 2048], "H": 1024})
def Norm(T, H):
    return torch.randn(T, H), torch.randn(H)


@Norm.impl
@Norm.reference
def whole(x, gamma):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6) * gamma


@Norm.impl(params={"BLOCK": [16, 64, 256]})
def blocked(x, gamma, BLOCK=64):
    out = torch.empty_like(x)
    for rows, written in zip(x.split(BLOCK), out.split(BLOCK), strict=True):
        scale = torch.rsqrt(rows.square().mean(-1, keepdim=True) + 1e-6)
        torch.mul(rows, scale, out=written).mul_(gamma)
    return out
