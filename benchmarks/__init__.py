"""Measurements against peers. Run one with `python -m benchmarks.NAME --help`."""
