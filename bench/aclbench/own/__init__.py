"""What is the user's: operator files, benchmarks, and the trial and digests of their Python."""
