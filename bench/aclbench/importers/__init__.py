"""Other tools' files as runs and sweeps."""
