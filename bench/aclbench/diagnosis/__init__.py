"""What `doctor` finds out: `checks` in the command's own process, `selftests` in the worker."""
