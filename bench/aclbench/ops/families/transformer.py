"""The steps between a transformer's products: gates, rotary embeddings and the norms' gradients."""

from aclbench.ops.operator import Operator

OPERATORS: tuple[Operator, ...] = ()
