"""Measure and compare: `evaluate`, `compare` and `similar`."""
