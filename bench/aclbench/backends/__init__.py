"""Devices behind the Backend protocol. Only the worker imports these."""
