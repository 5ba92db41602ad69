"""Connecting and fanning out: the only code that schedules on Dask."""
