"""From the calls of a running torch model to cases. Only `observer` loads torch."""
