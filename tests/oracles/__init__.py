"""Independent references, which the benchmarks use too. Nothing here imports the tests or the benchmarks."""
