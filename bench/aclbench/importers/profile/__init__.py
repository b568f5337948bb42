"""A profiler's output as a run."""
