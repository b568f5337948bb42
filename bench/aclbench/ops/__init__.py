"""The catalogue: an operator is data plus a CPU reference."""
