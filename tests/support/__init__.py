"""Helpers that the tests, the benchmarks and the soak test share."""
