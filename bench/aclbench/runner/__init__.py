"""Planning a run and supervising the workers that measure it."""
