"""Questions asked of stored rows, answered as frames."""
