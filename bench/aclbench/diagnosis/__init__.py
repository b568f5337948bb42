"""What `doctor` finds out. `selftests` runs in the worker, and the rest in the command's own process."""
