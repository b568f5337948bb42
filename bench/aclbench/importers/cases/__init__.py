"""Sweeps made from real workloads: profiles, and the vendor's test cases."""
