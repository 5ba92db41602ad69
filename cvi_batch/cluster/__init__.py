"""Dask bags, and where they run. This is the only code that schedules work, and it knows nothing about photos."""
