"""A table of timings as runs."""
