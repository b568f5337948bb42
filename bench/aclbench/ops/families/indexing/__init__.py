"""Reading, writing, selecting and sorting by index."""
