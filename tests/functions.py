"""Users' files for the tests of implementations, and the stand-in's true times for them."""

from pathlib import Path
from textwrap import dedent

TWO_KERNELS = """
    import torch
    import aclbench

    @aclbench.benchmark(sizes={"N": "2^8,2^18,2^20"}, dtypes="float16")
    def Squash(N, dtype):
        return torch.randn(N, dtype=dtype)

    @Squash.impl
    def apart(x):
        return torch.sigmoid(torch.tanh(x))

    @Squash.impl
    def overwriting(x):
        return x.tanh().sigmoid_()
"""


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(dedent(text).lstrip("\n"))
    return name


def true_us(card, row):
    """Of Tanh or of Squash, at sizes of which three fit in L2."""

    def one(op, cache, inplace):
        return card.true_device_us(op, row["dtype"], row["numel"], cache, inplace)

    if row["op"] != "Squash":
        return one(row["op"], row["cache"], row["inplace"])
    if row["impl"] == "overwriting":
        return one("Tanh", row["cache"], False) + one("Sigmoid", "warm", True)
    # The second kernel finds its input in L2, and its output as the case's cache has it.
    return (
        one("Tanh", row["cache"], False)
        + (one("Sigmoid", row["cache"], False) + one("Sigmoid", "warm", False)) / 2
    )
