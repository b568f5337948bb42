"""Calls as others describe them: torch, a profile and the vendor's test cases."""
