"""Attention for training and for inference, and the cache that it reads."""

from aclbench.ops.operator import Operator

OPERATORS: tuple[Operator, ...] = ()
