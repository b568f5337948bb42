"""Operators that reduce along axes: norms, softmax, reductions and losses."""
