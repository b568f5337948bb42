"""Operators in which each element stands alone."""
