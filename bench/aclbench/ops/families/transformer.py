"""The steps of a transformer between its products: gates, rotary embeddings, norms' gradients and copies."""

from aclbench.ops.families import transformer_copies, transformer_gates, transformer_norms, transformer_rotary

OPERATORS = (
    *transformer_norms.OPERATORS,
    *transformer_gates.OPERATORS,
    *transformer_rotary.OPERATORS,
    *transformer_copies.OPERATORS,
)
